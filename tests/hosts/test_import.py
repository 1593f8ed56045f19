"""The package beside today's PyTorch and ONNX Runtime."""

import subprocess
import sys


def test_importing_the_package_loads_no_host():
    hosts = "{'torch', 'onnx', 'onnxruntime', 'transformers'}"
    code = f"import sys, sparseline; print(sorted({hosts} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"

"""What programs read from `python -m sparseline.onnx`. Later versions must pass this unchanged."""

import json
import subprocess
import sys

FIGURES = {"load_seconds", "run_seconds", "resident_bytes", "peak_bytes"}


def use(path):
    """The model has the open axis M."""
    flags = "--size M=3 --threads 1 --seconds 0 --disable SkipLayerNormFusion --json"
    command = [sys.executable, "-m", "sparseline.onnx", path, *flags.split()]
    record = json.loads(subprocess.check_output(command))
    assert record["model"] == str(path)
    assert record["difference"] < 1e-5
    assert isinstance(record["summary"], str)
    assert isinstance(record["machine"], str)
    for side in "plain", "sparseline":
        assert set(record[side]) >= FIGURES

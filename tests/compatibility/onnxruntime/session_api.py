"""Uses all of sparseline.onnx as it was first released. Later versions must pass this unchanged."""

import subprocess
import sys

import numpy as np
import onnxruntime

import sparseline.onnx as slo

FLAGS = "--size --inputs --threads --rows --min-speedup --seconds --no-amx --summary --json"


def use(path):
    """The model has two pruned products, and the input v0 of 256 columns."""
    x = {"v0": np.ones((3, 256), np.float32)}
    expected = onnxruntime.InferenceSession(path).run(None, x)
    for session in [
        slo.session(path),
        slo.session(str(path), onnxruntime.SessionOptions()),
        slo.session(model=path.read_bytes(), options=None, rows=3, min_speedup=0.0),
    ]:
        assert isinstance(session, onnxruntime.InferenceSession)
        assert session.get_providers()[0] == "SparselineExecutionProvider"
        assert isinstance(slo.summary(session), str)
        np.testing.assert_allclose(session.run(None, x), expected, atol=1e-4)
    assert slo.library_path().is_file()
    usage = subprocess.check_output([sys.executable, "-m", "sparseline.onnx", "-h"], text=True)
    assert set(FLAGS.split()) <= set(usage.split())

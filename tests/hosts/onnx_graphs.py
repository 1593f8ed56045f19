"""Small ONNX models for the tests of sparseline.onnx, and plain ONNX Runtime as their judge."""

import json
import re

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import sparseline.onnx as slo

try:
    slo.library_path()
except ImportError as error:
    pytest.skip(str(error), allow_module_level=True)

K, N = 96, 80


def noise(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def pruned(inputs=K, outputs=N, zeros=0.9, dtype=np.float32):
    """Multiplied by a mask, which leaves half of the zeros negative."""
    mask = np.random.default_rng(outputs).random((inputs, outputs), np.float32) >= zeros
    return noise(inputs, outputs, dtype=dtype) * mask


def model(text, **constants):
    """From a graph in ONNX's own syntax, where K and N stand for the usual sizes."""
    text = re.sub(r"\bN\b", str(N), re.sub(r"\bK\b", str(K), text))
    imports = '["": 21, "com.microsoft": 1, "local": 1]'
    made = onnx.parser.parse_model(f"<ir_version: 10, opset_import: {imports}> main {text}")
    for name, value in constants.items():
        made.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return made.SerializeToString()


def one_layer(weight=None):
    return model(
        "(float[M, ?] x) => (float[M, ?] y) { y = MatMul(x, w) }",
        w=pruned() if weight is None else weight,
    )


def options(**settings):
    made = ort.SessionOptions()
    for name, value in {"intra_op_num_threads": 1, **settings}.items():
        setattr(made, name, value)
    return made


def as_written():
    """With no node fused or folded."""
    return options(graph_optimization_level=ort.GraphOptimizationLevel.ORT_DISABLE_ALL)


def eager(source, **settings):
    """It takes what it can, so that no test depends on this machine's estimates."""
    return slo.session(source, options(**settings), min_speedup=0)


def outcomes(session):
    return re.findall(r" ((?:taken|left): .*)", slo.summary(session))


def taken(session):
    return sum(outcome.startswith("taken") for outcome in outcomes(session))


def agree(session, source, tolerance=2e-5, **inputs):
    expected = ort.InferenceSession(source, as_written()).run(None, inputs)
    for a, b in zip(session.run(None, inputs), expected, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(
            a, b, rtol=0, atol=tolerance * np.abs(b[np.isfinite(b)]).max(initial=0)
        )


def operators_run(source, tmp_path, **inputs):
    """In order, by ONNX Runtime's own profile."""
    session = eager(source, enable_profiling=True, profile_file_prefix=str(tmp_path / "profile"))
    agree(session, source, **inputs)
    with open(session.end_profiling()) as file:
        events = [e["args"] for e in json.load(file) if e["name"].endswith("_kernel_time")]
    return ["Sparseline" if "Sparseline" in e["provider"] else e["op_name"] for e in events]

"""Real transformers, pruned, and then exported and quantized with the tools' default settings."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime as ort
import pytest
from onnx_graphs import as_written, eager, options, taken

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/export_pruned.py"
example = SimpleNamespace(**runpy.run_path(str(EXAMPLE)))

# Only their first two blocks, to save time. The last number is the products in those.
CASES = {
    "distilbert": ("distilbert/distilbert-base-uncased", "global", False, "dynamic", 12),
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "wanda", True, "qdq", 12),
    "gpt2": ("openai-community/gpt2", "2:4", True, "dynamic", 8),
}


@pytest.fixture(scope="module", params=CASES)
def exported(request, tmp_path_factory):
    name, pattern, dynamo, form, products = CASES[request.param]
    model, tokens = example.load(name, num_hidden_layers=2)
    example.PATTERNS[pattern](model, 0.8, tokens)
    path = tmp_path_factory.mktemp("exported") / "model.onnx"
    example.export(model, tokens, path, dynamo)
    return SimpleNamespace(path=path, tokens=tokens, form=form, products=products)


def feeds(tokens):
    """One token, all of them, and a batch with padding."""
    for ids in tokens[:, :1], tokens, tokens[:, :126].reshape(3, 42):
        mask = np.ones(ids.shape, np.int64)
        mask[1:, 30:] = 0
        yield {"input_ids": ids.numpy(), "attention_mask": mask}


def distance(a, b):
    return np.linalg.norm(a[0] - b[0]) / np.linalg.norm(b[0])


def test_fp32(exported):
    session = eager(exported.path, intra_op_num_threads=2)
    assert taken(session) == exported.products
    plain = ort.InferenceSession(exported.path, options())
    for inputs in feeds(exported.tokens):
        assert distance(session.run(None, inputs), plain.run(None, inputs)) < 1e-5


def test_int8(exported):
    path = example.quantize(exported.path, exported.form, exported.tokens)
    session = eager(path, intra_op_num_threads=2)
    assert taken(session) == exported.products
    # Otherwise its int8 sums saturate on processors that have no VNNI.
    exact = options() if exported.form == "dynamic" else as_written()
    exact.add_session_config_entry("session.x64quantprecision", "1")
    plain = ort.InferenceSession(path, exact)
    floats = ort.InferenceSession(exported.path, options())
    for inputs in feeds(exported.tokens):
        found, expected, unrounded = (s.run(None, inputs) for s in (session, plain, floats))
        # Rounding to 8 bits magnifies the last bits, so the yardstick is what quantizing costs.
        assert distance(found, expected) < 0.5 * distance(expected, unrounded)

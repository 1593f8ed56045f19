"""The quantized forms of a product."""

import itertools
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_graphs import (
    K,
    N,
    agree,
    eager,
    model,
    noise,
    operators_run,
    options,
    outcomes,
    pruned,
    taken,
)
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import sparseline.onnx as slo

X = noise(3, 11, K) + 1
FLOATS = model(
    """(float[A, B, K] x) => (float[A, B, N] y, float[A, B, N] z, float[?, N] g) {
        p = MatMul(x, w) y = Add(p, b) z = MatMul(x, v)
        rows = Flatten<axis=2>(x) q = Gemm<transB=1>(rows, u, b) g = Relu(q) }""",
    # Most weights are positive, so that a zero point lies far from the middle.
    w=np.where(pruned() < -1, 0, pruned()),
    v=np.roll(pruned(), 1, 0),
    u=pruned(N, K),
    b=noise(N),
)


def quantized(tmp_path, how, **settings):
    (tmp_path / "floats.onnx").write_bytes(FLOATS)
    if how is quantization.quantize_static:
        feeds = iter([{"x": X}])
        settings["calibration_data_reader"] = SimpleNamespace(get_next=lambda: next(feeds, None))
    how(tmp_path / "floats.onnx", tmp_path / "int8.onnx", **settings)
    return tmp_path / "int8.onnx"


def exactly(session, source, tolerance, **inputs):
    """Against ONNX's reference, since ONNX Runtime's sums saturate on processors without VNNI."""
    expected = ReferenceEvaluator(onnx.load(source)).run(None, inputs)
    for a, b in zip(session.run(None, inputs), expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * np.abs(b).max())


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weights", [QuantType.QInt8, QuantType.QUInt8])
@pytest.mark.parametrize("saved_optimized", [False, True])
def test_the_dynamic_quantizer(tmp_path, weights, per_channel, saved_optimized):
    path = source = quantized(
        tmp_path, quantization.quantize_dynamic, weight_type=weights, per_channel=per_channel
    )
    if saved_optimized:
        path = tmp_path / "optimized.onnx"
        ort.InferenceSession(
            source, options(optimized_model_filepath=str(path), log_severity_level=3)
        )
        fused = {"DynamicQuantizeMatMul", "MatMulIntegerToFloat"}
        assert fused <= {node.op_type for node in onnx.load(path).graph.node}
    session = eager(path, intra_op_num_threads=2)
    assert taken(session) == 3
    for x in X, -3 * X[:1, :1], 0 * X:
        exactly(session, source, 1e-6, x=x)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("activations", "weights"),
    [
        (QuantType.QInt8, QuantType.QInt8),
        *itertools.product([QuantType.QUInt8], [QuantType.QInt8, QuantType.QUInt8]),
    ],
)
def test_the_static_quantizer(tmp_path, activations, weights, per_channel):
    path = quantized(
        tmp_path,
        quantization.quantize_static,
        activation_type=activations,
        weight_type=weights,
        per_channel=per_channel,
    )
    session = eager(path)
    assert taken(session) == 3
    # A sum that lies between two of the output's 256 steps may be rounded to either.
    exactly(session, path, 1 / 100, x=X)
    found = np.concatenate(session.run(None, {"x": X}), axis=None)
    unfused = options(graph_optimization_level=ort.GraphOptimizationLevel.ORT_DISABLE_ALL)
    expected = np.concatenate(ort.InferenceSession(path, unfused).run(None, {"x": X}), axis=None)
    assert np.mean(found != expected) < 0.01


def test_the_operator_form_is_left(tmp_path):
    path = quantized(
        tmp_path,
        quantization.quantize_static,
        quant_format=QuantFormat.QOperator,
        op_types_to_quantize=["MatMul", "Gemm"],
    )
    assert sorted(set(outcomes(eager(path)))) == [
        "left: the operator QLinearMatMul is not supported",
        "left: the operator com.microsoft.QGemm is not supported",
    ]


INTEGERS = np.round(15 * pruned()).astype(np.int8)
CONSTANTS = {
    "w": INTEGERS,
    "wt": INTEGERS.T,
    "other": INTEGERS[::-1],
    "w_unsigned": (INTEGERS.astype(int) + 128).astype(np.uint8),
    "middle": np.uint8(128),
    "step": np.float32(0.03),
    "steps": np.abs(noise(N)),
    "steps_by_input": np.abs(noise(K)),
    "zero": np.uint8(90),
    "b": np.round(1000 * noise(N)).astype(np.int32),
}
DEQUANTIZED = "q = QuantizeLinear(x, step, zero) d = DequantizeLinear(q, step, zero)"


def graph(body):
    words = set(body.translate(str.maketrans("(),", "   ")).split())
    used = {name: value for name, value in CONSTANTS.items() if name in words}
    return model(f"(float[M, K] x) => (float[] y) {{ {body} }}", **used)


@pytest.mark.parametrize(
    "body",
    [
        # As SparseML wrote its models for DeepSparse.
        """q = QuantizeLinear(x, step, zero) p = MatMulInteger(q, w_unsigned, zero, middle)
           s = Add(p, b) f = Cast<to=1>(s) y = Mul(f, steps)""",
        f"""{DEQUANTIZED} v = DequantizeLinear<axis=0>(wt, steps) t = Transpose<perm=[1, 0]>(v)
            y = MatMul(d, t)""",
        f"""{DEQUANTIZED} v = DequantizeLinear<axis=-1>(w, steps) c = DequantizeLinear(b, step)
            p = Gemm<alpha=2.0>(d, v, c) y = Relu(p)""",
    ],
)
def test_other_forms_leave_only_the_quantizing(tmp_path, body):
    assert operators_run(graph(body), tmp_path, x=X[0]) == ["QuantizeLinear", "Sparseline"]


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("v = DequantizeLinear(w, step) y = MatMul(x, v)", "its input is not"),
        (
            f"{DEQUANTIZED} v = DequantizeLinear<axis=0>(w, steps_by_input) y = MatMul(d, v)",
            "by output",
        ),
        (
            """q = QuantizeLinear(x, steps_by_input) d = DequantizeLinear(q, steps_by_input)
               v = DequantizeLinear(w, step) y = MatMul(d, v)""",
            "input is not quantized as a whole",
        ),
        ("q = QuantizeLinear(x, step) p = MatMulInteger(q, w) y = Cast<to=1>(p)", "not scaled"),
    ],
)
def test_what_is_left_says_why(body, why):
    session = eager(graph(body))
    (outcome,) = outcomes(session)
    assert outcome.startswith("left")
    assert why in outcome


def test_zeros_are_counted_at_the_zero_point():
    body = f"{DEQUANTIZED} v = DequantizeLinear(w_unsigned, step, middle) y = MatMul(d, v)"
    session = eager(graph(body))
    assert f"uint8  {np.mean(INTEGERS == 0):.1%}" in slo.summary(session)
    agree(session, graph(body), x=X[0])


def test_a_dynamic_quantizer_that_serves_one_product_goes_with_it(tmp_path):
    source = graph("""q, s, z = DynamicQuantizeLinear(x) p = MatMulInteger(q, w, z)
        f = Cast<to=1>(p) both = Mul(s, steps) y = Mul(f, both)""")
    assert operators_run(source, tmp_path, x=X[0]) == ["Sparseline"]


@pytest.mark.parametrize(("scales", "products"), [("step", 2), ("steps", 0)])
def test_two_products_whose_scales_onnx_runtime_has_merged(scales, products):
    source = graph(f"""q, s, z = DynamicQuantizeLinear(x)
        p1 = MatMulInteger(q, w, z) f1 = Cast<to=1>(p1) s1 = Mul(s, {scales}) y1 = Mul(f1, s1)
        p2 = MatMulInteger(q, other, z) f2 = Cast<to=1>(p2) s2 = Mul(s, {scales}) y2 = Mul(f2, s2)
        y = Sub(y1, y2)""")
    session = eager(source)
    assert taken(session) == products
    agree(session, source, x=X[0])

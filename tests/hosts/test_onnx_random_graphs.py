"""Seeded graphs in which products share inputs, weights and scales, and any value is an output."""

import re

import numpy as np
import onnxruntime as ort
import pytest
from onnx_graphs import K, as_written, eager, model, noise, pruned, taken

# Each makes the value @ from the earlier values {a} and {b}. Names that start with @ are its own.
STEPS = [
    "@ = MatMul({a}, {w})",
    "@ = Gemm<transB=1, alpha=0.5>({a}, {w}, bias)",
    "@ = Gemm({a}, {w}, {b})",
    "@t = Transpose<perm=[1, 0]>({w}) @ = MatMul({a}, @t)",
    "@ = Add({a}, bias)",
    "@ = Add({a}, {b})",
    "@ = Add({b}, {a})",
    "@ = Mul({a}, step)",
    "@ = Relu({a})",
    "@ = Reshape({a}, shape)",
    """@q, @s, @z = DynamicQuantizeLinear({a}) @p = MatMulInteger(@q, {w}8, @z)
       @f = Cast<to=1>(@p) @m = Mul(@s, {scale}) @ = Mul(@f, @m)""",
    """@q = QuantizeLinear({a}, step, zero) @f = DequantizeLinear(@q, step, zero)
       @w = DequantizeLinear({w}8, {scale}) @ = MatMul(@f, @w)""",
]
WEIGHT = pruned(K, K) / 3
CONSTANTS = {
    "u": WEIGHT,
    "w": WEIGHT[::-1],
    # Small enough for ONNX Runtime's sums not to saturate without VNNI.
    "u8": np.round(30 * WEIGHT).astype(np.int8),
    "w8": np.round(30 * WEIGHT[::-1]).astype(np.int8),
    "bias": noise(K),
    "step": np.float32(0.031713),  # A round number would make ties.
    "steps": np.abs(noise(K)) / 30,
    "zero": np.uint8(120),
    "shape": np.array([-1, K]),
}


def random_graph(random):
    values, body = ["x"], ""
    for i in range(8):
        step = random.choice(STEPS).format(
            a=random.choice(values[-2:]),
            b=random.choice(values),
            w=random.choice(["u", "w"]),
            scale=random.choice(["step", "steps"]),
        )
        body += step.replace("@", f"v{i}") + "\n"
        values.append(f"v{i}")
    floats = sorted(set(re.findall(r"\bv\df?\b", body)))
    outputs = ", ".join(
        f"float[?, K] {v}" for v in floats if v in values[-2:] or random.random() < 0.15
    )
    used = {name: value for name, value in CONSTANTS.items() if re.search(rf"\b{name}\b", body)}
    return model(f"(float[{random.choice(['M', '7'])}, K] x) => ({outputs}) {{ {body} }}", **used)


@pytest.mark.parametrize("level", ["ORT_DISABLE_ALL", "ORT_ENABLE_ALL"])
def test_they_run_as_in_onnx_runtime(level):
    random, inputs, products = np.random.default_rng(0), {"x": noise(7, K)}, 0
    for number in range(60):
        source = random_graph(random)
        session = eager(source, graph_optimization_level=getattr(ort.GraphOptimizationLevel, level))
        products += taken(session)
        expected = ort.InferenceSession(source, as_written()).run(None, inputs)
        for a, b in zip(session.run(None, inputs), expected, strict=True):
            # A last bit may decide a rounding to 8 bits.
            assert np.linalg.norm(a - b) <= 0.01 * np.linalg.norm(b), f"graph {number}"
    assert products > 120

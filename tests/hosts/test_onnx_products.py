"""Which nodes the execution provider takes, and that they then give ONNX Runtime's results."""

import re

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx_graphs import (
    K,
    N,
    agree,
    eager,
    model,
    noise,
    one_layer,
    operators_run,
    options,
    outcomes,
    pruned,
    taken,
)

import sparseline.onnx as slo

CONSTANTS = {
    "w": pruned(),
    "wt": pruned().T,
    "square": pruned(K, K),
    "b": noise(N),
    "b_row": noise(1, N),
    "b_deep": noise(1, 1, 1, N),
    "b_rows": noise(7, N),
    "one": np.float32(1.5),
}
SPARSELINE = ["Sparseline"]


def graph(body, inputs="float[M, K] x", outputs="float[] y"):
    words = set(body.translate(str.maketrans("(),", "   ")).split())
    used = {name: value for name, value in CONSTANTS.items() if name in words}
    return model(f"({inputs}) => ({outputs}) {{ {body} }}", **used)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = MatMul(x, w)", SPARSELINE),
        ("p = MatMul(x, w) y = Add(b, p)", SPARSELINE),
        ("p = MatMul(x, w) q = Add(p, one) y = Relu(q)", SPARSELINE),
        ("t = Transpose(wt) y = MatMul(x, t)", SPARSELINE),
        ("y = Gemm(x, w)", SPARSELINE),
        ("y = Gemm<transB=1, alpha=0.5, beta=-2.0>(x, wt, b_row)", SPARSELINE),
        ("p = Gemm(x, w, one) y = Add(p, b)", SPARSELINE),
        ("y = com.microsoft.FusedMatMul<transB=1, alpha=3.0>(x, wt)", SPARSELINE),
        ('y = com.microsoft.FusedGemm<activation="Relu">(x, w, b)', SPARSELINE),
        ("p = MatMul(x, square) y = Add(p, x)", SPARSELINE),
        ("p = MatMul(x, square) y = MatMul(p, w)", SPARSELINE * 2),
        ("p = MatMul(x, w) q = Gemm(x, w, b) y = Add(p, q)", SPARSELINE * 2),
        # What follows an activation is no bias, and nor is what changes the shape or the rows.
        (
            'p = com.microsoft.FusedGemm<activation="Relu">(x, w) y = Add(p, b)',
            [*SPARSELINE, "Add"],
        ),
        ("p = MatMul(x, w) q = Relu(p) y = Add(q, b)", [*SPARSELINE, "Add"]),
        ("p = Gemm(x, square, x) y = Relu(p)", [*SPARSELINE, "Relu"]),
        ("p = MatMul(x, w) y = Add(p, b_deep)", [*SPARSELINE, "Add"]),
        ("p = MatMul(x, w) y = Add(p, b_rows)", [*SPARSELINE, "Add"]),
        ("p = MatMul(x, w) y = Add(p, p)", [*SPARSELINE, "Add"]),
        ("p = MatMul(x, w) q = Relu(p) y = Mul(p, q)", [*SPARSELINE, "Relu", "Mul"]),
        # ONNX Runtime still fuses the rest.
        ("p = MatMul(x, w) s = Sigmoid(p) y = Mul(p, s)", [*SPARSELINE, "QuickGelu"]),
    ],
)
def test_forms_of_a_product(tmp_path, body, expected):
    assert operators_run(graph(body), tmp_path, x=noise(7, K)) == expected


def test_a_result_that_the_caller_reads_is_kept(tmp_path):
    source = graph("p = MatMul(x, w) y = Relu(p)", outputs="float[] p, float[] y")
    assert operators_run(source, tmp_path, x=noise(7, K)) == ["Sparseline", "Relu"]


@pytest.mark.parametrize("threads", [1, 3])
def test_any_rank_and_any_number_of_rows(threads):
    source = graph("p = MatMul(x, w) y = Add(p, b)", "float[] x")
    session = eager(source, intra_op_num_threads=threads)
    assert taken(session) == 1
    for shape in [(), (1,), (0,), (2, 0), (33,), (2, 3, 5), (1000,)]:
        agree(session, source, x=noise(*shape, K))


@pytest.mark.parametrize("level", ["DISABLE_ALL", "ENABLE_BASIC"])
def test_other_levels_of_optimization(level):
    source = graph("t = Transpose(wt) u = Transpose<perm=[0, 1]>(t) y = MatMul(x, u)")
    level = getattr(ort.GraphOptimizationLevel, f"ORT_{level}")
    session = eager(source, graph_optimization_level=level)
    assert taken(session) == 1
    agree(session, source, x=noise(7, K))


def test_a_residual_is_broadcast_as_by_add():
    inputs = "float[A, B, K] x, float[C, D, E, N] r"
    source = graph("p = MatMul(x, w) y = Add(r, p)", inputs)
    session = eager(source, intra_op_num_threads=2)
    for x, r in [
        ((3, 200), (1, 3, 200)),
        ((3, 5), (1, 1, 5)),
        ((3, 5), (1, 3, 1)),
        ((1, 5), (2, 3, 1)),
        ((3, 1), (2, 1, 4)),
        ((1, 1), (2, 0, 4)),
    ]:
        agree(session, source, x=noise(*x, K), r=noise(*r, N))
    with pytest.raises(Exception, match=r"shapes \[3, 5, 80\] and \[1, 2, 5, 80\] cannot be added"):
        session.run(None, {"x": noise(3, 5, K), "r": noise(1, 2, 5, N)})


def test_fixed_shapes_are_followed_through_a_reshape(tmp_path):
    source = graph(
        "p = MatMul(x, w) q = Add(p, b) y = Add(q, r)", "float[2, 9, K] x, float[2, 9, N] r"
    )
    found = operators_run(source, tmp_path, x=noise(2, 9, K), r=noise(2, 9, N))
    assert found in (SPARSELINE, ["Reshape", *SPARSELINE])


def test_fp16():
    weight, bias, x = pruned(dtype=np.float16), noise(N, dtype=np.float16), noise(7, K)
    text = "(float16[M, K] x) => (float16[M, N] y) { p = Gemm(x, w, b) y = Tanh(p) }"
    source = model(text, w=weight, b=bias)
    session = eager(source)
    assert taken(session) == 1
    agree(session, source, tolerance=2e-3, x=x.astype(np.float16))


def test_products_stay_listed_when_an_operator_is_expanded_after_they_were_taken():
    text = """(float16[M, K] x) => (float16[M, N] y) {
        p = MatMul(x, square) q = Mish(p) r = MatMul(q, dense) y = MatMul(r, w) }"""
    weights = {"square": pruned(K, K), "dense": noise(K, K), "w": pruned()}
    source = model(text, **{name: w.astype(np.float16) for name, w in weights.items()})
    session = eager(source)
    assert sorted(outcome[:4] for outcome in outcomes(session)) == ["left", "take", "take"]
    agree(session, source, tolerance=5e-3, x=noise(7, K, dtype=np.float16))


@pytest.mark.parametrize("body", ["y = Add(p, r)", "y = Add(p, x)", "y = Add(p, one)"])
@pytest.mark.parametrize("shared", ["x", "r"])
def test_the_output_may_be_bound_to_an_inputs_memory(body, shared):
    source = graph(f"p = MatMul(x, square) {body}", "float[M, K] x, float[M, K] r")
    inputs = {"x": noise(7, K), "r": noise(7, K)[::-1].copy()}
    session = eager(source)
    (expected,) = ort.InferenceSession(source, options()).run(None, inputs)
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(inputs[shared]))
    session.run_with_iobinding(binding)
    np.testing.assert_allclose(inputs[shared], expected, atol=1e-4)


def test_an_input_at_an_odd_address():
    x = np.frombuffer(b"\0" + noise(7, K).tobytes(), np.float32, offset=1).reshape(7, K)
    assert not x.flags.aligned
    agree(eager(one_layer()), one_layer(), x=x)


def test_layers_with_the_same_weight_share_it():
    source = graph("p = MatMul(x, square) q = Tanh(p) y = MatMul(q, square)")
    session = eager(source)
    assert taken(session) == 2
    assert slo.summary(session).count("shared") == 1
    assert f"in place of {K * K * 4 / 1000:.0f} kB" in slo.summary(session)
    agree(session, source, x=noise(7, K))


def test_a_bias_with_a_nan_is_not_taken_for_another():
    text = """(float[M, K] x) => (float[M, N] y, float[M, N] z) {
        y = Gemm(x, w, b) z = Gemm(x, w, spoiled) }"""
    source = model(text, w=pruned(), b=noise(N), spoiled=np.r_[np.float32("nan"), noise(N - 1)])
    session = eager(source)
    assert taken(session) == 1
    agree(session, source, x=noise(7, K))


def test_a_weight_in_onnxs_sparse_form():
    weight, source = pruned(), onnx.load_from_string(one_layer())
    places = np.flatnonzero(weight)
    parts = map(onnx.numpy_helper.from_array, [weight.flat[places], places], ["w", "places"])
    source.graph.initializer.pop()
    source.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, weight.shape))
    session = eager(source.SerializeToString())
    assert taken(session) == 1
    agree(session, one_layer(), x=noise(7, K))


def test_a_weight_that_something_else_reads_stays_for_it():
    source = graph(
        "y = MatMul(x, w) z = Gather(w, i)", "float[M, K] x, int64[2] i", "float[] y, float[] z"
    )
    session = eager(source)
    assert taken(session) == 1
    agree(session, source, x=noise(7, K), i=np.array([3, 5]))


def test_branches_with_the_same_names_and_outer_weights():
    branch = "g () => (float[M, N] z) {{ p = MatMul(x, w) z = {}(p) }}".format
    body = f"y = If<then_branch={branch('Relu')}, else_branch={branch('Neg')}>(c)"
    source = graph(body, "float[M, K] x, bool c")
    session = eager(source)
    assert taken(session) == 2
    for c in True, False:
        agree(session, source, x=noise(7, K), c=np.array(c))


def test_a_value_that_a_subgraph_reads_is_kept():
    branch = "g () => (float[M, N] z) {{ z = {}(p) }}".format
    branches = f"then_branch={branch('Abs')}, else_branch={branch('Neg')}"
    body = f"p = MatMul(x, w) q = Relu(p) y = If<{branches}>(c)"
    source = graph(body, "float[M, K] x, bool c", "float[] q, float[] y")
    session = eager(source)
    assert taken(session) == 1
    agree(session, source, x=noise(7, K), c=np.array(False))


def test_functions_are_seen_into_and_listed_once():
    source = model(
        """(float[M, K] x) => (float[M, N] y) { p = MatMul(x, square) y = local.layer(p, w) }
        <domain: "local", opset_import: ["": 21]> layer (a, b) => (c) { c = MatMul(a, b) }""",
        w=pruned(),
        square=pruned(K, K),
    )
    session = eager(source)
    assert taken(session) == len(outcomes(session)) == 2
    agree(session, source, x=noise(7, K))


def with_a_nan():
    weight = pruned()
    weight[3, 4] = np.nan
    return weight


@pytest.mark.parametrize(
    ("source", "x", "why"),
    [
        (one_layer(noise(K, N)), noise(7, K), "too few zeros"),
        (one_layer(pruned(8, 8)), noise(7, 8), "too small"),
        (one_layer(np.zeros((0, N), np.float32)), noise(7, 0), "not a matrix"),
        (one_layer(with_a_nan()), noise(7, K), "NaN"),
        (graph("y = MatMul(wt, x)", "float[K, M] x"), noise(K, 7), "on the left"),
        (graph("y = Gemm<transA=1>(x, w)", "float[K, M] x"), noise(K, 7), "transposed"),
        (graph("y = Gemm(x, w, b_rows)"), noise(7, K), "bias is not a constant for each output"),
        (graph('y = com.microsoft.FusedGemm<activation="Tanh">(x, w)'), noise(7, K), "ReLU"),
        (graph("y = MatMul(x, w)", "float[M, K] x, float[K, N] w"), noise(7, K), "override"),
        (
            model("(float[M, K] x) => (float[] y) { y = MatMul(x, w) }", w=pruned()[None]),
            noise(7, K),
            "not a matrix",
        ),
        (
            model("(double[M, K] x) => (double[] y) { y = MatMul(x, w) }", w=pruned(dtype=float)),
            noise(7, K, dtype=float),
            "not fp32",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_left_says_why_and_runs_as_before(source, x, why):
    session = eager(source)
    (outcome,) = outcomes(session)
    assert outcome.startswith("left")
    assert why in outcome
    expected = ort.InferenceSession(source, options()).run(None, {"x": x})
    np.testing.assert_array_equal(session.run(None, {"x": x}), expected)


CACHED = "float[B, T, K] x, float[B, 2, P, 8] past", "float[] y, float[B, 2, P, 8] present"


@pytest.mark.parametrize(
    ("source", "hint", "rows"),
    [
        (graph("y = MatMul(x, w)", "float[B, T, K] x"), None, ["128"]),
        (graph("y = MatMul(x, w)", "float[B, T, K] x"), 5, ["5"]),
        (graph("y = MatMul(x, w)", "float[2, 3, K] x"), 5, ["6"]),
        (graph("y = MatMul(x, w)"), None, ["128", "1"]),
        (graph("y = MatMul(x, w) present = Neg(past)", *CACHED), None, ["128", "1"]),
    ],
    ids=["sequences", "hinted", "fixed", "rows", "decoder"],
)
def test_a_product_must_gain_at_the_rows_that_it_may_get(source, hint, rows):
    (outcome,) = outcomes(slo.session(source, options(), rows=hint))
    assert re.findall(r"x at (\d+) row", outcome) == rows
    least = min(map(float, re.findall(r"([\d.]+)x at", outcome)))
    for wanted, count in (max(least - 0.01, 0), 1), (least + 0.01, 0):
        assert taken(slo.session(source, options(), rows=hint, min_speedup=wanted)) == count


def test_a_product_that_nothing_reads_is_left():
    source = model(
        "(float[M, K] x) => (float[M, K] y) { p = MatMul(x, w) y = Relu(x) }", w=pruned()
    )
    session = eager(source)
    assert outcomes(session) == ["left: nothing reads its result"]
    agree(session, source, x=noise(7, K))


def test_a_product_of_two_inputs_is_not_listed():
    session = eager(graph("y = MatMul(x, z)", "float[M, K] x, float[K, N] z"))
    assert slo.summary(session) == "The model has no product with a constant weight."


@pytest.mark.parametrize(
    ("body", "shape"), [("MatMul", (7, K + 1)), ("MatMul", ()), ("Gemm", (2, 3, K))]
)
def test_an_input_that_does_not_fit_is_an_error(body, shape):
    session = eager(graph(f"y = {body}(x, w)", "float[] x"))
    with pytest.raises(
        Exception, match=f"x has the shape .* does not fit the product of {K} inputs"
    ):
        session.run(None, {"x": np.zeros(shape, np.float32)})


def test_a_nan_stays_in_its_row():
    x = noise(7, K)
    x[2] = np.nan
    (y,) = eager(one_layer()).run(None, {"x": x})
    assert np.isnan(y).any(axis=1).tolist() == [row == 2 for row in range(7)]

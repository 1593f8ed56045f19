"""What is constant or affine in an ONNX graph folds into layers, and ONNX Runtime agrees."""

import resource
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from sparseline import InputError, Network

onnxruntime.set_default_logger_severity(4)


class Graph:
    """A call adds a node and returns its output. Operands that are not names become constants."""

    def __init__(self, path, shape, seed=0):
        self.path, self.shape, self.random = path, shape, np.random.default_rng(seed)
        self.nodes, self.constants = [], []

    def values(self, *shape):
        return self.random.standard_normal(shape).astype("f4")

    def name_of(self, operand):
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand, "f4" if isinstance(operand, float) else None)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __call__(self, kind, *operands, **attributes):
        inputs, output = map(self.name_of, operands), f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, list(inputs), [output], **attributes))
        return output

    def linear(self, x, inputs, outputs):
        return self("Add", self("MatMul", x, self.values(inputs, outputs)), self.values(outputs))

    def save(self, kind=TensorProto.FLOAT):
        x = helper.make_tensor_value_info("x", kind, self.shape)
        y = helper.make_tensor_value_info(self.nodes[-1].output[0], kind, None)
        graph = helper.make_graph(self.nodes, "graph", [x], [y], self.constants)
        sets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(graph, opset_imports=sets, ir_version=8), self.path)
        return self.path

    def session(self):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(str(self.save()), options, ["CPUExecutionProvider"])

    def sample(self):
        return self.values(*(6 if size == "n" else size for size in self.shape))


@pytest.fixture
def graph(tmp_path):
    return lambda *shape, seed=0: Graph(tmp_path / "m.onnx", shape, seed)


def expect_as_runtime(g, layers):
    session, network, x = g.session(), Network.load(g.path), g.sample()
    np.testing.assert_allclose(network(x), session.run(None, {"x": x})[0], 1e-4, 1e-4)
    assert network.layers == layers


def test_a_shape_that_is_computed_from_the_input(graph):
    g = graph("n", 3, 2, 2)
    x = g("Div", g("Sub", g("Cast", "x", to=TensorProto.FLOAT), g.values(3, 1, 1)), 0.25)
    rows = g("Unsqueeze", g("Gather", g("Shape", x), 0), [0])
    g.linear(g("Reshape", x, g("Concat", rows, [-1], axis=0)), 12, 5)
    expect_as_runtime(g, layers=1)


def test_batch_normalization_on_either_side_of_an_activation(graph):
    g = graph("n", 4)

    def normed(x):
        return g("BatchNormalization", x, *g.values(3, 7), 1 + g.values(7) ** 2)

    g.linear(g("Dropout", normed(g("Tanh", normed(g.linear("x", 4, 7))))), 7, 3)
    expect_as_runtime(g, layers=2)


def test_masks_and_weights_on_the_left(graph):
    g = graph("n", 4)
    mask = g.values(7, 4) > 0
    weights = g("Mul", g.values(7, 4), g("Cast", mask, to=TensorProto.FLOAT))
    g("Transpose", g("Add", g("MatMul", weights, g("Transpose", "x")), g.values(7, 1)))
    expect_as_runtime(g, layers=1)
    assert Network.load(g.path).edges == mask.sum()


def test_fused_operators(graph):
    g = graph("n", 4)
    fused = {"domain": "com.microsoft", "activation": "LeakyRelu", "activation_alpha": 0.3}
    x = g("FusedGemm", "x", g.values(7, 4), g.values(7), transB=1, **fused)
    g("LogSoftmax", g("QuickGelu", g.linear(x, 7, 3), domain="com.microsoft"))
    expect_as_runtime(g, layers=3)


def test_activations_that_are_spelled_out(graph):
    g = graph("n", 4)
    x = g.linear("x", 4, 7)
    x = g("Mul", g("Mul", x, g("Add", g("Erf", g("Div", x, 2**0.5)), 1.0)), 0.5)
    x = g.linear(x, 7, 3)
    g("Mul", g("Sigmoid", x), x)
    expect_as_runtime(g, layers=2)
    g("Mul", g("Tanh", x), x)
    with pytest.raises(InputError, match=r"no known activation.*sparseline\.onnx"):
        Network.load(g.save())


def test_a_large_mean_is_taken_away_before_the_product(graph):
    g = graph("n", 4)
    g.linear(g("Sub", "x", 1e6), 4, 3)
    x = g.sample() + np.float32(1e6)
    expected = g.session().run(None, {"x": x})[0]
    np.testing.assert_allclose(Network.load(g.path)(x), expected, 1e-5, 1e-5)


def test_a_model_that_flattens_its_one_row_takes_many(graph):
    g = graph("n", 2, 3)
    g.linear(g("Flatten", "x", axis=0), 6, 5)
    x, session = g.sample(), g.session()
    expected = [session.run(None, {"x": row[None]})[0][0] for row in x]
    np.testing.assert_allclose(Network.load(g.path)(x), expected, 1e-4, 1e-4)


def test_a_constant_may_follow_its_use(graph):
    g = graph("n", 4)
    weights = g("Constant", value=numpy_helper.from_array(g.values(4, 3)))
    g("Relu", g("MatMul", "x", weights))
    g.nodes[:2] = g.nodes[1::-1]
    expect_as_runtime(g, layers=1)


def test_a_model_in_fp64_is_told_that_it_loses_digits(graph):
    g = graph("n", 1)
    g("MatMul", "x", np.float64([[3]]))
    with pytest.warns(RuntimeWarning, match="fp64"):
        assert Network.load(g.save(TensorProto.DOUBLE))([2]) == 6


def add_any_node(g, x, shape):
    """It may mix rows, or not fit at all."""

    def pick(*choices):
        return choices[g.random.integers(len(choices))]

    size, axis = pick(1, 2, 3, 6), int(g.random.integers(-len(shape), len(shape)))
    operand = g.values(*(pick(1, s, s) for s in shape[pick(-1, -1, axis) :]))
    order = g.random.permutation(len(shape)).tolist()
    left, right = pick(0, 1), pick(0, 1)
    return pick(
        lambda: g.linear(x, shape[-1], size),
        lambda: g.linear(x, shape[-1], size),
        lambda: g("MatMul", g.values(size, shape[-2:][0]), x),
        lambda: g("Gemm", x, g.values(size, shape[-1 - left]), transA=left, transB=1, alpha=0.5),
        lambda: g("Gemm", g.values(size, shape[right - 2 :][0]), x, transB=right),
        lambda: g(pick("Add", "Sub", "Mul"), *pick((x, operand), (operand, x))),
        lambda: g("Div", x, 1 + operand**2),
        lambda: g("BatchNormalization", x, *(1 + g.values(4, shape[:2][-1]) ** 2)),
        lambda: g(pick("Relu", "Tanh", "Sigmoid", "Elu", "Selu", "HardSigmoid", "Neg"), x),
        lambda: g(pick("Softmax", "LogSoftmax", "Flatten"), x, axis=axis),
        lambda: g("Transpose", x, perm=order),
        lambda: g("Reshape", x, pick([0, -1], [-1, size], [0, size, -1], [-1, shape[-1]])),
        lambda: g(pick("Squeeze", "Unsqueeze"), x, [axis]),
    )()


def test_a_random_graph_is_right_or_refused(graph):
    taken = refused = 0
    for seed in range(300):
        shapes = [("n", 3), ("n", 6), ("n", 2, 3), ("n", 1, 6), (1, 6), (6, 6), (6,)]
        g = graph(*shapes[seed % len(shapes)], seed=seed)
        x = y = g.sample()
        for _ in range(2 + seed % 4):
            before = len(g.nodes)
            try:
                add_any_node(g, g.nodes[-1].output[0] if g.nodes else "x", y.shape)
                y = g.session().run(None, {"x": x})[0]
            except Exception:  # ONNX Runtime's errors have no common base.
                del g.nodes[before:]
        try:
            network = Network.load(g.save()) if g.nodes else None
        except InputError:
            refused += 1
            continue
        if network:
            found = network(x.reshape(-1, network.inputs))
            np.testing.assert_allclose(found.ravel(), y.ravel(), 1e-3, 1e-4, err_msg=f"{seed=}")
            taken += 1
    assert taken > 50
    assert refused > 50


def huge(g):
    return g("ConstantOfShape", [100_000, 100_000])


def outer_product(g):
    return g("Mul", g.values(100_000, 1), g.values(1, 100_000))


def doubled(g):
    numbers = g.values(1)
    for _ in range(60):
        numbers = g("Concat", numbers, numbers, axis=0)
    return numbers


def many(g):
    terms = [g("ConstantOfShape", [4000, 4000]) for _ in range(1000)]
    while len(terms) > 1:
        terms.append(g("Add", terms.pop(), terms.pop()))
    return terms[0]


@pytest.mark.parametrize("weights", [huge, outer_product, doubled, many])
def test_a_small_file_cannot_ask_for_large_constants(sparseline, graph, weights):
    g = graph("n", 4)
    g("MatMul", "x", weights(g))
    done = subprocess.run(
        [sparseline.program, "inspect", g.save()],
        env={"OMP_NUM_THREADS": "2"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 2, done.stderr
    assert "constant" in done.stderr

"""Models as the real onnx and safetensors packages write them, against ONNX Runtime."""

import json
import struct

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import save_file

from sparseline import Engine, InputError, Network

pytestmark = pytest.mark.filterwarnings("ignore:.*ReLU is assumed")

RANDOM = np.random.default_rng(0)


def pruned(*shape):
    return (RANDOM.standard_normal(shape) * (RANDOM.random(shape) < 0.3)).astype("f4")


X = RANDOM.standard_normal((37, 24)).astype("f4")
CONSTANTS = {"w": pruned(24, 40), "b": pruned(40), "v": pruned(7, 40), "c": pruned(1, 7)}
CONSTANTS |= {"low": np.float32(-0.5), "high": np.float32(1.5), "one": np.float32([0.25])}


def node(kind, inputs, output, **attributes):
    return helper.make_node(kind, inputs.split(",") if inputs else [], [output], **attributes)


def model_of(nodes, shape=("n", 24), opset=17, **parts):
    parts.setdefault("initializer", [numpy_helper.from_array(v, k) for k, v in CONSTANTS.items()])
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "graph", [x], [y], **parts)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)


def runtime(path, x):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
    return session.run(None, {"x": x})[0]


def expect_as_runtime(path, device, x=X, onnx_path=None):
    found = Engine(Network.load(path), device=device)(x)
    expected = runtime(onnx_path or path, x)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


@pytest.fixture
def saved(tmp_path):
    def save(model, **options):
        (tmp_path / "model").mkdir(exist_ok=True)
        onnx.save(model, tmp_path / "model/m.onnx", **options)
        return tmp_path / "model/m.onnx"

    return save


FIRST = node("Gemm", "x,w,b", "h")
TWO_LAYERS = [FIRST, node("Relu", "h", "r"), node("Gemm", "r,v,c", "y", transB=1)]
CHAINS = {
    "gemm": model_of(TWO_LAYERS),
    "scaled": model_of([node("Gemm", "x,w,one", "y", alpha=0.5, beta=-2.0)]),
    "matmul": model_of(
        [node("MatMul", "x,w", "m"), node("Add", "b,m", "a"), node("Add", "a,one", "y")]
    ),
    "clips": model_of(
        [FIRST, node("Clip", "h,,high", "k"), node("Clip", "k,low", "l"), node("Relu", "l", "y")]
    ),
    "old clip": model_of([FIRST, node("Clip", "h", "y", min=0.0, max=1.0)], opset=9),
    "constants": model_of(
        [
            node("Constant", "", "top", value=numpy_helper.from_array(np.float32(2))),
            node("Constant", "", "bottom", value_float=-0.25),
            node("Identity", "w", "same"),
            node("Gemm", "x,same", "h"),
            node("Clip", "h,bottom,top", "y"),
        ]
    ),
    "softmax": model_of([FIRST, node("Softmax", "h", "s"), node("Identity", "s", "y")]),
    "sigmoid": model_of([FIRST, node("Relu", "h", "r"), node("Sigmoid", "r", "y")]),
}


@pytest.mark.parametrize("name", CHAINS)
def test_onnx_chains(saved, device, name):
    expect_as_runtime(saved(CHAINS[name]), device)


def test_onnx_images_and_sequences(saved, device):
    flatten = [node("Flatten", "x", "f"), node("Gemm", "f,w,b", "y")]
    expect_as_runtime(saved(model_of(flatten, ("n", 2, 3, 4))), device, X.reshape(-1, 2, 3, 4))
    sequence = [node("MatMul", "x,w", "m"), node("Softmax", "m", "y")]
    expect_as_runtime(saved(model_of(sequence, ("n", 4, 24))), device, X[:36].reshape(-1, 4, 24))
    with pytest.raises(InputError, match="the input has no shape"):
        Network.load(saved(model_of([sequence[0], node("Softmax", "m", "y", axis=1)], None)))


@pytest.mark.parametrize("coordinates", [False, True])
def test_onnx_sparse_initializers(saved, device, coordinates):
    w = CONSTANTS["w"]
    indices = np.argwhere(w) if coordinates else np.flatnonzero(w)
    sparse = helper.make_sparse_tensor(
        numpy_helper.from_array(w[w != 0], "w"), numpy_helper.from_array(indices), w.shape
    )
    model = model_of([node("MatMul", "x,w", "y")], initializer=[], sparse_initializer=[sparse])
    expect_as_runtime(saved(model), device)
    model.graph.sparse_initializer[0].dims[0] = 5
    with pytest.raises(InputError, match="outside its shape"):
        Network.load(saved(model))


@pytest.mark.parametrize("kind", ["INT8", "INT16", "INT32"])
def test_onnx_sparse_indices_of_any_width(saved, kind):
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    places = helper.make_tensor("", getattr(TensorProto, kind), [2], [1, 46])
    sparse = helper.make_sparse_tensor(values, places, [24, 2])
    model = model_of([node("MatMul", "x,w", "y")], initializer=[], sparse_initializer=[sparse])
    np.testing.assert_allclose(Network.load(saved(model))(X), X[:, [23, 0]] * [7, 5], 1e-6)


@pytest.mark.parametrize("kind", ["FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16"])
def test_onnx_numbers_listed_in_their_own_fields(saved, kind):
    w = np.round(CONSTANTS["w"] * 8) / 8
    tensor = helper.make_tensor("w", getattr(TensorProto, kind), w.shape, w.ravel().tolist())
    network = Network.load(saved(model_of([node("MatMul", "x,w", "y")], initializer=[tensor])))
    np.testing.assert_array_equal(network(np.eye(24)), w)


@pytest.fixture
def external(saved):
    return saved(model_of(TWO_LAYERS), save_as_external_data=True, location="d", size_threshold=0)


def test_onnx_external_data(external, device):
    assert (external.parent / "d").stat().st_size > 4000
    expect_as_runtime(external, device)


def test_onnx_in_the_cache_of_hugging_face(external, tmp_path):
    expected = runtime(external, X)
    (tmp_path / "blobs").mkdir()
    for number, path in enumerate([external, external.parent / "d"]):
        path.rename(tmp_path / f"blobs/{number}")
        path.symlink_to(f"../blobs/{number}")
    np.testing.assert_allclose(Network.load(external)(X), expected, 1e-4, 1e-5)


@pytest.mark.parametrize(("axis", "shape"), [(1, (6, 1, 24)), (-1, (6, 1, 24)), (2, (3, 2, 24))])
def test_a_flatten_shapes_the_result_also_once_packed(sparseline, saved, tmp_path, axis, shape):
    nodes = [node("Flatten", "x", "f", axis=axis), node("Gemm", "f,w,b", "y")]
    path = saved(model_of(nodes, shape))
    sparseline("convert", path, "m.safetensors")
    for either in [path, tmp_path / "m.safetensors"]:
        expect_as_runtime(either, "cpu", X[:6].reshape(shape), path)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("location", "../d", "outside the model's folder"),
        ("location", "{}/d", "outside the model's folder"),
        ("location", "link", "outside the model's folder"),
        ("location", "absent", "No such file"),
        ("offset", "100000", "outside the file"),
        ("offset", "-4", "outside the file"),
        ("length", "100000", "outside the file"),
        ("length", "8", "needs 3840 bytes"),
    ],
)
def test_bad_external_data_is_refused(external, tmp_path, key, value, cause):
    (tmp_path / "d").write_bytes((external.parent / "d").read_bytes())
    (external.parent / "link").symlink_to(tmp_path / "d")
    model = onnx.load(external, load_external_data=False)
    [entry] = (e for e in model.graph.initializer[0].external_data if e.key == key)
    entry.value = value.format(tmp_path)
    external.write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match=cause) as refusal:
        Network.load(external)
    assert "ONNX Runtime" not in str(refusal.value)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([FIRST, node("Softplus", "h", "y")], 'operator "Softplus"'),
        ([FIRST, node("Relu", "h", "y", domain="other")], '"other.Relu"'),
        ([FIRST, node("Gemm", "h,w", "y")], r'"y": it has 24 inputs, but is given .*\[\?, 40\]'),
        ([FIRST, node("Relu", "h", "r"), node("Add", "r,h", "y")], "several branches"),
        ([FIRST, node("Softmax", "h", "s"), node("Relu", "s", "y")], "must come last"),
        ([FIRST, node("Softmax", "h", "y", axis=0)], "only the last axis"),
        ([FIRST, node("Flatten", "h", "y", axis=0)], "different rows"),
        ([node("Gemm", "x,w", "y", transA=1)], "transA"),
        ([node("Gemm", "x,w,c", "y")], r"the shape \[1, 7\]"),
        ([node("Gemm", "x,w", "y", alpha=np.inf)], "a NaN or an infinity"),
    ],
)
def test_other_onnx_is_refused_by_name(saved, nodes, cause):
    with pytest.raises(InputError, match=rf"{cause}.*sparseline\.onnx\.session"):
        Network.load(saved(model_of(nodes)))


def state_dict():
    return {
        "net.fc2.weight": CONSTANTS["w"].T.copy(),
        "net.fc2.bias": CONSTANTS["b"],
        "net.fc10.weight_orig": CONSTANTS["v"] + 5 * (CONSTANTS["v"] == 0).astype("f4"),
        "net.fc10.weight_mask": (CONSTANTS["v"] != 0).astype("f4"),
        "net.fc10.bias": CONSTANTS["c"][0],
    }


def test_a_state_dict_is_in_natural_order_with_its_masks(saved, tmp_path, device):
    save_file(state_dict(), tmp_path / "m.safetensors")
    expect_as_runtime(tmp_path / "m.safetensors", device, onnx_path=saved(CHAINS["gemm"]))
    capped = Network.load(tmp_path / "m.safetensors", cap=0.5)(X)
    hidden = np.clip(X @ CONSTANTS["w"] + CONSTANTS["b"], 0, 0.5)
    np.testing.assert_allclose(capped, hidden @ CONSTANTS["v"].T + CONSTANTS["c"], 1e-4, 1e-5)


def test_load_tells_or_takes_what_a_state_dict_does_not_say(tmp_path):
    first, second = pruned(24, 24), pruned(24, 24)
    save_file({"input.weight": first, "hidden.weight": second}, tmp_path / "m.safetensors")
    with pytest.warns(RuntimeWarning, match="hidden,input is assumed"):
        Network.load(tmp_path / "m.safetensors", activation="relu")
    network = Network.load(tmp_path / "m.safetensors", order=["input", "hidden"], activation="none")
    np.testing.assert_allclose(network(X), X @ first.T @ second.T, 1e-4, 1e-5)


def test_every_finite_half_and_bfloat_is_read_exactly(tmp_path):
    path, bits = tmp_path / "m.safetensors", np.arange(1 << 16, dtype="u2")
    for kind, values in [("F16", bits.view("f2")), ("BF16", (bits.astype("u4") << 16).view("f4"))]:
        data = bits[np.isfinite(values)]
        entry = {"dtype": kind, "shape": [data.size, 1], "data_offsets": [0, data.nbytes]}
        header = json.dumps({"weight": entry}).encode()
        path.write_bytes(struct.pack("<Q", len(header)) + header + data.tobytes())
        found = Engine(Network.load(path), device="reference")([1])
        np.testing.assert_array_equal(found, values[np.isfinite(values)])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"net.fc3.weight": pruned(9, 9)}, '"net.fc2" has 40 outputs but layer "net.fc3" has 9'),
        ({"net.norm.running_mean": pruned(9)}, '"net.norm.running_mean" is no part of a linear'),
        ({"net.conv.weight": pruned(2, 2, 3, 3)}, r"has the shape \[2, 2, 3, 3\]"),
        ({"net.fc2.bias": pruned(3)}, "the layer has 40 outputs"),
        ({"net.fc2.bias": np.full(40, np.inf, "f2")}, '"net.fc2" has a NaN or infinite bias'),
        ({"net.fc2.weight": np.ones((40, 24), "i1")}, 'the type "I8" is not supported'),
        ({"net.fc2.weight_mask": pruned(40, 24)}, '"net.fc2.weight_orig" is missing'),
    ],
)
def test_other_state_dicts_are_refused(tmp_path, change, cause):
    save_file(state_dict() | change, tmp_path / "m.safetensors")
    with pytest.raises(InputError, match=cause):
        Network.load(tmp_path / "m.safetensors")


def test_no_cut_off_model_loads_and_no_damaged_one_crashes(saved, tmp_path):
    save_file(state_dict(), tmp_path / "m.safetensors")
    for path in [tmp_path / "m.safetensors", saved(CHAINS["constants"])]:
        whole = path.read_bytes()
        for size in [*range(0, len(whole), 37), *range(len(whole) - 40, len(whole))]:
            path.write_bytes(whole[:size])
            with pytest.raises(InputError, match=path.name):
                Network.load(path)
        refused = 0
        for place in range(400):
            path.write_bytes(whole[:place] + bytes([RANDOM.integers(256)]) + whole[place + 1 :])
            try:
                Network.load(path)
            except InputError:
                refused += 1
        assert refused > 50

"""sparseline.Linear, on NumPy's arrays and on PyTorch's and CuPy's tensors."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse

from sparseline import Engine, InputError, Layer, Linear, Network

RANDOM = np.random.default_rng(0)
WEIGHT = (RANDOM.normal(size=(77, 130)) * (RANDOM.random((77, 130)) < 0.15)).astype(np.float32)
BIAS = RANDOM.normal(size=77).astype(np.float32)


def rows(*shape):
    return np.random.default_rng(shape).normal(size=(*shape, 130)).astype(np.float32)


def expect_right(found, x):
    expected = np.float64(x) @ WEIGHT.T + BIAS
    np.testing.assert_allclose(np.asarray(found), expected, rtol=0, atol=2e-5)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cuda_torch(torch):
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    return torch


@pytest.mark.parametrize(
    "form", [np.asarray, np.float64, np.asfortranarray, np.ndarray.tolist, scipy.sparse.csc_matrix]
)
def test_takes_a_weight_in_any_form(form):
    layer = Linear(form(WEIGHT), BIAS)
    assert (layer.inputs, layer.outputs, layer.device) == (130, 77, "cpu")
    assert 0 < layer.nbytes < WEIGHT.nbytes / 2
    expect_right(layer(rows(5)), rows(5))


def test_takes_any_leading_dimensions_and_strides():
    layer = Linear(WEIGHT, BIAS, rows=1)
    frozen = rows(3)
    frozen.flags.writeable = False
    for x in [rows(), rows(0), rows(2, 3), rows(9)[::-2], np.asfortranarray(rows(4)), frozen]:
        found = layer(x)
        assert (found.shape, found.dtype) == ((*x.shape[:-1], 77), np.float32)
        expect_right(found, x)
    expect_right(layer(rows(2).tolist()), rows(2))


@pytest.mark.parametrize("form", [np.asarray, np.float16, scipy.sparse.csr_matrix])
def test_quantizes_to_int8(form):
    exact, rounded = (Linear(form(WEIGHT), BIAS, quantize=to) for to in (None, "int8"))
    x = rows(33).astype(form(WEIGHT).dtype)
    assert rounded(x).dtype == x.dtype
    error = np.linalg.norm(np.float32(rounded(x) - exact(x))) / np.linalg.norm(np.float32(exact(x)))
    assert 1e-3 < error < 2e-2


def test_says_nothing_of_a_layer_that_outlives_python():
    """As one does in a model that torch.compile has seen."""
    code = """
import ctypes, numpy, sparseline
ctypes.pythonapi.Py_IncRef(ctypes.py_object(sparseline.Linear(numpy.eye(2, dtype="float32"))))
"""
    assert subprocess.check_output([sys.executable, "-c", code], stderr=subprocess.STDOUT) == b""


def test_threads_share_one_layer():
    layer = Linear(WEIGHT, BIAS)
    inputs = [rows(count) for count in [4096, 1, 33] * 4]
    with ThreadPoolExecutor(4) as pool:
        for x, found in zip(inputs, pool.map(layer, inputs), strict=True):
            expect_right(found, x)


def test_uses_the_memory_that_it_is_lent():
    layer, out = Linear(WEIGHT, BIAS), np.empty((33, 77), np.float32)
    workspace = np.zeros(layer.workspace_bytes(33), np.uint8)
    assert layer(rows(33), out=out, workspace=workspace) is out
    expect_right(out, rows(33))
    assert workspace.any()
    with pytest.raises(InputError, match=f"33 rows need {workspace.size}"):
        layer(rows(33), workspace=workspace[1:])


def test_says_what_does_not_fit():
    layer = Linear(WEIGHT)
    for cause, call in {
        r"shape \(4, 129\), but the layer has 130": lambda: layer(rows(4)[:, 1:]),
        "x is float64, but the layer is float32": lambda: layer(np.float64(rows(4))),
        r"needs \(4, 77\)": lambda: layer(rows(4), out=np.empty((3, 77), np.float32)),
        "out must be contiguous": lambda: layer(rows(4), out=np.empty((77, 4), np.float32).T),
        "a stream is for CUDA": lambda: layer(rows(4), stream=1),
        "two dimensions": lambda: Linear(BIAS),
        "77 outputs but 76 biases": lambda: Linear(WEIGHT, BIAS[1:]),
        "NaN": lambda: Linear(WEIGHT * np.nan),
        "the layer is float16": lambda: Linear(np.float16(WEIGHT))(rows(4)),
        "out must be a writable array": lambda: layer(rows(1), out=[[0.0] * 77]),
        "out must be a writable": lambda: layer(rows(1), out=np.broadcast_to(BIAS, (1, 77))),
        "workspace must be a writable": lambda: layer(rows(1), workspace=bytes(1 << 20)),
        "rows must be": lambda: Linear(WEIGHT, rows=-1),
        "the device must be": lambda: Linear(WEIGHT, device="tpu"),
        "quantize must be": lambda: Linear(WEIGHT, quantize="int4"),
        "int8 runs only on the device cpu": lambda: Linear(WEIGHT, None, "cuda", quantize="int8"),
    }.items():
        with pytest.raises(InputError, match=cause):
            call()


def test_takes_tensors_that_have_only_dlpack():
    class Foreign:
        def __init__(self, array):
            self.array = array

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

    out = np.empty((4, 77), np.float32)
    lent = Foreign(out)
    assert Linear(Foreign(WEIGHT), Foreign(BIAS))(Foreign(rows(4)), out=lent) is lent
    expect_right(out, rows(4))


def test_multiplies_float16_on_the_cpu():
    weight, x = np.float16(WEIGHT), np.float16(rows(9))
    found = Linear(weight, BIAS)(x)
    assert found.dtype == np.float16
    exact = np.float64(x) @ np.float64(weight).T + BIAS
    np.testing.assert_allclose(found, exact, rtol=2**-11, atol=1e-4)


def test_stands_in_for_pytorchs_layer(torch, device):
    dense = torch.nn.Linear(130, 77, device=device)
    dense.load_state_dict({"weight": torch.tensor(WEIGHT), "bias": torch.tensor(BIAS)})
    layer = Linear(dense.weight, dense.bias)
    x = torch.tensor(rows(6, 5), device=device, requires_grad=True).transpose(0, 1)
    assert layer.device == layer(x).device.type == device
    expect_right(layer(x).cpu(), x.detach().cpu().numpy())
    with pytest.raises(InputError, match="x is bfloat16"):
        layer(x.bfloat16())


def test_strict_fp32_multiplies_by_one_exactly(device):
    x = np.zeros((64, 32), np.float32)
    x[:, 5] = np.uint32(0x3F801FFF).view(np.float32)
    network = Network([Layer(np.ones((32, 16)))])
    assert (Engine(network, device=device, strict_fp32=True)(x) == x[0, 5]).all()
    with pytest.raises(InputError, match="strict fp32 cannot go with"):
        Engine(network, device=device, precision="fp16", strict_fp32=True)


@pytest.mark.parametrize("hint", [1, 4096])
def test_a_cuda_graph_replays_it(cuda_torch, hint):
    torch, layer = cuda_torch, Linear(WEIGHT, BIAS, "cuda", hint)
    x = torch.zeros(33, 130, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        layer(x)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = layer(x)
    x.copy_(torch.tensor(rows(33)))
    graph.replay()
    expect_right(y.cpu(), rows(33))
    with pytest.raises(InputError, match='x is on "cpu", but the layer is on "cuda"'):
        layer(rows(33))


@pytest.mark.parametrize("name", ["bfloat16", "float16"])
@pytest.mark.parametrize("keep_dense", [False, True])
def test_takes_tensors_of_16_bits(cuda_torch, name, keep_dense):
    torch, dtype = cuda_torch, getattr(cuda_torch, name)
    weight, bias = (torch.tensor(values).to("cuda", dtype) for values in (WEIGHT, BIAS))
    layer = Linear(weight, bias, keep_dense=keep_dense)
    assert (layer.nbytes > weight.nbytes) == keep_dense
    for shape in [(), (2, 9), (2000,)]:
        x = torch.tensor(rows(*shape)).to("cuda", dtype)
        expected = (x.double() @ weight.double().T + bias.double()).to(dtype)
        torch.testing.assert_close(layer(x), expected)
    from_host = Linear(weight.cpu(), bias.cpu(), "cuda", keep_dense=keep_dense)
    assert torch.equal(from_host(x), layer(x))


def test_takes_cupys_arrays():
    cupy = pytest.importorskip("cupy")
    layer = Linear(cupy.asarray(WEIGHT), cupy.asarray(BIAS))
    with cupy.cuda.Stream():
        expect_right(layer(cupy.asarray(rows(33))).get(), rows(33))

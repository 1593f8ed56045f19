"""PyTorch's models and tensors, and CuPy's."""

import subprocess
import sys

import numpy as np
import pytest

from sparseline import Engine, InputError, Layer, Network

torch = pytest.importorskip("torch")
prune = pytest.importorskip("torch.nn.utils.prune")
nn = torch.nn
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU")


def pruned(*modules):
    torch.manual_seed(0)
    model = nn.Sequential(*modules).eval()
    for module in model.modules():
        if isinstance(module, nn.Linear):
            prune.l1_unstructured(module, "weight", amount=0.8)
    return model


def classifier():
    relu = nn.ReLU()
    block = nn.Sequential(nn.Linear(50, 50, bias=False), nn.Dropout(), relu)
    hidden = [nn.Linear(24, 50), relu, block, nn.Linear(50, 9), nn.Hardtanh(-0.1, 0.1)]
    return pruned(nn.Flatten(), *hidden, nn.Linear(9, 4), nn.Softmax(1))


def expect_as_torch(found, model, x):
    torch.testing.assert_close(found.cpu(), model(x.cpu()).detach(), rtol=1e-4, atol=1e-6)


def test_a_pruned_sequential(device):
    model, x = classifier(), 3 * torch.randn(33, 4, 6, requires_grad=True)
    with torch.no_grad():
        model[1].weight_orig *= 2  # As a step of training would, with no forward pass after it.
    network = Network.from_torch(model)
    assert (network.layers, network.edges) == (4, 240 + 500 + 90 + 7)
    expect_as_torch(Engine(network, device=device)(x), model, x)


def test_other_modules_are_refused_by_name():
    others = [nn.Softplus(), nn.LayerNorm(2), nn.Softmax(0), nn.Conv1d(2, 2, 1), nn.PReLU(2)]
    for module in [*others, nn.BatchNorm1d(2, track_running_stats=False)]:
        with pytest.raises(InputError, match=rf"{type(module).__name__} \(module 1\)"):
            Network.from_torch(nn.Sequential(nn.Linear(2, 2), module))


def test_three_dimensions_mean_what_they_do_to_the_model():
    x = torch.randn(2, 3, 5)
    model = pruned(nn.Linear(5, 40), nn.Softmax(-1))
    expect_as_torch(Network.from_torch(model)(x), model, x)
    model = pruned(nn.Flatten(), nn.Linear(5, 40))
    expect_as_torch(Network.from_torch(model)(x[:, :1]), model, x[:, :1])
    with pytest.raises(InputError, match="the input has the shape"):
        Network.from_torch(pruned(nn.Linear(5, 40), nn.Softmax(1)))(x)


@pytest.mark.parametrize("kind", [torch.float32, torch.float16, torch.bfloat16])
def test_a_saved_state_dict(tmp_path, kind):
    safetensors = pytest.importorskip("safetensors.torch")
    model = pruned(nn.Linear(24, 50), nn.ReLU(), nn.Linear(50, 4))
    tensors = {name: value.to(kind) for name, value in model.state_dict().items()}
    safetensors.save_file(tensors, tmp_path / "m.safetensors")
    model.load_state_dict(tensors)
    x = torch.randn(5, 24)
    expect_as_torch(Network.load(tmp_path / "m.safetensors", activation="relu")(x), model, x)


@pytest.mark.filterwarnings("ignore")
def test_an_export_to_onnx(tmp_path):
    model, x = classifier(), torch.randn(5, 4, 6)
    torch.onnx.export(model, (x,), str(tmp_path / "m.onnx"))
    expect_as_torch(Network.load(tmp_path / "m.onnx")(x), model, x)


@needs_gpu
def test_cuda_tensors():
    model, x = classifier(), torch.randn(70, 24, device="cuda")
    network = Network.from_torch(model)
    for rows in [x, x[:1], x[:0], x[::3], x.reshape(70, 4, 6)]:
        found = network(rows)
        assert found.is_cuda
        expect_as_torch(found, model, rows)
    with pytest.raises(TypeError, match="float32"):
        network(x.half())
    with pytest.raises(InputError, match="contiguous"):
        network(x, out=torch.empty(4, 70, device="cuda").T)
    with pytest.raises(InputError, match='device="cuda"'):
        Engine(network, device="cpu")(x)


@needs_gpu
def test_work_goes_on_the_current_stream_and_is_not_waited_for():
    model, x = classifier(), torch.randn(70, 24, device="cuda")
    engine = Engine(Network.from_torch(model), device="cuda")
    late, first, second = torch.zeros_like(x), engine(x), engine(x)
    torch.cuda.synchronize()
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(1_000_000_000)
        late.copy_(x)
        engine(late, out=first.zero_())
        assert not stream.query()
    engine(2 * x, out=second)  # Another stream, and the same workspace.
    torch.cuda.synchronize()
    expect_as_torch(first, model, x)
    expect_as_torch(second, model, 2 * x)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="PyTorch has no second GPU")
def test_a_tensor_on_a_gpu_that_is_not_current():
    model = classifier()
    network = Network.from_torch(model)
    for gpu in [1, 0]:
        x = torch.randn(70, 24, device=f"cuda:{gpu}")
        assert network(x).device == x.device
        expect_as_torch(network(x), model, x)


@needs_gpu
def test_cupy_arrays():
    cupy = pytest.importorskip("cupy")
    network = Network([Layer(np.array([[1, 2], [3, 4]]))])
    with cupy.cuda.Stream(non_blocking=True):
        assert network(cupy.asarray([[1, 2]] * 3, "f4")).get().tolist() == [[7, 10]] * 3


@pytest.mark.parametrize("imported", ["before", "after"])
def test_a_child_forked_after_pytorch_used_its_threads(imported):
    program = f"""
import os, signal, torch
{"import sparseline" if imported == "before" else ""}
torch.set_num_threads(2)
torch.ones(1 << 22).exp().sum()
if os.fork() == 0:
    signal.alarm(60)
    import numpy, sparseline
    network = sparseline.Network([sparseline.Layer(numpy.eye(300))] * 2)
    os._exit(int(network(numpy.ones((5000, 300))).sum() != 1500000))
assert os.wait()[1] == 0
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_sparse_weights_stay_sparse():
    n = 1_000_000
    identity = torch.sparse_csr_tensor(torch.arange(n + 1), torch.arange(n), torch.ones(n), (n, n))
    assert Network([Layer(identity)]).edges == n


@pytest.mark.parametrize("convert", [torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr])
def test_a_linear_with_a_sparse_weight(convert):
    layer, x = nn.Linear(8, 4, bias=False), torch.randn(5, 8)
    weight = layer.weight.detach().relu()
    layer.weight = nn.Parameter(convert(weight), requires_grad=False)
    torch.testing.assert_close(Network.from_torch(layer)(x), x @ weight.T)


def test_wrappers_are_looked_through_but_a_replaced_forward_is_refused():
    model, x = pruned(nn.Linear(8, 4)), torch.randn(5, 8)
    wrapped = nn.DataParallel(model)
    expect_as_torch(Network.from_torch(wrapped)(x), model.cpu(), x)
    model[0].forward = lambda x: x
    with pytest.raises(InputError, match=r"forward\(\) replaced"):
        Network.from_torch(model)

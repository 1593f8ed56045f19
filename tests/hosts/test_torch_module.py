"""SparseLinear behaves as a module should."""

import copy
import gc
import io
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from pruning import TYPES, expect_close, expect_same_state, mlp, prune, rows, sparse_names
from torch import nn
from torch.autograd import forward_ad

import sparseline.torch as slt
from sparseline import InputError


def pair(dtype=torch.float32, device="cpu", **options):
    return mlp(dtype, device), slt.accelerate(mlp(dtype, device), **options)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("grad", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_takes_any_leading_dimensions_and_strides(where, dtype, grad):
    dense, sparse = pair(dtype, where)
    wide = rows(6, 50, dtype=dtype, device=where, width=141)
    x = wide[..., :70].contiguous()
    views = [wide[..., 1::2], wide[0, 0, 1:71], x.transpose(0, 1), x[:1, :1].expand(3, 4, 70)]
    with grad():
        for given in [x, x[0], x[0, :1], x[:0], x[:, :0], *views]:
            expect_close(sparse(given), dense(given))


def test_is_made_from_a_weight(where):
    dense = mlp()[0]
    layer = slt.SparseLinear(dense.weight, dense.bias, device=where, rows=4)
    expect_close(layer(rows(4, device=where)).cpu(), dense(rows(4)))
    assert repr(layer) == "SparseLinear(in_features=70, out_features=130, bias=True, zeros=70.0%)"
    assert layer.nbytes > 0


def test_says_what_does_not_fit():
    layer = slt.accelerate(mlp())[0]
    for cause, call in {
        r"shape \(2, 69\), but the layer takes 70": lambda: layer(rows(2, width=69)),
        r"shape \(\)": lambda: layer(torch.tensor(1.0)),
        "input is torch.float64": lambda: layer(rows(2).double()),
        "on meta": lambda: layer(rows(2).to("meta")),
        "must be a matrix": lambda: slt.SparseLinear(torch.ones(3)),
        "not torch.float64": lambda: slt.SparseLinear(torch.ones(3, 3).double()),
        "the bias has": lambda: slt.SparseLinear(torch.ones(3, 3), torch.ones(2)),
        "NaN": lambda: slt.SparseLinear(torch.full((3, 3), torch.nan)),
    }.items():
        with pytest.raises(InputError, match=cause):
            call()


@pytest.mark.parametrize("given", [torch.float32, torch.bfloat16], ids=str)
def test_follows_autocast(where, given):
    dense, sparse = pair(device=where)
    x = rows(5, dtype=given, device=where)
    with torch.autocast(where.type, torch.bfloat16):
        expect_close(sparse(x), dense(x))


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_gives_the_gradients_of_the_input_and_the_bias(where, dtype):
    found = []
    for model in pair(dtype, where):
        x = rows(2, 3, dtype=dtype, device=where).requires_grad_()
        model(x).square().sum().backward()
        found.append((x.grad, model[0].bias.grad))
    for sparse, dense in zip(*reversed(found), strict=True):
        expect_close(sparse, dense)


def test_gives_every_other_kind_of_derivative():
    def second(model, x):
        x.requires_grad_()
        [first] = torch.autograd.grad(model(x).square().sum(), x, create_graph=True)
        return torch.autograd.grad(first.square().sum(), x)[0]

    def forward_mode(model, x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(model(forward_ad.make_dual(x, x.cos()))).tangent

    def jacobians(model, x):
        return torch.func.vmap(torch.func.jacrev(model))(x)

    dense, sparse = pair()
    for derivative in (second, forward_mode, jacobians):
        expect_close(derivative(sparse, rows(2)), derivative(dense, rows(2)), 1e-4)


def test_a_backward_pass_raises_if_the_weight_has_changed():
    sparse = slt.accelerate(mlp())
    loss = sparse(rows(2).requires_grad_()).sum()
    sparse.load_state_dict(mlp(seed=1).state_dict())
    with pytest.raises(RuntimeError, match=r"changed or deleted|modified by an inplace"):
        loss.backward()


@pytest.mark.parametrize("count", [1, 5, 37, 300])
@pytest.mark.parametrize("step", [1, 2], ids=["contiguous", "strided"])
def test_the_bias_gives_the_same_bits_with_and_without_gradients(count, step):
    layer = slt.accelerate(prune(nn.Linear(70, 1001)))
    layer.bias = nn.Parameter(torch.randn(step * 1001)[::step])
    x = torch.randn(count, 70)
    tracked = layer(x)
    assert tracked.requires_grad
    with torch.no_grad():
        assert torch.equal(layer(x), tracked)
        bias, layer.bias = layer.bias, None
        assert torch.equal(layer(x) + bias, tracked)


def test_a_change_of_the_bias_counts():
    dense, sparse = pair()
    for model in (dense, sparse):
        model[0].bias.data.add_(1)
    expect_close(sparse(rows(2)), dense(rows(2)))


@pytest.mark.parametrize("grad", [torch.enable_grad, torch.inference_mode])
def test_the_weight_can_be_read_and_not_changed(where, grad):
    dense, sparse = (model[0] for model in pair(device=where))
    with grad():
        weight = sparse.weight
        assert (weight.shape, weight.dtype, weight.device) == ((130, 70), torch.float32, where)
        assert torch.equal(weight, dense.weight)
        assert torch.equal(torch.cat([weight.T[3:], weight.T[:3]]), dense.weight.T.roll(-3, 0))
        assert weight.cpu().numpy().tolist() == dense.weight.tolist()
        assert torch.equal(pickle.loads(pickle.dumps(weight)), dense.weight)
        for change in [
            weight.zero_,
            weight.data_ptr,
            lambda: weight.data.mul_(2),
            lambda: weight.view(-1)[3:].zero_(),
            lambda: weight.__setitem__(0, 1),
            lambda: setattr(weight, "data", weight * 2),
            lambda: torch.add(dense.weight.data, 1, out=weight),
            lambda: nn.init.normal_(weight),
            weight.requires_grad_,
        ]:
            with pytest.raises(RuntimeError, match="read-only"):
                change()
    with pytest.raises((KeyError, AttributeError)):
        sparse.weight = dense.weight


def test_converts_its_type_and_device(where):
    dense, sparse = pair()
    for convert in (lambda m: m.to(where), nn.Module.half, nn.Module.bfloat16, nn.Module.cpu):
        convert(dense), convert(sparse)
        x = rows(3).to(dense[0].weight)
        expect_close(sparse(x), dense(x))
        expect_same_state(sparse.state_dict(), dense.state_dict())
    assert sparse_names(sparse) == ["0", "3"]


def test_is_dense_again_in_a_type_that_it_lacks():
    dense, sparse = pair()
    with pytest.warns(RuntimeWarning, match="cannot be torch.float64"):
        sparse.double()
    assert torch.equal(sparse(rows(3).double()), dense.double()(rows(3).double()))


def test_its_state_dict_is_the_dense_one(where):
    dense, sparse = pair(torch.bfloat16, where)
    expect_same_state(sparse.state_dict(), dense.state_dict())
    other, x = mlp(torch.bfloat16, where, seed=1), rows(3, dtype=torch.bfloat16, device=where)
    sparse.load_state_dict(other.state_dict())
    expect_close(sparse(x), other(x))
    assert sparse.load_state_dict({}, strict=False).missing_keys == list(dense.state_dict())
    for cause, weight in {"size mismatch": torch.ones(3), "NaN": dense[0].weight / 0}.items():
        with pytest.raises(RuntimeError, match=cause):
            sparse.load_state_dict({"0.weight": weight}, strict=False)
    expect_close(sparse(x), other(x))


@pytest.mark.parametrize("options", [{}, {"keep_dense": True}, {"quantize": "int8", "rows": 3}])
def test_is_copied_and_pickled(options):
    sparse = slt.accelerate(mlp(), **options)
    expected, text, file = sparse(rows(3)), slt.summary(sparse), io.BytesIO()
    torch.save(sparse, file)
    file.seek(0)
    copies = [copy.deepcopy(sparse), pickle.loads(pickle.dumps(sparse))]
    copies.append(torch.load(file, weights_only=False))
    sparse.load_state_dict(mlp(seed=1).state_dict())
    del sparse
    gc.collect()
    for model in copies:
        assert torch.equal(model(rows(3).requires_grad_()), expected)
        assert slt.summary(model) == text


def test_a_pickle_follows_map_location(cuda):
    file = io.BytesIO()
    torch.save(slt.accelerate(mlp(device=cuda)), file)
    for device in (None, "cpu"):
        model = torch.load(io.BytesIO(file.getvalue()), device, weights_only=False)
        expect_close(model(rows(3, device=device or cuda)).cpu(), mlp()(rows(3)))


def test_threads_share_it(where):
    dense, sparse = pair(device=where)
    inputs = [rows(count, device=where) for count in [500, 1, 33] * 4]
    with ThreadPoolExecutor(4) as pool:
        for x, found in zip(inputs, pool.map(torch.no_grad()(sparse), inputs), strict=True):
            expect_close(found, dense(x))


def test_uses_as_many_threads_as_pytorch_and_runs_after_a_fork(tmp_path):
    code = """
import os, signal, torch, sparseline.torch as slt
count = lambda: len(os.listdir("/proc/self/task"))
torch.set_num_threads(1)
weight, x = torch.randn(1024, 1024) * (torch.rand(1024, 1024) < 0.1), torch.randn(512, 1024)
expected = x @ weight.T
layer = slt.SparseLinear(weight)
before = count()
layer(x)
assert count() == before
torch.set_num_threads(3)
before = count()
layer(x)
assert count() == before + 2, (before, count())

(x @ weight.T).exp()
if (child := os.fork()) == 0:
    signal.alarm(60)
    found = layer(x)
    torch.set_num_threads(1)  # As DataLoader does, or PyTorch's own operations hang.
    slt.save(layer, "forked.safetensors")
    loaded = slt.load(torch.nn.Linear(1024, 1024, bias=False), "forked.safetensors")
    os._exit(not all(torch.allclose(y, expected, atol=1e-3) for y in (found, loaded(x))))
assert os.waitpid(child, 0)[1] == 0
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_compiles_whole_with_dynamic_shapes(where):
    dense, sparse = pair(device=where)
    # For a bias on the CPU, Inductor would spend many seconds in the C++ compiler.
    place = 3 if where.type == "cpu" else 0
    compiled = torch.compile(sparse[place], fullgraph=True, dynamic=True)
    for shape, stance in (((2, 3), "default"), ((4, 9), "fail_on_recompile")):
        x = rows(*shape, device=where, width=dense[place].in_features)
        with torch.no_grad(), torch.compiler.set_stance(stance):
            expect_close(compiled(x), dense[place](x))


def test_one_compiled_graph_serves_all_layers_of_a_shape():
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    for seed in range(3):
        compiled = torch.compile(slt.accelerate(mlp(seed=seed)), fullgraph=True, backend=backend)
        expect_close(compiled(rows(3)), mlp(seed=seed)(rows(3)))
    [graph] = graphs
    # Or a CUDA graph would run on copies of them.
    handles = [node for node in graph.graph.find_nodes(op="placeholder") if "handle" in node.name]
    assert ["_dynamo_static_input_type" in n.meta["tensor_dict"] for n in handles] == [True, True]


def test_compiles_a_backward_pass_and_autocast(where):
    gradients = []
    for model in pair(device=where):
        x = rows(3, device=where).requires_grad_()
        with torch.autocast(where.type, torch.bfloat16):
            y = torch.compile(model, fullgraph=True, backend="aot_eager")(x)
        assert y.dtype == torch.bfloat16
        gradients += torch.autograd.grad(y.float().square().sum(), x)
    expect_close(*gradients, 3e-2)


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_holds_its_weights(where, strict):
    dense, sparse = pair(device=where)
    shapes = ({0: torch.export.Dim("rows")},)
    program = torch.export.export(
        sparse, (rows(3, device=where),), dynamic_shapes=shapes, strict=strict
    )
    assert str(program.graph).count("sparseline.linear") == 2
    torch.export.save(program, file := io.BytesIO())
    del sparse, program
    gc.collect()
    loaded = torch.export.load(io.BytesIO(file.getvalue())).module()
    expect_close(loaded(rows(7, device=where)), dense(rows(7, device=where)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_older_tracers_record_the_product():
    dense, sparse = pair()
    with torch.no_grad():
        for traced in (torch.jit._trace.trace(sparse, rows(3)), torch.fx.symbolic_trace(sparse)):
            expect_close(traced(rows(5)), dense(rows(5)))


def test_its_operator_passes_pytorchs_checks(where):
    layer = slt.accelerate(mlp(device=where))[0]
    arguments = (rows(2, 3, device=where).requires_grad_(), layer._packed.serialize(), 130)
    results = torch.library.opcheck(torch.ops.sparseline.linear.default, arguments)
    assert set(results.values()) == {"SUCCESS"}


def test_keeps_the_dense_weight_for_calls_that_it_wins(where):
    torch.manual_seed(0)
    dense = prune(nn.Linear(512, 512, bias=False), zeros=0.4).to(where, torch.bfloat16)
    lean, kept = (slt.accelerate(copy.deepcopy(dense), keep_dense=keep) for keep in (False, True))
    assert kept.nbytes == lean.nbytes + dense.weight.nbytes
    for count in (1, 2048):
        x = rows(count, dtype=torch.bfloat16, device=where, width=512)
        is_slower = kept._packed.layer.speedup(count) < 1
        assert torch.equal(kept(x), (dense if is_slower else lean)(x))


def test_runs_on_the_current_stream(cuda):
    dense, sparse = pair(torch.bfloat16, cuda)
    source = rows(8, dtype=torch.bfloat16, device=cuda)
    expected, x = dense(source), torch.zeros_like(source)
    sparse(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        found = sparse(x.copy_(source))
    torch.cuda.synchronize()
    expect_close(found, expected)


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("count", [1, 600])
@torch.no_grad()
def test_a_cuda_graph_replays_it(cuda, dtype, count):
    dense, sparse = pair(dtype, cuda)
    x = torch.zeros(count, 70, dtype=dtype, device=cuda)
    sparse(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = sparse(x)
    x.copy_(rows(count))
    graph.replay()
    expect_close(y, dense(x))


@torch.no_grad()
def test_compiled_cuda_graphs_follow_new_weights(cuda):
    sparse, x = slt.accelerate(mlp(torch.float16, cuda)), rows(2, dtype=torch.float16, device=cuda)
    compiled = torch.compile(sparse, fullgraph=True, mode="reduce-overhead")
    for seed in range(4):
        dense = mlp(torch.float16, cuda, seed)
        sparse.load_state_dict(dense.state_dict())
        for _ in range(3):
            expect_close(compiled(x), dense(x))
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]

"""What accelerate replaces, what it leaves alone, and how restore undoes it."""

import copy
import gc
import pickle
import weakref

import accelerate
import peft
import pytest
import torch
import torch.nn.utils.prune as torch_prune
from pruning import (
    TYPES,
    expect_close,
    expect_same_state,
    mask_for,
    mlp,
    note_on,
    prune,
    rows,
    sparse_names,
)
from torch import nn
from torch.nn.utils import parametrize
from transformers.pytorch_utils import Conv1D

import sparseline.torch as slt
from sparseline import DeviceError, InputError
from sparseline.torch import _packed


class Masked(nn.Module):
    def __init__(self, mask):
        super().__init__()
        self.register_buffer("mask", mask)

    def forward(self, weight):
        return weight * self.mask


def with_masks(layer):
    torch_prune.l1_unstructured(layer, "weight", 0.7)
    torch_prune.l1_unstructured(layer, "bias", 0.5)
    layer.weight_orig.data *= 2  # As an optimizer's step, which the plain attribute has not seen.


def with_parametrization(layer):
    parametrize.register_parametrization(layer, "weight", Masked(mask_for(layer.weight)))
    parametrize.register_parametrization(layer, "bias", nn.Tanh())


def as_buffer(layer):
    layer.register_buffer("weight", prune(layer)._parameters.pop("weight").data)


def as_sparse(layout):
    def convert(layer):
        layer.weight = nn.Parameter(prune(layer).weight.data.to_sparse(layout=layout), False)

    return convert


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(
    "tool",
    [
        *(prune, with_masks, with_parametrization, as_buffer),
        *map(as_sparse, (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc)),
    ],
)
def test_understands_what_pruning_tools_leave(where, tool):
    layer, x = nn.Linear(70, 40, device=where), rows(5, device=where)
    tool(layer)
    twin = nn.Linear(70, 40, device=where)
    twin.__dict__, twin.__class__ = dict(vars(layer)), type(layer)
    assert slt.accelerate(layer) is layer
    assert type(layer) is slt.SparseLinear
    for hook in twin._forward_pre_hooks.values():
        hook(twin, None)
    expected = nn.functional.linear(x, twin.weight.to_dense(), twin.bias)
    expect_close(layer(x), expected)
    assert list(layer.state_dict()) == ["weight", "bias"]
    assert type(slt.restore(layer)) is nn.Linear
    expect_close(layer(x), expected)


def test_takes_semi_structured_tensors(cuda):
    dense = prune(nn.Linear(128, 128), "2:4").to(cuda, torch.float16)
    layer, x = copy.deepcopy(dense), rows(4, dtype=torch.float16, device=cuda, width=128)
    layer.weight = nn.Parameter(torch.sparse.to_sparse_semi_structured(layer.weight.data))
    assert sparse_names(slt.accelerate(layer)) == [""]
    expect_close(layer(x), dense(x))


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_restores_each_bit_but_the_sign_of_a_zero(where, dtype):
    model = prune(nn.Sequential(nn.Linear(70, 130), Conv1D(33, 130))).to(where, dtype)
    info = torch.finfo(dtype)
    model[0].weight.data[0, :3] = torch.tensor([info.max, -info.tiny / 4, -0.0], dtype=dtype)
    model[1].weight.requires_grad = False
    before, text = copy.deepcopy(model), repr(model)
    assert sparse_names(slt.accelerate(model)) == ["0", "1"]
    assert model[1].weight.shape == (130, 33)
    assert repr(slt.restore(model)) == text
    for found, original in zip(model.parameters(), before.parameters(), strict=True):
        assert found.requires_grad == original.requires_grad
        expected = original.data.masked_fill(original == 0, 0)
        assert torch.equal(found.data.view(torch.uint8), expected.view(torch.uint8))


@pytest.mark.parametrize("tool", [prune, with_masks, with_parametrization])
def test_frees_each_dense_weight_before_it_packs_the_next(tool, monkeypatch):
    model = nn.Sequential(*(nn.Linear(64, 64) for _ in range(3)))
    for layer in model:
        tool(layer)
    storages = [weakref.ref(p.untyped_storage()) for p in model.parameters() if p.ndim == 2]
    alive, pack = [], _packed._pack

    def counting(*arguments):
        alive.append(sum(storage() is not None for storage in storages))
        return pack(*arguments)

    monkeypatch.setattr(_packed, "_pack", counting)
    gc.disable()
    try:
        slt.accelerate(model)
    finally:
        gc.enable()
    assert alive == [3, 2, 1]
    assert not any(storage() for storage in storages)


def test_takes_layers_from_40_percent_zeros():
    shares = [0.39, 0.4, 1]
    model = slt.accelerate(nn.Sequential(*(prune(nn.Linear(33, 33), zeros=z) for z in shares)))
    assert sparse_names(model) == ["1"]
    assert "39.0%" in note_on(model, "0")
    assert "under 40% zeros" in note_on(model, "0")
    assert "all zeros" in note_on(model, "2")
    assert "1 of 3 layers are packed" in slt.summary(model)
    assert "not accelerated yet" in note_on(slt.restore(model), "1")


def test_warns_if_it_replaces_nothing():
    with pytest.warns(RuntimeWarning, match="for 1 of 1, it has under 40% zeros"):
        slt.accelerate(nn.Linear(4, 4))
    with pytest.warns(RuntimeWarning, match="has no nn.Linear"):
        slt.accelerate(nn.ReLU())


def test_refuses_wrong_options_before_any_work():
    model = mlp()
    for cause, options in {
        "quantize must be": {"quantize": "int4"},
        "rows must be": {"rows": 0},
        "not 1.5": {"rows": 1.5},
        "the device must be": {"device": "tpu"},
        "not 'meta'": {"device": "meta"},
    }.items():
        with pytest.raises(InputError, match=cause):
            slt.accelerate(model, **options)
    with pytest.raises(DeviceError, match="no device cuda:99"):
        slt.accelerate(model, "cuda:99")
    with pytest.raises(InputError, match="on the meta device"):
        slt.accelerate(mlp(device="meta"), "cpu")
    with pytest.raises(TypeError, match="not OrderedDict"):
        slt.accelerate(model.state_dict())
    assert sparse_names(model) == []


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_quantizes_to_int8_also_on_a_second_call(dtype):
    x, exact = rows(9, dtype=dtype), slt.accelerate(mlp(dtype))
    direct = slt.accelerate(mlp(dtype), quantize="int8")
    expect_close(direct(x), exact(x), 4e-2)
    assert not torch.equal(direct(x), exact(x))
    assert torch.equal(slt.accelerate(exact, quantize="int8")(x), direct(x))
    assert "int8" in note_on(slt.accelerate(direct, rows=1), "0")
    expect_close(slt.restore(direct)[0].weight, mlp(dtype)[0].weight, 1e-2)


def test_int8_is_for_the_cpu(cuda):
    with pytest.raises(InputError, match="for the CPU"):
        slt.accelerate(mlp(), cuda, quantize="int8")
    model = slt.accelerate(mlp(), quantize="int8")
    with pytest.raises(InputError, match="for the CPU"):
        model.to(cuda)


def test_flags_a_layer_that_should_be_slower(monkeypatch):
    model = slt.accelerate(prune(nn.Sequential(nn.Linear(512, 512)), zeros=0.9))
    monkeypatch.setattr(_packed._core.Linear, "speedup", lambda _, rows: 0.9 if rows > 1 else 2)
    assert note_on(model, "0").endswith("smaller, but expected to be slower at 128 rows")
    assert "slower" not in note_on(slt.accelerate(model, rows=1), "0")


def test_tied_layers_stay_tied():
    model = prune(nn.Sequential(nn.Linear(70, 70), nn.Linear(70, 70), nn.Tanh()))
    model[1].weight = model[0].weight
    model.append(model[0])
    expected = model(rows(3))
    expect_close(slt.accelerate(model)(rows(3)), expected)
    assert "tied to 0" in note_on(model, "1")
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model.half()):
        twin[0].load_state_dict({"weight": torch.eye(70)}, strict=False)
        assert torch.equal(twin[1].weight.float(), torch.eye(70))
        assert slt.restore(twin)[0].weight is twin[1].weight


def test_leaves_a_weight_that_another_module_needs():
    model = nn.ModuleDict({name: nn.Linear(32, 32) for name in ("head", "a", "b", "c", "d")})
    model["embedding"] = nn.Embedding(32, 32)
    model.head.weight = model.embedding.weight
    model.b.weight = nn.Parameter(model.a.weight.data.T)
    model.c.weight.data, model.d.weight.data = torch.randn(2, 32, 32)  # Neighbours, and not tied.
    assert sparse_names(slt.accelerate(prune(model))) == ["c", "d"]
    assert "tied to embedding.weight" in note_on(model, "head")
    assert "tied to b.weight" in note_on(model, "a")


class Doubling(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


class Renamed(nn.Linear):
    pass


class WithMethod(nn.Linear):
    def merge(self):
        self.weight.data *= 2


class Reader(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.multiply(x)

    def multiply(self, x):
        return x @ self.layer.weight.T


class LoopingReader(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layers = nn.ModuleList([layer])

    def forward(self, x):
        for layer in self.layers:
            layer.weight.data.clamp_(-1, 1)
            x = layer(x)
        return x


class HiddenReader(Reader):
    def forward(self, x):
        return nn.functional.linear(x, getattr(self.layer, "we" + "ight"))


class TypeReader(Reader):
    def forward(self, x):
        assert isinstance(self.layer.weight, torch.Tensor)
        return self.layer(x.to(self.layer.weight.dtype))


def changed(change):
    layer = prune(nn.Linear(70, 70))
    change(layer)
    return layer


def with_own_forward(layer):
    layer.forward = lambda x: -nn.Linear.forward(layer, x)


AWKWARD = {
    "has its own forward": lambda: Doubling(70, 70),
    "has its own merge": lambda: WithMethod(70, 70),
    "forward was replaced": lambda: changed(with_own_forward),
    "has a hook, <lambda>": lambda: changed(lambda m: m.register_forward_hook(lambda *a: -a[2])),
    "has a hook, WeightNorm": lambda: changed(nn.utils.weight_norm),
    "Reader reads its weight": lambda: Reader(nn.Linear(70, 70)),
    "LoopingReader reads its weight": lambda: LoopingReader(nn.Linear(70, 70)),
    "an infinite weight": lambda: changed(lambda m: m.weight.data[0, 0].fill_(torch.inf)),
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("reason", AWKWARD)
def test_leaves_alone_what_it_could_break(reason):
    model = prune(nn.Sequential(AWKWARD[reason](), Renamed(70, 70)))
    expected = model[0](rows(3))
    assert sparse_names(slt.accelerate(model)) == ["1"]
    assert torch.equal(model[0](rows(3)), expected)
    assert reason in slt.summary(model)
    assert type(slt.restore(model)[1]) is Renamed


@pytest.mark.filterwarnings("ignore:Initializing zero-element")
def test_lists_what_it_cannot_pack():
    model = nn.ModuleDict({"good": nn.Linear(8, 8), "wide": nn.Linear(8, 8).double()})
    prune(model).update({"lazy": nn.LazyLinear(3), "empty": nn.Linear(0, 3)})
    model.update({"meta": nn.Linear(8, 8, device="meta"), "conv": nn.Conv2d(4, 4, 3)})
    model["huge"] = nn.Linear(1, 1, bias=False)
    model.huge.weight = nn.Parameter(torch.zeros(()).expand(10**6, 10**6))
    torch_prune.l1_unstructured(model.conv, "weight", 0.5)
    assert sparse_names(slt.accelerate(model)) == ["good"]
    for name, reason in {
        "wide": "torch.float64",
        "lazy": "LazyLinear",
        "empty": "empty",
        "meta": "device meta",
        "huge": "over 2,147,483,647 weights",
        "conv.weight_orig": "Conv2d is not an nn.Linear",
    }.items():
        assert reason in note_on(model, name).partition("left alone")[2]


@pytest.mark.parametrize("parent", [HiddenReader, TypeReader])
def test_a_parent_can_read_a_packed_weight(parent):
    model = prune(parent(nn.Linear(70, 33)))
    expected = model(rows(3))
    assert sparse_names(slt.accelerate(model)) == ["layer"]
    expect_close(model(rows(3)), expected)
    expect_close(torch.compile(model, fullgraph=True, backend="aot_eager")(rows(3)), expected)


def test_reading_a_parametrization_does_not_change_it():
    model = nn.Sequential(nn.utils.parametrizations.spectral_norm(nn.Linear(70, 70)), mlp())
    before = copy.deepcopy(model[0].state_dict())
    slt.summary(slt.accelerate(model))
    expect_same_state(model[0].state_dict(), before)
    assert all(module.training for module in model.modules())


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested")
@pytest.mark.parametrize("padded", [False, True])
@torch.no_grad()
def test_pytorchs_own_transformer_runs_its_packed_layers(where, padded, monkeypatch):
    layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
    model = nn.TransformerEncoder(layer, 2).to(where).eval()
    prune(model.layers[1] if padded else model)
    x = rows(2, 5, device=where, width=32)
    padding = torch.arange(5, device=where) > torch.tensor([[4], [2]], device=where)
    mask = {"src_key_padding_mask": padding if padded else None}
    expected = model(x, **mask)
    assert sparse_names(slt.accelerate(model))[-2:] == ["layers.1.linear1", "layers.1.linear2"]
    assert "MultiheadAttention reads" in note_on(model, "layers.1.self_attn.out_proj")
    if not padded:
        monkeypatch.delattr(_packed.PackedWeight, "matrix")
    expect_close(model(x, **mask)[~padding], expected[~padding], 1e-3)
    monkeypatch.undo()
    assert torch.equal(slt.restore(model)(x, **mask), expected)


@pytest.mark.parametrize("dora", [False, True])
def test_lora_trains_over_a_packed_layer(dora):
    config = peft.LoraConfig(target_modules=["0"], r=4, use_dora=dora)
    dense = peft.get_peft_model(mlp(), config)
    sparse = slt.accelerate(copy.deepcopy(dense))
    assert ("base_model.model.0.base_layer" in sparse_names(sparse)) != dora
    assert "adapter" in note_on(sparse, "base_model.model.0.lora_B.default")
    for model in (dense, sparse):
        model(rows(3)).square().sum().backward()
        torch.optim.SGD(model.parameters(), 0.01).step()
    expected = dense(rows(3))
    expect_close(sparse(rows(3)), expected)
    if not dora:
        with pytest.raises(RuntimeError, match="restore first"):
            copy.deepcopy(sparse).merge_and_unload()
    expect_close(slt.restore(sparse).merge_and_unload()(rows(3)), expected)


def test_works_under_the_hooks_of_a_device_map(where, tmp_path):
    device_map = {"0": "cpu" if where.type == "cpu" else 0, "1": "cpu", "2": "cpu", "3": "disk"}
    model = accelerate.dispatch_model(mlp(), device_map, offload_dir=tmp_path)
    expected = model(rows(3))
    assert sparse_names(slt.accelerate(model)) == ["0"]
    expect_close(model(rows(3)), expected)
    assert "device_map offloads" in note_on(model, "3")
    with pytest.raises(InputError, match="leave out device="):
        slt.accelerate(model, where)
    accelerate.hooks.remove_hook_from_module(model[0])
    assert torch.equal(slt.restore(model)(rows(3, device=where)).cpu(), expected.cpu())
    assert sparse_names(slt.accelerate(model)) == ["0"]


@pytest.mark.parametrize("failure", [MemoryError, KeyboardInterrupt])
def test_a_failure_midway_leaves_a_model_that_works(where, failure, monkeypatch):
    model, pack = mlp(), _packed._pack
    with_masks(model[0])
    expected = model(rows(3))

    def failing(matrix, *arguments):
        if len(matrix.values) == 9:
            raise failure
        return pack(matrix, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(_packed, "_pack", failing)
        with pytest.raises(failure):
            slt.accelerate(model, where)
    expect_close(model(rows(3)), expected)
    assert sparse_names(slt.accelerate(model, where)) == ["0", "3"]
    expect_close(model(rows(3, device=where)).cpu(), expected)


def test_a_failure_in_moving_the_rest_leaves_a_model_that_works(cuda):
    model = mlp()
    slt.accelerate(model[0])
    model[3].register_buffer("too_large", torch.zeros(()).expand(2**40))
    with pytest.raises(torch.OutOfMemoryError):
        slt.accelerate(model, cuda)
    expect_close(model(rows(3)), mlp()(rows(3)))


def test_the_dense_weights_never_reach_the_card(cuda):
    model = prune(nn.Sequential(*(nn.Linear(1024, 1024) for _ in range(4)))).bfloat16()
    x = rows(2, dtype=torch.bfloat16, width=1024)
    expected = model(x)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    slt.accelerate(model, cuda)
    assert torch.cuda.max_memory_allocated() - before < 2**20
    expect_close(model(x.to(cuda)).cpu(), expected)

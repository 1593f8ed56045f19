"""sparseline.torch.save and load."""

import copy
import json
import os
import random
import runpy
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.utils.prune as torch_prune
from pruning import TYPES, expect_close, expect_same_state, mlp, prune, rows, sparse_names
from safetensors import safe_open
from safetensors.torch import load_file, save_file, save_model
from torch import nn
from transformers.pytorch_utils import Conv1D

import sparseline.torch as slt
from sparseline import InputError

KEPT = Path(__file__).resolve().parents[1] / "compatibility/pytorch"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def skeleton():
    return mlp().to("meta")


def expect_refusal(path, cause, model=None):
    model = skeleton() if model is None else model
    before = list(model.parameters())
    with pytest.raises(InputError, match=cause):
        slt.load(model, path)
    assert list(map(id, model.parameters())) == list(map(id, before))


def random_model(seed):
    """Of any shape, type and pattern, with the extremes of each."""
    choose = random.Random(seed)
    torch.manual_seed(seed)
    model, dtype = nn.ModuleList(), choose.choice(TYPES)
    for _ in range(3):
        outputs, inputs = (choose.choice([1, 7, 8, 64, 255, 256, 511]) for _ in range(2))
        layer = choose.choice([Conv1D(outputs, inputs), nn.Linear(inputs, outputs, seed % 2 == 0)])
        weight = layer.weight.data
        weight *= torch.rand_like(weight) < choose.choice([0.001, 0.02, 0.12, 0.5])
        weight[choose.randrange(len(weight))] = choose.choice([0, 0.5])
        weight.view(-1)[choose.choice([0, -1])] = torch.finfo(dtype).tiny / 2
        model.append(layer)
    model.append(copy.deepcopy(model[0]))
    model[3].weight = model[0].weight
    model.extend([model[1], nn.BatchNorm1d(3), mlp()])
    model.register_buffer("flags", torch.rand(choose.randrange(3), 2) < 0.5)
    model.register_buffer("derived", torch.randn(6, 2).T, persistent=False)
    model.register_buffer("view", model.derived[1])
    return model.to(dtype)


@pytest.mark.parametrize("seed", range(24))
def test_what_is_written_is_read_back_the_same(path, where, seed):
    quantize = "int8" if seed % 3 == 0 and where.type == "cpu" else None
    model = slt.accelerate(random_model(seed), where, [None, 1, 64][seed % 4 % 3], False, quantize)
    slt.save(model, path)
    loaded = slt.load(random_model(seed).float().to("meta"), path, where)
    path.write_bytes(b"")  # Nothing may still depend on it.
    expect_same_state(loaded.state_dict(), model.state_dict())
    assert torch.equal(loaded.derived, model.derived)
    assert slt.summary(loaded) == slt.summary(model)
    for name in sparse_names(model):
        layer = model.get_submodule(name)
        x = rows(3, dtype=layer.weight.dtype, device=where, width=layer.in_features)
        assert torch.equal(loaded.get_submodule(name)(x), layer(x))
    assert slt.restore(loaded)[0].weight is loaded[3].weight


def test_a_file_from_one_device_opens_on_the_other(path, cuda):
    for source, target in (("cpu", cuda), (cuda, "cpu")):
        slt.save(slt.accelerate(mlp(torch.bfloat16, source)), path)
        x = rows(3, dtype=torch.bfloat16, device=target)
        expect_close(slt.load(skeleton(), path, target)(x), mlp(torch.bfloat16, target)(x))


@pytest.mark.parametrize("zeros", [0.5, 0.9, 0.99])
@pytest.mark.parametrize("quantize", [None, "int8"])
def test_a_file_is_about_as_small_as_the_packed_weights(path, zeros, quantize):
    layer = slt.accelerate(prune(nn.Linear(1024, 512, bias=False), zeros=zeros), quantize=quantize)
    slt.save(layer, path)
    assert path.stat().st_size < 1.1 * layer.nbytes


def kept_skeleton():
    with torch.device("meta"):
        layers = nn.Linear(3, 2), Conv1D(2, 300), nn.Linear(3, 2, bias=False), nn.Linear(3, 2)
        model = nn.Sequential(*layers)
        model.register_buffer("derived", torch.empty(2), persistent=False)
    return model


def test_a_stored_file_opens():
    model = slt.load(kept_skeleton(), KEPT / "model-1.safetensors")
    assert sparse_names(model) == ["0", "1", "2", "3"]
    assert model[0](torch.tensor([1.0, 10, 100])).tolist() == [201.5, -29]
    assert model[1].weight.nonzero().tolist() == [[0, 0], [299, 1]]
    assert model[1].weight[299].tolist() == [0, -0.75]
    assert model[2].weight.tolist() == [[127, 0, -3], [0, 63.5, 0]]
    assert torch.equal(model[3].weight, model[0].weight)
    assert model.derived.tolist() == [5, 6]


def test_a_stored_pickle_opens():
    model = torch.load(KEPT / "model-1.pt", weights_only=False)
    stored = slt.load(kept_skeleton(), KEPT / "model-1.safetensors")
    assert slt.summary(model) == slt.summary(stored)
    assert model[0](torch.tensor([1.0, 10, 100])).tolist() == [201.5, -29]
    expect_same_state(slt.restore(model).state_dict(), stored.state_dict())


def test_the_released_names(path):
    runpy.run_path(KEPT / "api.py")["use"](path)


def test_fills_a_model_that_is_real_sparse_or_compiled(path):
    slt.save(torch.compile(slt.accelerate(mlp()), backend="eager"), path)
    for model in (mlp(seed=1), slt.accelerate(mlp(seed=1)), torch.compile(mlp(), backend="eager")):
        assert slt.load(model, str(path)) is model
        assert not model.training
        expect_close(model(rows(3)), mlp()(rows(3)))


def test_a_layer_that_was_left_dense_stays_so(path):
    model = slt.accelerate(mlp())
    torch_prune.l1_unstructured(slt.restore(model[3]), "weight", 0.9)
    slt.save(model, path)
    masked = mlp()
    torch_prune.identity(masked[3], "weight")
    for empty in (skeleton(), masked):
        assert sparse_names(slt.load(empty, path)) == ["0"]
        assert torch.equal(empty(rows(3)), model(rows(3)))


def test_a_skeleton_that_needs_a_weight_dense_gets_it(path):
    slt.save(slt.accelerate(mlp()), path)
    model = skeleton()
    model[0].register_forward_hook(lambda *arguments: None)
    assert sparse_names(slt.load(model, path)) == ["3"]
    expect_same_state(model.state_dict(), mlp().state_dict())


def as_bitmask(state, suffix=".weight"):
    state = dict(state)
    for layer in ("0", "3"):
        weight = state.pop(f"{layer}.weight")
        kept, counts = weight != 0, weight.count_nonzero(1)
        bitmask = torch.from_numpy(np.packbits(kept.numpy(), axis=1, bitorder="little"))
        parts = {"shape": torch.tensor(weight.shape), "compressed": weight[kept]}
        parts |= {"bitmask": bitmask, "row_offsets": counts.cumsum(0) - counts}
        state |= {f"{layer}{suffix}.{name}": part for name, part in parts.items()}
    return state


def in_shards(state, folder, save=save_file, name="model.safetensors"):
    shard_of = {key: f"{place % 3}-{name}" for place, key in enumerate(state)}
    for shard in set(shard_of.values()):
        save({key: state[key] for key in state if shard_of[key] == shard}, folder / shard)
    (folder / f"{name}.index.json").write_text(json.dumps({"weight_map": shard_of}))


def with_masks(model):
    for layer in (model[0], model[3]):
        kept = layer.weight != 0
        layer.weight.data[~kept] = 7
        torch_prune.custom_from_mask(layer, "weight", kept)
    return model.state_dict()


CHECKPOINTS = {
    "dense": lambda model, path: save_file(model.state_dict(), path),
    "shards": lambda model, path: in_shards(model.state_dict(), path.parent),
    "bitmask": lambda model, path: save_file(as_bitmask(model.state_dict()), path),
    "bitmask shards": lambda model, path: in_shards(
        as_bitmask(model.state_dict(), ""), path.parent
    ),
    "masks": lambda model, path: save_file(with_masks(model), path),
    "compiled": lambda model, path: save_file(torch.compile(model).state_dict(), path),
    "pickle": lambda model, path: torch.save(model.state_dict(), path.parent / "pytorch_model.bin"),
    "pickled shards": lambda model, path: in_shards(
        model.state_dict(), path.parent, torch.save, "pytorch_model.bin"
    ),
}


@pytest.mark.parametrize("kind", CHECKPOINTS)
def test_reads_other_tools_checkpoints(path, where, kind):
    CHECKPOINTS[kind](mlp(torch.bfloat16), path)
    model = slt.load(skeleton(), path.parent, where, rows=1)
    assert sparse_names(model) == ["0", "3"]
    expect_same_state(model.state_dict(), mlp(torch.bfloat16).state_dict())
    x = rows(3, dtype=torch.bfloat16, device=where)
    expect_close(model(x), mlp(torch.bfloat16, where)(x))


def test_reads_the_bitmask_layout_for_two_of_four(path):
    parts = {"shape": torch.tensor([[2], [4]]), "compressed": torch.tensor([[1.0, 2], [3, 0]])}
    parts["bitmask"] = torch.tensor([[0b1001], [0b0110]], dtype=torch.uint8)
    save_file({f"0.{name}": part for name, part in parts.items()}, path)
    model = slt.load(nn.Sequential(nn.Linear(4, 2, bias=False)), path)
    assert model[0].weight.tolist() == [[1, 0, 0, 2], [0, 3, 0, 0]]


@pytest.mark.parametrize(
    "save", [save_model, lambda model, path: torch.save(model.state_dict(), path)]
)
def test_a_checkpoints_ties_hold(path, save):
    def tied():
        model = nn.Sequential(nn.Embedding(9, 70), nn.Linear(70, 9, bias=False), mlp())
        model[1].weight = model[0].weight
        return model

    save(model := prune(tied()), path := path.with_suffix(".weights"))
    loaded = slt.load(tied(), path)
    assert loaded[1].weight is loaded[0].weight
    expect_same_state(loaded.state_dict(), model.state_dict())


def test_warns_of_a_checkpoint_with_no_zeros_or_with_spare_tensors(path):
    save_file(nn.Linear(4, 4).state_dict(), path)
    with pytest.warns(RuntimeWarning, match="no layer was packed"):
        slt.load(nn.Linear(4, 4), path)
    save_file(mlp().state_dict() | {"head.weight": torch.ones(1)}, path)
    with pytest.warns(RuntimeWarning, match="no place for head.weight"):
        slt.load(skeleton(), path)


@pytest.mark.parametrize("save", [slt.save, save_model])
def test_refuses_a_file_for_another_model(path, save):
    save(slt.accelerate(mlp()) if save is slt.save else mlp(), path)
    wider, unbiased = skeleton(), skeleton()
    wider[3], unbiased[0] = nn.Linear(130, 10, bias=False), nn.Linear(70, 130, bias=False)
    expect_refusal(path, r"another model: its 3.weight has the shape \(9, 130\)", wider)
    expect_refusal(path, "another model: the model has no 0.bias", unbiased)
    expect_refusal(path, "another model: the model has no 3.weight", skeleton()[:3])
    expect_refusal(path, "another model: it lacks 4.bias", skeleton().append(nn.Linear(9, 9)))
    derived = skeleton()
    derived.register_buffer("table", torch.ones(3, device="meta"), persistent=False)
    expect_refusal(path, "lacks table.*init_empty_weights", derived)


def test_refuses_damaged_checkpoints(path):
    good = as_bitmask(mlp().state_dict())
    for cause, change in {
        "values for 2730 places": {"0.weight.compressed": good["0.weight.compressed"][1:]},
        "row_offsets and its bitmask": {"0.weight.row_offsets": good["0.weight.row_offsets"] + 1},
        "bitmask must be uint8": {"3.weight.bitmask": good["3.weight.bitmask"].int()},
        "has the shape": {"3.weight.shape": torch.tensor([2**40, 2**40])},
        "two numbers": {"3.weight.shape": torch.tensor([9])},
        "it is torch.int8": {"3.weight.compressed": good["3.weight.compressed"].to(torch.int8)},
        "it is torch.float8": {"0.bias": good["0.bias"].to(torch.float8_e4m3fn)},
        "has no 0.weight_scale": {"0.weight_scale": torch.ones(1)},
    }.items():
        save_file(good | change, path)
        expect_refusal(path, cause)
    index = path.with_suffix(".json")
    for cause, text in {
        "damaged": '{"weight_map": ',
        "of another kind": '{"model_type": "llama"}',
        "no such shard": '{"weight_map": {"0.bias": "absent"}}',
        "beside the index": json.dumps({"weight_map": {"0.bias": str(path)}}),
        "lacks 9.bias": json.dumps({"weight_map": {"9.bias": path.name}}),
    }.items():
        index.write_text(text)
        expect_refusal(index, cause)
    os.truncate(index, 10**8 + 1)
    expect_refusal(index, "up to 100,000,000 bytes")
    torch.save(mlp(), path.with_suffix(".pt"))
    expect_refusal(path.with_suffix(".pt"), "more than a state dict")
    path.write_text("version https://git-lfs.github.com/spec/v1\n")
    expect_refusal(path, "damaged, or of another kind")
    path.unlink()
    expect_refusal(path.parent, "the folder has none of")
    with pytest.raises(FileNotFoundError):
        slt.load(skeleton(), path)
    os.mkfifo(path)
    expect_refusal(path, "not a regular file")


def test_no_damage_to_a_file_goes_unnoticed(path):
    good = (KEPT / "model-1.safetensors").read_bytes()
    expected = slt.load(kept_skeleton(), KEPT / "model-1.safetensors").state_dict()
    choose, model = random.Random(0), kept_skeleton()
    damaged = [good[:size] for size in range(0, len(good), 37)] + [good + b"\0"]
    for place in range(len(good)):
        flipped = good[place] ^ (1 << choose.randrange(8))
        damaged.append(good[:place] + bytes([flipped]) + good[place + 1 :])
    refusals = 0
    for contents in damaged:
        path.write_bytes(contents)
        try:
            expect_same_state(slt.load(model, path).state_dict(), expected)
        except InputError as error:
            refusals += str(path) in str(error)
    assert refusals > 0.98 * len(damaged)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["bitmask shards", "masks", "pickle"])
def test_a_mutated_checkpoint_loads_or_is_refused(path, kind):
    """These have no checksums, so a changed weight cannot be noticed."""
    CHECKPOINTS[kind](mlp(torch.bfloat16), path)
    choose, refusals = random.Random(0), 0
    for _ in range(100):
        file = choose.choice(sorted(path.parent.iterdir()))
        good = file.read_bytes()
        place = choose.randrange(min(len(good), choose.choice([1000, 10**9])))
        piece = choose.choice([choose.randbytes(1), b"9", b"-", b"\xff" * 8, b""])
        file.write_bytes(good[:place] + piece + good[place + (len(piece) or len(good)) :])
        try:
            model = slt.load(skeleton(), path.parent)
            assert model(rows(2, dtype=torch.bfloat16)).shape == (2, 9)
        except InputError:
            refusals += 1
        file.write_bytes(good)
    assert 20 < refusals < 100


def rewritten(path, metadata=(), tensors=(), **facts):
    """The stored file with changes, and checksums that agree with them."""
    with safe_open(KEPT / "model-1.safetensors", "pt") as file:
        description = json.loads(file.metadata()["model"])
        stored = file.metadata()
    description["layers"]["1.weight"] |= facts
    for name, tensor in dict(tensors).items():
        kind = f"{str(tensor.dtype)[6:]} {list(tensor.shape)}".encode()
        description["checksums"][name] = f"{zlib.crc32(kind + tensor.numpy().tobytes()):08x}"
    text = json.dumps(description)
    stored |= {"model": text, "checksum": f"{zlib.crc32(text.encode()):08x}", **dict(metadata)}
    save_file(load_file(KEPT / "model-1.safetensors") | dict(tensors), path, stored)
    return path


def test_refuses_a_file_that_another_program_wrote_wrongly(path):
    gaps = torch.tensor([0, 255, 255, 255, 0], dtype=torch.uint8)
    for cause, change in {
        "has version 2": {"metadata": {"version": "2"}},
        "has the shape": {"outputs": 10**12},
        "damaged": {"type": "fp8"},
        "does not fit": {"type": "fp32"},
        "rows must be": {"rows": -1},
        "lead past its end": {"tensors": {"1.weight.gaps": gaps}},
        "2 values for 1 places": {"tensors": {"1.weight.gaps": gaps[:1]}},
        "needs 2 scales": {"tensors": {"2.weight.scales": torch.ones(3)}},
        "NaN": {"tensors": {"0.weight": torch.full((3,), torch.nan)}},
    }.items():
        expect_refusal(rewritten(path, **change), cause, kept_skeleton())


def test_a_failed_save_loses_nothing(path):
    path.write_text("old")
    path.chmod(0o640)
    stateful = type("Stateful", (nn.Module,), {"get_extra_state": lambda self: 1})()
    for cause, model in {"on the meta device": skeleton(), "state of its own": stateful}.items():
        with pytest.raises(InputError, match=cause):
            slt.save(model, path)
    with pytest.raises(InputError, match="not a regular file"):
        slt.save(mlp(), path.parent)
    with pytest.raises(FileNotFoundError, match="no folder"):
        slt.save(mlp(), path.parent / "absent/model.safetensors")
    assert (path.read_text(), os.listdir(path.parent)) == ("old", [path.name])
    (link := path.with_name("link")).symlink_to(path)
    slt.save(slt.accelerate(mlp()), link)
    assert sparse_names(slt.load(skeleton(), path)) == ["0", "3"]
    assert path.stat().st_mode & 0o777 == 0o640


def test_a_full_disk_or_a_kill_while_saving_loses_nothing(path):
    slt.save(slt.accelerate(mlp()), path)
    old = path.read_bytes()
    code = """
import os, resource, signal, sys, torch, sparseline.torch as slt
model = torch.nn.Linear(999, 999)
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, limits[1]))
try:
    slt.save(model, sys.argv[1])
except OSError as error:
    print(error, flush=True)
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
os.fsync = lambda file: (print("written", flush=True), signal.pause())
slt.save(model, sys.argv[1])
"""
    with subprocess.Popen([sys.executable, "-c", code, path], stdout=subprocess.PIPE) as saving:
        try:
            assert b"cannot be written" in saving.stdout.readline()
            assert saving.stdout.readline() == b"written\n"
            assert path.read_bytes() == old
            slt.save(slt.accelerate(mlp()), path)
            assert len(os.listdir(path.parent)) == 2  # A save that is running keeps its folder.
        finally:
            saving.kill()
    assert sparse_names(slt.load(skeleton(), path)) == ["0", "3"]
    slt.save(mlp(), path)
    assert os.listdir(path.parent) == [path.name]


def test_loading_never_holds_the_dense_weights(path):
    layer = prune(nn.Linear(1024, 1024, bias=False), zeros=0.98)
    save_file({f"{place}.weight": layer.weight.data.clone() for place in range(50)}, path)
    code = """
import re, sys, torch, sparseline.torch as slt
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
make = lambda: torch.nn.Sequential(*(torch.nn.Linear(1024, 1024, False, "meta") for _ in range(50)))
before = peak()
slt.save(slt.load(make(), sys.argv[1]), sys.argv[1])
slt.load(make(), sys.argv[1])
print(peak() - before)
"""
    dense_bytes = path.stat().st_size
    assert int(subprocess.check_output([sys.executable, "-c", code, path])) < dense_bytes / 2

"""Other tools' checkpoints: dense or in compressed-tensors' bitmask layouts, whole or in shards."""

import contextlib
import functools
import json
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from .._core import InputError
from ._encoding import from_bitmask
from ._entry import Entry, blaming

_USUAL_NAMES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_MOST_INDEX_BYTES = 100_000_000
_ZIP_START = b"PK\x03\x04"


def file_in(path: Path) -> Path:
    if not path.is_dir():
        if path.exists() and not path.is_file():
            raise InputError("it is not a regular file")
        return path
    for name in _USUAL_NAMES:
        if (path / name).is_file():
            return path / name
    raise InputError(f"the folder has none of {', '.join(_USUAL_NAMES)}")


def is_safetensors(path: Path) -> bool:
    return path.suffix != ".json" and not _starts_with(path, _ZIP_START)


def open_safetensors(path: Path, files: contextlib.ExitStack) -> Any:
    # A mapped file would kill the process if it were cut short, and count towards its memory.
    return files.enter_context(safe_open(path, "pt", backend="pread"))


def entries_of(path: Path, files: contextlib.ExitStack) -> dict[str, Entry]:
    """Under the names that a dense state dict would have."""
    entries = _in_shards(path, files) if path.suffix == ".json" else _in_file(path, files)
    for name in [name for name in entries if name.endswith(".bitmask")]:
        stem = name.removesuffix(".bitmask")
        if f"{stem}.compressed" in entries:
            with blaming(stem):
                weight = stem if stem.rpartition(".")[2] == "weight" else f"{stem}.weight"
                entries[weight] = _take_compressed(entries, stem)
    return entries


def _starts_with(path: Path, start: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(start)) == start


def _in_file(path: Path, files: contextlib.ExitStack) -> dict[str, Entry]:
    if not is_safetensors(path):
        return _in_pickle(path)
    file = open_safetensors(path, files)
    names = file.keys()
    entries = {
        name: Entry(
            tuple(file.get_slice(name).get_shape()), functools.partial(file.get_tensor, name)
        )
        for name in names
    }
    # safetensors.torch.save_model stores a tied tensor once, and its other names as metadata.
    metadata = file.metadata() or {}
    return {name: entries[first] for name, first in metadata.items() if first in entries} | entries


def _in_pickle(path: Path) -> dict[str, Entry]:
    try:
        state = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
        raise InputError("it is damaged, or holds more than a state dict") from error
    if not isinstance(state, Mapping) or not all(isinstance(v, Tensor) for v in state.values()):
        raise InputError("it holds more than a state dict, or something else")
    return {
        name: Entry(tuple(tensor.shape), functools.partial(_dense_copy, tensor))
        for name, tensor in state.items()
    }


def _dense_copy(tensor: Tensor) -> Tensor:
    return tensor.detach().clone().to_dense()


def _in_shards(index: Path, files: contextlib.ExitStack) -> dict[str, Entry]:
    if index.stat().st_size > _MOST_INDEX_BYTES:
        raise InputError(f"an index may have up to {_MOST_INDEX_BYTES:,} bytes")
    shard_of = dict(json.loads(index.read_bytes())["weight_map"])
    shards = {}
    for shard in sorted(set(shard_of.values())):
        with blaming(shard):
            if Path(shard).name != shard or not (index.parent / shard).is_file():
                raise InputError("there is no such shard beside the index")
            shards[shard] = _in_file(index.parent / shard, files)
    for name, shard in shard_of.items():
        if name not in shards[shard]:
            raise InputError(f"{shard} lacks {name}")
    return {name: shards[shard][name] for name, shard in shard_of.items()}


def _take_compressed(entries: dict[str, Entry], stem: str) -> Entry:
    size, values, bitmask = (entries.pop(f"{stem}.{p}") for p in ("shape", "compressed", "bitmask"))
    offsets = entries.pop(f"{stem}.row_offsets", None)
    if size.shape not in ((2,), (2, 1)):
        raise InputError("its shape must be two numbers")
    rows, columns = size.read().flatten().tolist()

    def read() -> Tensor:
        mask = bitmask.read()
        dense = from_bitmask(values.read(), mask, (rows, columns))
        if offsets is not None:
            ones = torch.tensor([byte.bit_count() for byte in range(256)], device="cpu")
            counts = ones[mask.int()].sum(1)
            if not torch.equal(offsets.read().long(), counts.cumsum(0) - counts):
                raise InputError("its row_offsets and its bitmask disagree")
        return dense

    return Entry((rows, columns), read)

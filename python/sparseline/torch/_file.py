"""Sparseline's own file of a PyTorch model. docs/pytorch.md gives its layout."""

import functools
import json
import os
import zlib
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor, nn

from .._core import InputError
from ._atomic import replacing
from ._encoding import TYPE_NAMES, TYPES, Matrix, decode, encode
from ._entry import Entry, StoredLayer, blaming
from ._module import SparseLinear
from ._progress import with_progress
from ._slots import prefixed_modules, slots_of
from ._survey import check_is_module, place_of

FORMAT = "sparseline-torch"
_VERSION = "1"
_PARTS = {"values": "", "bitmask": ".bitmask", "gaps": ".gaps", "scales": ".scales"}


def save(model: nn.Module, path: str | os.PathLike[str]) -> None:
    """Writes the model's tensors to one safetensors file, with the packed weights' zeros left out.

    The file belongs to no device. If saving fails or is killed, an older file stays as it was.

    Raises:
        InputError: The model has a tensor on the meta device, or state that is not tensors.
        OSError: The file cannot be written.
    """
    check_is_module(model)
    slots = slots_of(model)
    layers = {f"{p}weight": m for p, m in prefixed_modules(model) if isinstance(m, SparseLinear)}
    description: dict[str, Any] = {"layers": {}, "tied": {}}
    description["derived"] = [name for name, slot in slots.items() if slot.is_derived]
    tensors: dict[str, Tensor] = {}
    first_names: dict[Any, str] = {}
    storages: set[int] = set()
    with replacing(Path(path)) as new:
        for name in with_progress([*slots, *layers], "Saving"):
            identity = layers[name]._packed if name in layers else place_of(slots[name].tensor)
            if (first := first_names.setdefault(identity, name)) != name:
                description["tied"][name] = first
            elif name in layers:
                description["layers"][name] = _facts_of(layers[name])
                parts = encode(layers[name]._packed.matrix())
                tensors |= {name + _PARTS[part]: tensor for part, tensor in parts.items()}
            else:
                tensors[name] = _storable(name, slots[name].tensor, storages)
        description["checksums"] = {name: _checksum(tensor) for name, tensor in tensors.items()}
        text = json.dumps(description)
        checksum = f"{zlib.crc32(text.encode()):08x}"
        metadata = {"format": FORMAT, "version": _VERSION, "model": text, "checksum": checksum}
        try:
            save_file(tensors, new, metadata)
        except SafetensorError as error:
            raise OSError(f"{path} cannot be written: {error}") from error


def entries_of(file: Any) -> dict[str, Entry]:
    """`file` is an open safetensors file, whose metadata says that it is one of these."""
    metadata = file.metadata()
    if metadata["version"] != _VERSION:
        raise InputError(
            f"it has version {metadata['version']}, but this Sparseline reads version {_VERSION}"
        )
    if f"{zlib.crc32(metadata['model'].encode()):08x}" != metadata["checksum"]:
        raise InputError("its description is damaged: the checksum differs")
    description = json.loads(metadata["model"])
    checksums = description["checksums"]
    if differing := set(checksums).symmetric_difference(file.keys()):
        raise InputError(
            f"it is damaged: its tensors and its description differ in {min(differing)}"
        )

    def read(name: str) -> Tensor:
        tensor = file.get_tensor(name)
        if _checksum(tensor) != checksums[name]:
            raise InputError("it is damaged: the checksum differs")
        return tensor

    def read_matrix(name: str, facts: dict[str, Any]) -> Matrix:
        parts = {part: read(name + end) for part, end in _PARTS.items() if name + end in checksums}
        return decode(parts, (facts["outputs"], facts["inputs"]), TYPES[facts["type"]])

    entries, layers = {}, description["layers"]
    for name in checksums.keys() - {name + end for name in layers for end in _PARTS.values()}:
        entries[name] = Entry(
            tuple(file.get_slice(name).get_shape()), functools.partial(read, name)
        )
    for name, facts in layers.items():
        with blaming(name):
            layer = StoredLayer(
                functools.partial(read_matrix, name, facts), facts["transposed"], facts["rows"]
            )
            shape = (facts["outputs"], facts["inputs"])[:: -1 if layer.transposed else 1]
            entries[name] = Entry(shape, functools.partial(_read_dense, layer), layer)
    entries |= {name: entries[first] for name, first in dict(description["tied"]).items()}
    for name in description["derived"]:
        entries[name].is_derived = True
    return entries


def _facts_of(layer: SparseLinear) -> dict[str, Any]:
    return {
        "outputs": layer.out_features,
        "inputs": layer.in_features,
        "type": TYPE_NAMES[layer._packed.dtype],
        "transposed": layer._transposed,
        "rows": layer._packed.options.rows,
    }


def _storable(name: str, tensor: Tensor, storages: set[int]) -> Tensor:
    if tensor.is_meta:
        raise InputError(f"{name} is on the meta device, and has no values to save")
    tensor = tensor.detach()
    if type(tensor) is not Tensor or tensor.is_quantized or tensor.is_nested:
        raise InputError(f"{name} is a kind of tensor that Sparseline's files do not hold")
    tensor = tensor.to_dense().cpu().resolve_conj().resolve_neg().contiguous()
    # The library refuses tensors that share memory.
    if tensor.untyped_storage().data_ptr() in storages:
        tensor = tensor.clone()
    storages.add(tensor.untyped_storage().data_ptr())
    return tensor


def _read_dense(layer: StoredLayer) -> Tensor:
    dense = layer.read().dense()
    return dense.t().contiguous() if layer.transposed else dense


def _checksum(tensor: Tensor) -> str:
    kind = f"{str(tensor.dtype).removeprefix('torch.')} {list(tensor.shape)}"
    data = tensor.as_strided((tensor.numel(),), (1,)).view(torch.uint8).numpy()
    return f"{zlib.crc32(data, zlib.crc32(kind.encode())):08x}"

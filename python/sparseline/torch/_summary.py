from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import nn

from ._dense import sources
from ._encoding import TYPE_NAMES
from ._module import SparseLinear
from ._packed import PackedWeight
from ._survey import (
    LEAST_ZEROS,
    Candidate,
    check_is_module,
    is_readable,
    objection_to,
    share_of_zeros,
    survey,
)

_USUAL_ROWS = (1, 128)


class _Line(NamedTuple):
    name: str
    shape: tuple[int, ...]
    zeros: float | None
    format: str
    nbytes: int
    note: str

    def cells(self) -> list[str]:
        zeros = "" if self.zeros is None else f"{self.zeros:.1%}"
        shape = " x ".join(map(str, self.shape))
        return [self.name or "(model)", shape, zeros, self.format, f"{self.nbytes:,}", self.note]


def summary(model: nn.Module) -> str:
    """A table of each layer's zeros, format and bytes, with the reason why any is still dense."""
    check_is_module(model)
    candidates = survey(model)
    lines = {name: line for candidate in candidates for name, line in _dense_lines(candidate)}
    first_names: dict[PackedWeight, str] = {}
    layers = {name: m for name, m in model.named_modules() if isinstance(m, SparseLinear)}
    for name, layer in layers.items():
        lines[name] = _sparse_line(name, layer._packed, first_names.setdefault(layer._packed, name))
    ordered = [lines[name] for name, _ in model.named_modules() if name in lines]
    table = [["Layer", "Shape", "Zeros", "Format", "Bytes", "Note"]]
    table += [line.cells() for line in (*ordered, *_other_lines(model, candidates))]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    text = ["  ".join(map("{:{}{}}".format, cells, "<>><><", widths)).rstrip() for cells in table]
    packed_bytes = sum(packed.nbytes for packed in first_names)
    dense_bytes = sum(p.outputs * p.inputs * p.dtype.itemsize for p in first_names)
    total = f"{len(layers)} of {len(ordered)} layers are packed"
    if layers:
        total += f", in {packed_bytes:,} bytes: {packed_bytes / dense_bytes:.0%} of dense"
    return "\n".join([*text, total + "."])


def _sparse_line(name: str, packed: PackedWeight, first_name: str) -> _Line:
    shape = (packed.outputs, packed.inputs)
    usual = _USUAL_ROWS if packed.options.rows is None else (packed.options.rows,)
    family = packed.layer.describe(usual[0]).split()[0].rstrip(",:")
    form = f"{family}, {packed.options.quantize or TYPE_NAMES[packed.dtype]}, {packed.device}"
    zeros = 1 - packed.nonzeros / (shape[0] * shape[1])
    if name != first_name:
        return _Line(name, shape, zeros, form, 0, f"tied to {first_name}")
    note = ""
    if slow := [rows for rows in usual if packed.layer.speedup(rows) < 1]:
        when = f"at {' and '.join(map(str, slow))} row{'s' * (slow != [1])}"
        size = "smaller, but" if packed.nbytes < shape[0] * shape[1] * packed.dtype.itemsize else ""
        note = f"{size} expected to be slower {when}".strip()
        if packed.dense is not None:
            note = f"uses its dense weight {when}"
    return _Line(name, shape, zeros, form, packed.nbytes, note)


def _dense_lines(candidate: Candidate) -> Iterator[tuple[str, _Line]]:
    tensors = sources(candidate.first)
    shape: tuple[int, ...] = ()
    zeros, form, nbytes, reason = None, "", 0, candidate.obstacle
    if tensors and all(map(is_readable, tensors)):
        matrix = candidate.matrix()
        shape, zeros = tuple(matrix.values.shape), share_of_zeros(matrix.values)
        form, nbytes = _dense_format(matrix.values), matrix.values.nbytes
        reason = reason or objection_to(matrix)
    for name in candidate.modules:
        note = "not accelerated yet" if reason is None else f"left alone: {reason}"
        yield name, _Line(name, shape, zeros, form, nbytes, note)


def _other_lines(model: nn.Module, candidates: list[Candidate]) -> Iterator[_Line]:
    """Pruned weights of other modules: fused experts, convolutions, attention's own projections."""
    listed = {
        module for c in candidates for layer in c.modules.values() for module in layer.modules()
    }
    for prefix, module in model.named_modules():
        for name, weight in module.named_parameters(recurse=False) if module not in listed else ():
            if weight.ndim < 2 or weight.layout is not torch.strided or not is_readable(weight):
                continue
            mask = module._buffers.get(name.removesuffix("_orig") + "_mask")
            zeros = share_of_zeros(weight if mask is None or "_orig" not in name else mask)
            if LEAST_ZEROS <= zeros < 1:
                note = f"left alone: {type(module).__name__} is not an nn.Linear or a Conv1D"
                path = f"{prefix}.{name}".lstrip(".")
                yield _Line(path, weight.shape, zeros, _dense_format(weight), weight.nbytes, note)


def _dense_format(weight: torch.Tensor) -> str:
    name = TYPE_NAMES.get(weight.dtype, str(weight.dtype).removeprefix("torch."))
    return f"dense, {name}, {weight.device}"

"""A weight that the library has packed, and the shortest way from a tensor to its kernel."""

import dataclasses
import json
import weakref
from typing import Any, Literal, TypeAlias

import numpy as np
import safetensors.torch
import torch

from .. import _core
from .._core import InputError
from .._linear import is_int8
from ._encoding import TYPE_NAMES, TYPES, Matrix, decode, encode
from ._memory import trim_heap

Quantize = Literal["int8"] | None
DeviceLike: TypeAlias = torch.device | str | int | None

_NO_BIAS = np.empty(0, np.float32)
_MOST_ROWS = 100_000_000

by_handle: "weakref.WeakValueDictionary[int, PackedWeight]" = weakref.WeakValueDictionary()

# torch.compile replays a CUDA graph for any handle at the address that it recorded. So no other
# weight may ever get that address.
_cuda_handles: list[torch.Tensor] = []


@dataclasses.dataclass(frozen=True)
class Options:
    rows: int | None = None
    keep_dense: bool = False
    quantize: Quantize = None

    def __post_init__(self) -> None:
        is_int8(self.quantize)
        if self.rows is not None and not (type(self.rows) is int and 0 < self.rows <= _MOST_ROWS):
            raise InputError(f"rows must be from 1 to {_MOST_ROWS}, not {self.rows!r}")

    def overridden_by(self, new: "Options") -> "Options":
        return Options(
            new.rows or self.rows, new.keep_dense or self.keep_dense, new.quantize or self.quantize
        )

    def check_for(self, device: torch.device) -> None:
        if self.quantize and device.type != "cpu":
            raise InputError(f"int8 layers are for the CPU, not for {device}")


def usable_device(device: DeviceLike) -> torch.device:
    """As a tensor on it would name it: with an index for CUDA, and none for the CPU."""
    if isinstance(device, int):
        device = f"cuda:{device}"
    try:
        named = torch.device(device)
    except (RuntimeError, TypeError):
        named = None
    if named is None or named.type not in ("cpu", "cuda"):
        raise InputError(f'the device must be "cpu" or a CUDA device, not {device!r}')
    if named.type == "cuda" and (named.index or 0) >= torch.cuda.device_count():
        raise _core.DeviceError(f"PyTorch finds no device {named}")
    return torch.empty(0, device=named).device


class PackedWeight(torch.nn.Module):
    """What a Parameter is to dense layers: tied ones share it, and it changes for all of them.

    A compiled graph knows it by `handle`, a tensor of one byte. So one graph serves all layers of
    a shape, and PyTorch's cache of compiled code serves the next process. This is a module, though
    no layer's child, since a compiled model checks a module's buffer much faster in each call.
    """

    handle: torch.Tensor
    address: int  # The handle's, which a tracer can read where it cannot ask the tensor.
    layer: _core.Linear
    threads: int
    dense: torch.Tensor | None
    dense_is_faster: dict[int, bool]
    options: Options
    device: torch.device
    on_gpu: bool
    dtype: torch.dtype
    outputs: int
    inputs: int
    nonzeros: int
    # What was made of it and is still in use, so that tied layers get the same tensor.
    copies: "weakref.WeakValueDictionary[str, torch.Tensor]"

    def __init__(self, matrix: Matrix, device: torch.device, options: Options) -> None:
        super().__init__()
        self.assign(matrix, device, options)

    def assign(self, matrix: Matrix, device: torch.device, options: Options) -> None:
        """Changes nothing if it fails."""
        if matrix.scales is not None:
            options = dataclasses.replace(options, quantize="int8")
        options.check_for(device)
        threads = torch.get_num_threads()
        layer = _pack(matrix, device, options, threads)
        if options.quantize:
            matrix = _matrix_of(layer)
        with torch.inference_mode(False):
            dense = matrix.dense().to(device, copy=True) if options.keep_dense else None
        self._take_new_handle(device)
        self.__dict__.update(
            layer=layer,
            threads=threads,
            dense=dense,
            dense_is_faster={},
            options=options,
            device=device,
            on_gpu=device.type == "cuda",
            dtype=matrix.dtype,
            outputs=layer.outputs,
            inputs=layer.inputs,
            nonzeros=count_nonzeros(matrix.values),
            copies=weakref.WeakValueDictionary(),
        )

    def _take_new_handle(self, device: torch.device) -> None:
        with torch.inference_mode(False):
            handle = torch.empty(1, dtype=torch.uint8, device=device)
        if handle.is_cuda:
            _cuda_handles.append(handle)
        self.register_buffer("handle", handle)
        self.address = handle.data_ptr()
        by_handle[self.address] = self

    @property
    def nbytes(self) -> int:
        return self.layer.bytes + (0 if self.dense is None else self.dense.nbytes)

    def matrix(self) -> Matrix:
        """A new copy, on the host."""
        return _matrix_of(self.layer)

    def unpack(self, device: torch.device) -> torch.Tensor:
        """A new copy."""
        if self.dense is not None:
            return self.dense.to(device, copy=True)
        return self.matrix().dense().to(device)

    def convert(self, device: torch.device, dtype: torch.dtype, options: Options) -> None:
        if (device, dtype, options) != (self.device, self.dtype, self.options):
            self.assign(dataclasses.replace(self.matrix(), dtype=dtype), device, options)

    def multiply(self, x: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
        """`x @ weight.T + bias`. Eager mode goes at Python's pace, so each line here counts."""
        shape = x.shape
        if x.dtype is not self.dtype or x.device != self.device or shape[-1:] != (self.inputs,):
            raise InputError(
                f"the input is {x.dtype} on {x.device}, of the shape {tuple(shape)}, but the layer "
                f"takes {self.inputs} inputs in {self.dtype} on {self.device}"
            )
        x = x.contiguous().resolve_neg()
        y = x.new_empty(*shape[:-1], self.outputs)
        rows = x.numel() // self.inputs
        if rows == 0:
            return y if bias is None else y.add_(bias)
        if self.dense is not None and self._prefers_dense(rows):
            torch.mm(x.detach().view(rows, -1), self.dense.t(), out=y.view(rows, -1))
        elif self.on_gpu:
            layer = self.layer
            # From PyTorch's allocator, which knows of streams and of graphs' memory.
            size = layer.workspace_bytes(rows)
            workspace = x.new_empty(size, dtype=torch.uint8) if size else None
            start = 0 if workspace is None else workspace.data_ptr()
            stream = torch._C._cuda_getCurrentRawStream(self.device.index)
            layer.run_at(x.data_ptr(), y.data_ptr(), rows, start, size, stream, 0, 0)
        else:
            threads = torch.get_num_threads()
            if threads > self.threads:
                self.layer = _pack(self.matrix(), self.device, self.options, threads)
                self.threads = threads
            fused = bias.data_ptr() if bias is not None and self._can_fuse(bias) else 0
            self.layer.run_at(x.data_ptr(), y.data_ptr(), rows, 0, 0, 0, threads, fused)
            if fused:
                return y
        return y if bias is None else y.add_(bias)

    def _can_fuse(self, bias: torch.Tensor) -> bool:
        """Only in fp32 does that give the bits of adding it afterwards."""
        return (
            type(bias) is torch.nn.Parameter
            and bias.dtype is self.dtype is torch.float32
            and self.options.quantize is None
            and not (bias.requires_grad and torch.is_grad_enabled())
            and bias.is_cpu
            and bias.shape == (self.outputs,)
            and bias.is_contiguous()
            and not bias.is_neg()
        )

    def _prefers_dense(self, rows: int) -> bool:
        if (faster := self.dense_is_faster.get(rows)) is None:
            faster = self.dense_is_faster[rows] = self.layer.speedup(rows) < 1
        return faster

    def serialize(self) -> torch.Tensor:
        """All but the device, as the bytes of a safetensors file."""
        facts = [(self.outputs, self.inputs), TYPE_NAMES[self.dtype], vars(self.options)]
        parts = {**encode(self.matrix()), "facts-1": _as_tensor(json.dumps(facts).encode())}
        return _as_tensor(safetensors.torch.save(parts))

    @staticmethod
    def deserialize(serialized: torch.Tensor, device: torch.device) -> "PackedWeight":
        parts = safetensors.torch.load(serialized.cpu().numpy().tobytes())
        shape, type_name, options = json.loads(parts["facts-1"].numpy().tobytes())
        matrix = decode(parts, tuple(shape), TYPES[type_name])
        return PackedWeight(matrix, device, Options(**options))

    def __reduce__(self) -> tuple[Any, ...]:
        # A tensor stands for the device, so that torch.load's map_location can change it.
        return _unpickle, (self.serialize(), torch.empty(1, device=self.device))

    def __deepcopy__(self, memo: dict[int, Any]) -> "PackedWeight":
        # The library's layer is immutable, so copies share it.
        copy = PackedWeight.__new__(PackedWeight)
        copy.__dict__.update(vars(self), _buffers={}, copies=weakref.WeakValueDictionary())
        copy._take_new_handle(self.device)
        return copy


def count_nonzeros(values: torch.Tensor) -> int:
    # In pieces, since PyTorch takes up to nine bytes an element to count them on a GPU.
    rows = max(1, 2**24 * len(values) // values.numel())
    return int(sum(piece.count_nonzero() for piece in values.split(rows)))


def _unpickle(serialized: torch.Tensor, place: torch.Tensor) -> PackedWeight:
    """Stored pickles name this function."""
    return PackedWeight.deserialize(serialized, usable_device(place.device))


def _as_tensor(data: bytes) -> torch.Tensor:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


def _pack(matrix: Matrix, device: torch.device, options: Options, threads: int) -> _core.Linear:
    trim_heap(matrix.values.numel())
    rows = options.rows or 0
    if matrix.scales is not None:
        element = _core.ElementType[TYPE_NAMES[matrix.dtype]]
        return _core.Linear.from_int8(matrix.values, matrix.scales, element, rows, threads)
    weight = matrix.dense().contiguous()
    if weight.is_cuda:
        # Packing is done on the host. PyTorch's pinned memory serves one layer after another.
        weight = torch.empty_like(weight, device="cpu", pin_memory=True).copy_(weight)
    with torch.cuda.device(device if device.type == "cuda" else -1):
        where, int8 = _core.Device[device.type], is_int8(options.quantize)
        return _core.Linear(weight, _NO_BIAS, where, rows, threads, False, False, int8)


def _matrix_of(layer: _core.Linear) -> Matrix:
    trim_heap(layer.outputs * layer.inputs)
    dtype = TYPES[layer.type.name]
    scales = torch.tensor(layer.scales, dtype=torch.float32, device="cpu") if layer.scales else None
    stored = dtype if scales is None else torch.int8
    values = torch.empty(layer.outputs, layer.inputs, dtype=stored, device="cpu")
    layer.unpack(values)
    return Matrix(values, dtype, scales)

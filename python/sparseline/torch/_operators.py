"""The operators that autograd, torch.compile and torch.export see.

Their `weight` is a packed weight's handle or, in an exported program, the whole weight serialized.
"""

import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from ._packed import PackedWeight, by_handle

_exported: "weakref.WeakKeyDictionary[torch.UntypedStorage, dict[torch.device, PackedWeight]]"
_exported = weakref.WeakKeyDictionary()


def _find(weight: torch.Tensor, device: torch.device) -> PackedWeight:
    if weight.numel() > 1:
        packed_for = _exported.setdefault(weight.untyped_storage(), {})
        if device not in packed_for:
            packed_for[device] = PackedWeight.deserialize(weight, device)
        return packed_for[device]
    packed = by_handle.get(weight.data_ptr())
    if packed is None or packed.address != weight.data_ptr():
        raise RuntimeError("a SparseLinear was changed or deleted after this graph was recorded")
    return packed


def _linear(x: torch.Tensor, weight: torch.Tensor, outputs: int) -> torch.Tensor:
    return _find(weight, x.device).multiply(x)


def _linear_fake(x: torch.Tensor, weight: torch.Tensor, outputs: int) -> torch.Tensor:
    return x.new_empty(*x.shape[:-1], outputs)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    x, weight, outputs = inputs
    ctx.save_for_backward(weight)
    ctx.shape = (outputs, x.shape[-1])


def _linear_backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
    dense = unpack(*ctx.saved_tensors, *ctx.shape, gradient.dtype, gradient.device)
    return gradient @ dense, None, None


def _unpack(
    weight: torch.Tensor, outputs: int, inputs: int, dtype: torch.dtype, device: torch.device
) -> torch.Tensor:
    return _find(weight, device).unpack(device)


def _unpack_fake(
    weight: torch.Tensor, outputs: int, inputs: int, dtype: torch.dtype, device: torch.device
) -> torch.Tensor:
    return torch.empty(outputs, inputs, dtype=dtype, device=device)


def _define(name: str, run: Any, fake: Any, tags: tuple[torch.Tag, ...] = ()) -> None:
    """torch.library.custom_op would do this too, and take longer for each call."""
    name, schema = f"sparseline::{name}", torch.library.infer_schema(run, mutates_args=())
    torch.library.define(name, schema, tags=(torch.Tag.pt2_compliant_tag, *tags))
    torch.library.impl(name, ("cpu", "cuda"), run)
    torch.library.register_fake(name, fake)


_define("linear", _linear, _linear_fake)
_define("unpack", _unpack, _unpack_fake, (torch.Tag.cudagraph_unsafe,))
torch.library.register_autograd("sparseline::linear", _linear_backward, setup_context=_remember)
linear = torch.ops.sparseline.linear.default
unpack = torch.ops.sparseline.unpack.default


@torch.compiler.assume_constant_result
def is_exporting() -> bool:
    """Dynamo would answer True for torch.compile too, if it saw the call."""
    return torch.compiler.is_exporting()


@torch.compiler.assume_constant_result
def serialized_weight(address: int) -> torch.Tensor:
    """So that an exported program holds its weights, and runs in another process."""
    packed = by_handle[address]
    if (serialized := packed.copies.get("serialized")) is None:
        serialized = packed.copies["serialized"] = untraced(packed.serialize)
    return serialized


def untraced(work: Callable[[], torch.Tensor]) -> torch.Tensor:
    """Tracing and transforms would record this work, or fake it. They reach no other thread."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()

"""Gives the host's memory back to the system once dense weights are gone."""

import ctypes
import itertools
from collections import defaultdict

import torch
from torch import Tensor, nn

_C_LIBRARY = ctypes.CDLL(None)
_LEAST_WEIGHTS = 2**18


def has_address(tensor: Tensor) -> bool:
    is_plain = type(tensor) in (Tensor, nn.Parameter) and tensor.layout is torch.strided
    return is_plain and not tensor.is_nested and tensor.numel() > 0 and not tensor.is_meta


def trim_heap(weights: int) -> None:
    """Between layers of this size. glibc would keep what they took, and seldom use it again."""
    if weights >= _LEAST_WEIGHTS:
        _C_LIBRARY.malloc_trim(0)


def mapped_bytes(model: nn.Module) -> int:
    return sum(tensors[0].untyped_storage().nbytes() for tensors in _mapped(model))


def unmap(model: nn.Module) -> None:
    """from_pretrained leaves tensors in a mapped file, all of which stays while any is in use."""
    for tensors in _mapped(model):
        with torch.inference_mode(tensors[0].is_inference()):
            copy = tensors[0].untyped_storage().clone()
            for old in tensors:
                old.data = old.new_empty(0).set_(
                    copy, old.storage_offset(), old.shape, old.stride()
                )


def _mapped(model: nn.Module) -> list[list[Tensor]]:
    """For each piece of the host's memory that PyTorch only borrows, the tensors in it."""
    found = defaultdict(list)
    for tensor in itertools.chain(model.parameters(), model.buffers()):
        if has_address(tensor) and tensor.is_cpu:
            storage = tensor.untyped_storage()
            if not storage.resizable() and not storage.is_shared():
                found[storage.data_ptr()].append(tensor)
    return list(found.values())

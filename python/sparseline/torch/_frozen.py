"""What `SparseLinear.weight` gives to code that expects a tensor."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

# What the stand-in answers itself.
_FACTS = {
    *(
        getattr(Tensor, name).__get__
        for name in (
            *("shape", "ndim", "dtype", "device", "layout", "nbytes", "itemsize"),
            *("is_cpu", "is_cuda", "is_meta", "is_sparse", "is_nested", "is_quantized"),
            *("requires_grad", "is_leaf", "grad", "grad_fn"),
        )
    ),
    *(Tensor.size, Tensor.dim, Tensor.numel, Tensor.element_size, Tensor.is_floating_point),
    Tensor.__len__,
}
_REFUSAL = (
    "the weight of a SparseLinear is packed and read-only; call sparseline.torch.restore first"
)


class FrozenWeight(Tensor):
    """Has a shape, a type and a device, and no memory. Each use of its values unpacks them.

    A change would reach only that copy, so it raises. So does a change through a view.
    """

    read: Callable[[], Tensor]

    @staticmethod
    def of(
        read: Callable[[], Tensor], shape: torch.Size, dtype: torch.dtype, device: torch.device
    ) -> "FrozenWeight":
        # Code that goes around __torch_function__ finds NaN, and no plausible number.
        filler = torch.nan if dtype.is_floating_point else 0
        stand_in = torch.full((), filler, dtype=dtype, device=device).expand(shape)
        frozen = stand_in.as_subclass(FrozenWeight)
        frozen.read = read
        return frozen

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func in _FACTS:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **(kwargs or {}))
        is_assignment = getattr(func, "__name__", "") == "__set__" and isinstance(args[0], cls)
        if is_assignment or func is Tensor.data_ptr:
            raise RuntimeError(_REFUSAL)
        copies: list[tuple[Tensor, int]] = []

        def unpacked(frozen: FrozenWeight) -> Tensor:
            with torch.inference_mode(False):  # Or it would not count its changes.
                copy = frozen.read()
            copies.append((copy, copy._version))
            return copy

        def frozen_if_view(result: Tensor) -> Tensor:
            if not any(torch._C._is_alias_of(result, copy) for copy, _ in copies):
                return result
            return cls.of(result.clone, result.shape, result.dtype, result.device)

        args, kwargs = tree_map_only(cls, unpacked, (args, kwargs or {}))
        result = func(*args, **kwargs)
        if any(copy._version != version or copy.requires_grad for copy, version in copies):
            raise RuntimeError(_REFUSAL)
        if func in (Tensor.__deepcopy__, Tensor.__reduce_ex__):
            return result
        return tree_map_only(Tensor, frozen_if_view, result)

import types
import warnings
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from .._core import InputError
from . import _operators
from ._dense import dense_class, effective, is_conv1d, matrix_of, state_names
from ._encoding import TYPE_NAMES, Matrix
from ._frozen import FrozenWeight
from ._packed import DeviceLike, Options, PackedWeight, Quantize, usable_device

_STAY_CALLED = -1  # The key of that hook. PyTorch counts its own from 0.


class SparseLinear(nn.Module):
    """`nn.Linear`, with the non-zeros of its weight packed for one device.

    The weight is frozen: it is no parameter, and has no gradient. The bias is an ordinary one.

    Args:
        weight: [outputs][inputs], in float32, bfloat16 or float16. It is not needed afterwards.
        bias: One number for each output.
        device, rows, keep_dense, quantize: As for `accelerate`.
    """

    in_features: int
    out_features: int
    _packed: PackedWeight
    _dense_class: type[nn.Module]
    _transposed: bool
    _was_trainable: bool

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None = None,
        device: DeviceLike = None,
        rows: int | None = None,
        keep_dense: bool = False,
        quantize: Quantize = None,
    ) -> None:
        super().__init__()
        if weight.ndim != 2 or weight.numel() == 0 or weight.dtype not in TYPE_NAMES:
            raise InputError(
                "the weight must be a matrix of float32, bfloat16 or float16, not "
                f"{weight.dtype} of the shape {tuple(weight.shape)}"
            )
        if bias is not None and bias.shape != weight.shape[:1]:
            raise InputError(f"the bias has the shape {tuple(bias.shape)}, not ({len(weight)},)")
        place = usable_device(weight.device if device is None else device)
        packed = PackedWeight(matrix_of(weight, False), place, Options(rows, keep_dense, quantize))
        self.__dict__.update(_fields(packed, nn.Linear, weight.requires_grad))
        if bias is not None:
            bias = nn.Parameter(bias.detach().to(place, copy=True), bias.requires_grad)
        self.register_parameter("bias", bias)

    def forward(self, input: Tensor) -> Tensor:
        packed = self._packed
        if torch.compiler.is_compiling() or not _is_plain(input, packed.on_gpu):
            return self._forward_in_general(input)
        return packed.multiply(input, self.bias)

    def _forward_in_general(self, x: Tensor) -> Tensor:
        packed = self._packed
        if not torch.compiler.is_compiling() and _needs_dense(x):
            dense = _operators.untraced(lambda: packed.matrix().dense())
            return nn.functional.linear(x, dense.to(packed.device), self.bias)
        kind = "cuda" if packed.on_gpu else "cpu"
        autocast = torch.is_autocast_enabled(kind) and x.dtype in TYPE_NAMES
        y = _operators.linear(x.to(packed.dtype) if autocast else x, self._key(), packed.outputs)
        if self.bias is not None:
            y = y + self.bias
        return y.to(torch.get_autocast_dtype(kind)) if autocast else y

    def _key(self) -> Tensor:
        if _operators.is_exporting():
            return _operators.serialized_weight(self._packed.address)
        return self._packed.handle

    @property
    def weight(self) -> Tensor:
        """Read-only, in the dense module's shape. Its values are unpacked for each use."""
        packed, transposed = self._packed, self._transposed
        if torch.compiler.is_compiling():
            # The compiler drops this if only its type or its shape is used.
            facts = (packed.outputs, packed.inputs, packed.dtype, packed.device)
            dense = _operators.unpack(self._key(), *facts)
            return dense.t() if transposed else dense
        shape = self._weight_shape()
        return FrozenWeight.of(
            lambda: self._dense(packed.device), shape, packed.dtype, packed.device
        )

    @property
    def nbytes(self) -> int:
        """What the weight takes on its device. PyTorch's counts of memory leave it out."""
        return self._packed.nbytes

    def _weight_shape(self) -> torch.Size:
        shape = torch.Size((self.out_features, self.in_features))
        return shape[::-1] if self._transposed else shape

    def _dense(self, device: torch.device) -> Tensor:
        dense = self._packed.unpack(device)
        return dense.t().contiguous() if self._transposed else dense

    def extra_repr(self) -> str:
        packed = self._packed
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}, "
            f"zeros={1 - packed.nonzeros / (packed.inputs * packed.outputs):.1%}"
        ) + (f", quantize={packed.options.quantize}" if packed.options.quantize else "")

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> nn.Module:
        packed = self._packed
        wanted = fn(torch.empty(1, 1, dtype=packed.dtype, device=packed.device))
        if wanted.dtype in TYPE_NAMES and wanted.device.type in ("cpu", "cuda"):
            packed.convert(wanted.device, wanted.dtype, packed.options)
            return super()._apply(fn, recurse)
        warnings.warn(
            f"a SparseLinear cannot be {wanted.dtype} on {wanted.device.type}, so it turns dense",
            RuntimeWarning,
            stacklevel=1,
        )
        make_dense(self, packed.device)
        return self._apply(fn, recurse)

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        # On the host, since the card may have no room for all the dense weights.
        dense = self.weight if keep_vars else self._dense(torch.device("cpu"))
        destination[prefix + "weight"] = dense
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(
        self,
        state_dict: Mapping[str, Any],
        prefix: str,
        local_metadata: Mapping[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        rest, key, packed = dict(state_dict), prefix + "weight", self._packed
        weight = rest.pop(key, None)
        if weight is None:
            missing_keys.append(key)
        elif not isinstance(weight, Tensor) or weight.shape != self._weight_shape():
            found = getattr(weight, "shape", type(weight))
            error_msgs.append(f"size mismatch for {key}: {found} is not {self._weight_shape()}")
        else:
            assigns = local_metadata.get("assign_to_params_buffers") and weight.dtype in TYPE_NAMES
            values = matrix_of(weight, self._transposed).values
            try:
                matrix = Matrix(values, weight.dtype if assigns else packed.dtype)
                packed.assign(matrix, packed.device, packed.options)
            except InputError as error:
                error_msgs.append(f"{key} cannot be packed: {error}")
        super()._load_from_state_dict(
            rest, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
        )


def _is_plain(x: Tensor, on_gpu: bool) -> bool:
    """Whether no part of PyTorch has to see the product."""
    return not (
        type(x) is not Tensor
        or (x.requires_grad and torch.is_grad_enabled())
        or torch.is_autocast_enabled("cuda" if on_gpu else "cpu")
        or torch._C._len_torch_dispatch_stack()
        or _needs_dense(x)
    )


def _needs_dense(x: Tensor) -> bool:
    """What the operator has no rule for, and would get wrong or refuse."""
    return isinstance(x, Tensor) and (
        x.is_nested
        or x.layout is not torch.strided
        or forward_ad._current_level >= 0
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
    )


def _fields(packed: PackedWeight, dense: type[nn.Module], trainable: bool) -> dict[str, Any]:
    return {
        "in_features": packed.inputs,
        "out_features": packed.outputs,
        "_packed": packed,
        "_dense_class": dense,
        "_transposed": is_conv1d(dense),
        "_was_trainable": trainable,
    }


def stay_called(module: nn.Module, arguments: Any) -> None:
    """A hook. With none, TransformerEncoderLayer skips its layers and uses their dense weights."""


def make_sparse(module: nn.Module, packed: PackedWeight, needs_hook: bool) -> None:
    """Changes a dense module's class, so that whatever refers to the module still does."""
    bias = effective(module, "bias")
    if bias is not None and not isinstance(bias, nn.Parameter):
        bias = nn.Parameter(bias, _is_trainable(module, "bias"))
    fields = _fields(packed, dense_class(module), _is_trainable(module, "weight"))
    gone = state_names(module)

    def kept(attributes: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in attributes.items() if name not in gone}

    state = kept(vars(module)) | fields
    state["_parameters"] = kept(module._parameters) | {"bias": bias}
    state["_buffers"], state["_modules"] = kept(module._buffers), kept(module._modules)
    state["_forward_pre_hooks"] = OrderedDict({_STAY_CALLED: stay_called} if needs_hook else {})
    _become(module, SparseLinear, state)


def make_dense(module: SparseLinear, device: torch.device) -> None:
    packed = module._packed
    weight = packed.copies.get(f"on {device}")
    if weight is None:
        if device.type == "meta":
            dense = torch.empty(module._weight_shape(), dtype=packed.dtype, device=device)
        else:
            dense = module._dense(device)
        weight = packed.copies[f"on {device}"] = nn.Parameter(dense, module._was_trainable)
    state = dict(vars(module))
    for name in ("_packed", "_dense_class", "_transposed", "_was_trainable"):
        del state[name]
    state["_parameters"] = {"weight": weight, **module._parameters}
    if _STAY_CALLED in module._forward_pre_hooks:
        state["_forward_pre_hooks"] = module._forward_pre_hooks.copy()
        del state["_forward_pre_hooks"][_STAY_CALLED]
    _become(module, module._dense_class, state)


def _is_trainable(module: nn.Module, name: str) -> bool:
    return any(name in path and tensor.requires_grad for path, tensor in module.named_parameters())


def _become(module: nn.Module, kind: type[nn.Module], state: dict[str, Any]) -> None:
    if "_hf_hook" in state:  # device_map's wrapper around forward(), which calls this.
        state["_old_forward"] = types.MethodType(kind.forward, module)
    elif getattr(state.get("forward"), "__func__", None) is type(module).forward:
        del state["forward"]  # What is left when that wrapper is removed.
    module.__class__, module.__dict__ = kind, state

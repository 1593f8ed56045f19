"""Reads dense layers, in each state that pruning tools leave them in."""

import sys

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from ._encoding import Matrix


def base_class(kind: type[nn.Module]) -> type[nn.Module] | None:
    """nn.Linear or transformers' Conv1D, if it is either."""
    conv1d = getattr(sys.modules.get("transformers.pytorch_utils"), "Conv1D", nn.Linear)
    return next((base for base in (nn.Linear, conv1d) if issubclass(kind, base)), None)


def is_conv1d(kind: type[nn.Module]) -> bool:
    """Its weight is [inputs][outputs]."""
    return base_class(kind) not in (None, nn.Linear)


def dense_class(module: nn.Module) -> type[nn.Module]:
    return parametrize.type_before_parametrizations(module)


def is_masked(module: nn.Module, name: str) -> bool:
    return f"{name}_orig" in module._parameters and f"{name}_mask" in module._buffers


def sources(module: nn.Module) -> list[Tensor]:
    """The tensors that its weight is made from, with the weight's own values first."""
    if parametrize.is_parametrized(module, "weight"):
        steps = module.parametrizations.weight
        return [*steps.parameters(recurse=False), *steps.buffers(recurse=False)]
    name = "weight_orig" if is_masked(module, "weight") else "weight"
    weight = module._parameters.get(name, module._buffers.get(name))
    return [] if weight is None else [weight]


def state_names(module: nn.Module) -> set[str]:
    """The attributes that make up its weight and its bias."""
    masked = [name for name in ("weight", "bias") if is_masked(module, name)]
    masks = {f"{name}_{part}" for name in masked for part in ("orig", "mask")}
    return {"weight", "bias", "parametrizations", *masks}


@torch.no_grad()
def effective(module: nn.Module, name: str) -> Tensor | None:
    """The weight or the bias that the next call would use, in eval mode."""
    if is_masked(module, name):
        # The plain attribute is only as fresh as the last call.
        original = getattr(module, f"{name}_orig")
        return original * getattr(module, f"{name}_mask").to(original.dtype)
    if not parametrize.is_parametrized(module, name):
        return getattr(module, name)
    # In training mode, reading it may change it, as with spectral_norm.
    modes = {step: step.training for step in module.parametrizations.modules()}
    try:
        module.parametrizations.eval()
        return getattr(module, name)
    finally:
        for step, training in modes.items():
            step.training = training


def matrix_of(weight: Tensor, transposed: bool) -> Matrix:
    values = weight.detach()
    if type(values) is not Tensor or values.layout is not torch.strided:
        values = values.to_dense()
    if type(values) is not Tensor:  # Another layer's frozen weight.
        values = values.clone()
    return Matrix(values.t() if transposed else values, values.dtype)

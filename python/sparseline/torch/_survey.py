"""Which dense layers can be replaced, and why the others cannot."""

import dataclasses
import inspect
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize, prune

from ._dense import base_class, dense_class, effective, is_conv1d, is_masked, matrix_of, sources
from ._encoding import TYPE_NAMES, Matrix
from ._memory import has_address
from ._module import make_sparse
from ._packed import PackedWeight, count_nonzeros
from ._readers import readers

LEAST_ZEROS = 0.4
MOST_WIDTH = 8_000_000
MOST_WEIGHTS = 2**31 - 1
MOST_NONZEROS = 1_000_000_000

_HOOKS = (
    *("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks"),
    *("_state_dict_pre_hooks", "_state_dict_hooks"),
    *("_load_state_dict_pre_hooks", "_load_state_dict_post_hooks"),
)
_HARMLESS_METHODS = {"__init__", "__repr__", "extra_repr", "reset_parameters", "__annotate_func__"}
_PLAIN = (Tensor, nn.Parameter, torch.sparse.SparseSemiStructuredTensor)


@dataclasses.dataclass
class Candidate:
    """The dense modules that have one weight: as a rule, one."""

    modules: dict[str, nn.Module]
    obstacle: str | None
    in_encoder_layer: bool

    @property
    def first(self) -> nn.Module:
        return next(iter(self.modules.values()))

    def matrix(self) -> Matrix:
        return matrix_of(effective(self.first, "weight"), is_conv1d(type(self.first)))

    def replace(self, packed: PackedWeight) -> None:
        for module in self.modules.values():
            make_sparse(module, packed, self.in_encoder_layer)


def check_is_module(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"expected a torch.nn.Module, not {type(model).__name__}")


def survey(model: nn.Module) -> list[Candidate]:
    """Looks at no values, and holds no tensor, so that each is freed when its layer is replaced."""
    groups: dict[Any, dict[str, nn.Module]] = defaultdict(dict)
    for name, module in model.named_modules():
        if base := base_class(type(module)):
            weight = module._parameters.get("weight")
            groups[module if weight is None else (place_of(weight), base)][name] = module
    read_by, adapters, sharers = readers(model), _adapters(model), _sharers(model)
    in_encoder_layers = {
        child
        for module in model.modules()
        if isinstance(module, nn.TransformerEncoderLayer)
        for child in module.children()
    }

    def obstacles(modules: dict[str, nn.Module]) -> Iterator[str]:
        inside = {part for module in modules.values() for part in module.modules()}
        for module in modules.values():
            yield from _obstacles_within(module)
            if module in adapters:
                yield adapters[module]
            if module in read_by:
                yield f"{read_by[module]} reads its weight"
            for tensor in sources(module):
                for name, holder in sharers[id(tensor)]:
                    if holder not in inside:
                        yield f"its weight is tied to {name}, which needs it dense"

    return [
        Candidate(
            modules,
            next(obstacles(modules), None),
            not in_encoder_layers.isdisjoint(modules.values()),
        )
        for modules in groups.values()
    ]


def share_of_zeros(values: Tensor) -> float:
    return (values.numel() - count_nonzeros(values)) / values.numel()


def objection_to(matrix: Matrix) -> str | None:
    """Why these values should stay dense."""
    size, nonzeros = matrix.values.numel(), count_nonzeros(matrix.values)
    if matrix.dtype not in TYPE_NAMES:
        return f"its weight is {matrix.dtype}"
    if size - nonzeros < LEAST_ZEROS * size - 0.5:  # Pruning rounds its count.
        return f"it has under {LEAST_ZEROS:.0%} zeros"
    if nonzeros == 0:
        return "it is all zeros, as a layer that is yet to be trained"
    if nonzeros > MOST_NONZEROS:
        return f"it has over {MOST_NONZEROS:,} non-zeros"
    if not all(end.isfinite() for end in matrix.values.aminmax()):
        return "it has a NaN or an infinite weight"
    return None


def is_readable(tensor: Tensor) -> bool:
    plain = type(tensor) in _PLAIN or isinstance(tensor, _PLAIN[-1])
    return plain and not tensor.is_meta and 0 < tensor.numel() <= MOST_WEIGHTS


def _obstacles_within(module: nn.Module) -> Iterator[str]:
    kind = dense_class(module)
    base = base_class(kind) or kind
    for subclass in kind.__mro__:
        for name, member in vars(subclass).items() if subclass not in base.__mro__ else ():
            is_code = inspect.isroutine(member) or isinstance(member, property)
            if is_code and name not in _HARMLESS_METHODS:
                yield f"its class, {kind.__name__}, has its own {name}"
    forward = vars(module).get("forward")
    if (placing := vars(module).get("_hf_hook")) is not None:
        if type(placing).__name__ != "AlignDevicesHook" or placing.offload:
            yield "device_map offloads its weight, or has another hook on it"
        forward = module._old_forward
    if forward is not None and forward != base.forward.__get__(module):
        yield "its forward was replaced"
    for hook in (hook for hooks in _HOOKS for hook in getattr(module, hooks).values()):
        if not isinstance(hook, prune.BasePruningMethod):
            yield f"it has a hook, {getattr(hook, '__name__', type(hook).__name__)}"
        elif hook._tensor_name not in ("weight", "bias"):
            yield f"its {hook._tensor_name} is pruned"
    if parametrize.is_parametrized(module):
        for name in module.parametrizations.keys() - {"weight", "bias"}:
            yield f"its {name} is parametrized"
        if is_masked(module, "weight") or is_masked(module, "bias"):
            yield "it has both a parametrization and a mask"
    if not (tensors := sources(module)):
        yield "its weight is neither a parameter nor a buffer"
    for tensor in tensors:
        if not (type(tensor) in _PLAIN or isinstance(tensor, _PLAIN[-1])):
            yield f"its weight is a {type(tensor).__name__}"
        elif tensor.device.type not in ("cpu", "cuda"):
            yield f"its weight is on the device {tensor.device.type}"
        elif tensor.dtype not in TYPE_NAMES:
            yield f"its weight is {tensor.dtype}"
        elif tensor.numel() == 0:
            yield "its weight is empty"
        elif tensor.numel() > MOST_WEIGHTS or max(tensor.shape, default=1) > MOST_WIDTH:
            yield f"it has over {MOST_WEIGHTS:,} weights, or a side over {MOST_WIDTH:,}"


def _adapters(model: nn.Module) -> dict[nn.Module, str]:
    """PEFT's wrappers call their base layer, which can so be replaced."""
    found: dict[nn.Module, str] = {}
    for wrapper in model.modules():
        for name in getattr(type(wrapper), "adapter_layer_names", ()):
            if (adapter := wrapper._modules.get(name)) is not None:
                found |= dict.fromkeys(adapter.modules(), "it belongs to an adapter")
        if vars(wrapper).get("lora_variant"):
            found[wrapper.get_base_layer()] = "a variant of LoRA, such as DoRA, may read its weight"
    return found


def place_of(tensor: Tensor) -> Any:
    """The same for tensors that are one, or are the same view of the same memory."""
    if not has_address(tensor):
        return id(tensor)
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _sharers(model: nn.Module) -> dict[int, list[tuple[str, nn.Module]]]:
    """By each tensor's id, the names and the holders of all whose memory it meets."""
    spans = []
    for prefix, module in model.named_modules():
        for name, tensor in [*module._parameters.items(), *module._buffers.items()]:
            if tensor is None:
                continue
            space, start, size = "", id(tensor), 1
            if has_address(tensor):
                last = sum((n - 1) * s for n, s in zip(tensor.shape, tensor.stride(), strict=True))
                space, start = str(tensor.device), tensor.data_ptr()
                size = (last + 1) * tensor.element_size()
            holder = (f"{prefix}.{name}".lstrip("."), module)
            spans.append(((space, start), (space, start + size), id(tensor), holder))
    found: dict[int, list[tuple[str, nn.Module]]] = {}
    reached = ("", 0)
    for begin, end, key, holder in sorted(spans, key=lambda span: span[0]):
        if begin >= reached:
            group: list[tuple[str, nn.Module]] = []
        reached = max(reached, end)
        group.append(holder)
        found[key] = group
    return found

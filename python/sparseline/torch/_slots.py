"""The places in a model that hold a tensor, under the names that files know them by."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from torch import Tensor, nn

from .._core import InputError
from ._module import SparseLinear


class Slot(NamedTuple):
    module: nn.Module
    kind: Literal["_parameters", "_buffers", "__dict__"]
    name: str

    @property
    def table(self) -> dict[str, Any]:
        return getattr(self.module, self.kind)

    @property
    def tensor(self) -> Tensor:
        return self.table[self.name]

    @property
    def is_parameter(self) -> bool:
        return self.kind == "_parameters"

    @property
    def is_attribute(self) -> bool:
        return self.kind == "__dict__"

    @property
    def is_derived(self) -> bool:
        """A state dict leaves it out, because the module's constructor computes it."""
        return self.is_attribute or self.name in self.module._non_persistent_buffers_set

    def put(self, tensor: Tensor) -> None:
        self.table[self.name] = tensor


def prefixed_modules(model: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """Under each name that it has, less what torch.compile's wrapper adds."""
    for path, module in model.named_modules(remove_duplicate=False):
        yield (
            "".join(f"{part}." for part in path.split(".") if part not in ("", "_orig_mod")),
            module,
        )


def slots_of(model: nn.Module) -> dict[str, Slot]:
    slots = {}
    for prefix, module in prefixed_modules(model):
        _check_state_is_tensors(prefix, module)
        for kind in ("_parameters", "_buffers", "__dict__"):
            for name, value in getattr(module, kind).items():
                slot = Slot(module, kind, name)
                if isinstance(value, Tensor) and not _is_made_in_each_call(slot):
                    slots[prefix + name] = slot
    return slots


def _is_made_in_each_call(slot: Slot) -> bool:
    """By a hook, such as pruning's or weight_norm's."""
    stems = {name.rpartition("_")[0] for name in slot.module._parameters}
    return slot.is_attribute and slot.name in stems


def _check_state_is_tensors(prefix: str, module: nn.Module) -> None:
    for method in ("get_extra_state", "_save_to_state_dict"):
        if getattr(type(module), method) not in (
            getattr(nn.Module, method),
            getattr(SparseLinear, method),
        ):
            raise InputError(
                f"{prefix[:-1] or 'the model'} keeps state of its own, through {method}, which "
                "Sparseline's files do not hold; use state_dict() or torch.save"
            )

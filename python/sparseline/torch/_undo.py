import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from torch import nn

from ._module import SparseLinear


@contextlib.contextmanager
def undone_on_failure(modules: Iterable[nn.Module]) -> Iterator[None]:
    """Puts the modules back as they are now, if the block raises. So it holds their tensors."""
    modules = list(modules)
    owners = [*modules, *(module._packed for module in modules if isinstance(module, SparseLinear))]
    states = [(owner, type(owner), _state_of(owner)) for owner in owners]
    parameters = [p for module in modules for p in module.parameters(recurse=False)]
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    contents = [(tensor, tensor.data) for tensor in (*parameters, *gradients)]
    try:
        yield
    except BaseException:
        for owner, kind, state in states:
            owner.__class__, owner.__dict__ = kind, state
        for tensor, data in contents:
            if tensor.device != data.device:
                tensor.data = data
        raise


def _state_of(owner: object) -> dict[str, Any]:
    """With copies of its tables, which would otherwise keep alive what the block puts in them."""
    tables = ("_parameters", "_buffers")
    return {name: dict(value) if name in tables else value for name, value in vars(owner).items()}

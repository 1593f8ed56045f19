"""Reads a PyTorch model by calling it on rows that note what is done to them."""

import sys
import traceback
from typing import Any

from . import _core
from ._trace import Rows

_HINT = (
    "from_torch takes one chain of linear layers and activations. "
    "For any other model use sparseline.torch.accelerate(model)"
)


def _in_eval_mode(module: Any, name: str, names: dict[int, str]) -> Any:
    """A copy without wrappers, which shares the tensors. The caller's model is not touched."""
    nn = sys.modules["torch"].nn
    compiled = getattr(sys.modules.get("torch._dynamo.eval_frame"), "OptimizedModule", ())
    if isinstance(module, compiled):
        return _in_eval_mode(module._orig_mod, name, names)
    if type(module) in (nn.DataParallel, nn.parallel.DistributedDataParallel):
        return _in_eval_mode(module.module, name, names)
    what = f"{type(module).__name__} (module {name})" if name else type(module).__name__
    if isinstance(module, sys.modules["torch"].jit.ScriptModule):
        raise _core.InputError(
            f"{what} is TorchScript, which cannot be followed; export it to ONNX"
        )
    if "forward" in vars(module):  # That would call the original, in its own mode.
        raise _core.InputError(f"{what} has had its forward() replaced. {_HINT}")
    children = {
        key: None if child is None else _in_eval_mode(child, f"{name}.{key}".lstrip("."), names)
        for key, child in module._modules.items()
    }
    copy = object.__new__(type(module))
    vars(copy).update(vars(module), training=False, _compiled_call_impl=None, _modules=children)
    names[id(copy)] = what
    return copy


def read_module(model: Any) -> tuple[_core.Network, _core.Flattening]:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        raise TypeError(f"expected a torch.nn.Module, not {type(model).__name__}")
    names: dict[int, str] = {}
    model = _in_eval_mode(model, "", names)
    try:
        with torch.no_grad():
            result = model(Rows.of_any_shape())
        if not isinstance(result, Rows):
            raise _core.InputError(f"it returns a {type(result).__name__}, not one tensor of rows")
        return result.network()
    except MemoryError:
        raise
    except Exception as error:
        frames = traceback.walk_tb(error.__traceback__)
        callers = [id(model), *(id(frame.f_locals.get("self")) for frame, _ in frames)]
        where = next(names[caller] for caller in reversed(callers) if caller in names)
        raise _core.InputError(f"{where}: {str(error).rstrip('.')}. {_HINT}") from error

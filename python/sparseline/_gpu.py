"""CUDA tensors of PyTorch, of CuPy, and of any other library with DLPack."""

import contextlib
import sys
from typing import Any

from . import _core
from ._convert import is_torch

_DLPACK_CUDA = 2
_DLPACK_DEFAULT_STREAM = 1


def is_on_gpu(x: Any) -> bool:
    if is_torch(x):
        return bool(x.is_cuda)
    return hasattr(x, "__dlpack_device__") and x.__dlpack_device__()[0] == _DLPACK_CUDA


def gpu_of(x: Any) -> int:
    return int(x.device.index if is_torch(x) else x.__dlpack_device__()[1])


def making_current(x: Any) -> contextlib.AbstractContextManager[Any]:
    """Makes the GPU of a PyTorch or CuPy tensor current. Other libraries are left to the caller."""
    cupy = sys.modules.get("cupy")
    context: contextlib.AbstractContextManager[Any] = contextlib.nullcontext()
    if is_torch(x) and x.is_cuda:
        context = sys.modules["torch"].cuda.device(x.device)
    elif cupy is not None and isinstance(x, cupy.ndarray):
        context = cupy.cuda.Device(gpu_of(x))
    return context


class GpuInput:
    """A contiguous CUDA tensor, and the stream to work on."""

    def __init__(self, x: Any, stream: int | None) -> None:
        cupy = sys.modules.get("cupy")
        self._cupy = cupy if cupy is not None and isinstance(x, cupy.ndarray) else None
        self.stream = stream or 0
        if is_torch(x):
            x = x.detach().contiguous()
            self.stream = sys.modules["torch"].cuda.current_stream(x.device).cuda_stream
        elif self._cupy is not None:
            x = self._cupy.ascontiguousarray(x)
            self.stream = self._cupy.cuda.get_current_stream().ptr
        # Those libraries may reuse a temporary's memory once their current stream is done with it.
        if stream not in (None, self.stream):
            raise _core.InputError("make the stream current, as with torch.cuda.stream(), instead")
        self.tensor = x

    def empty(self, shape: tuple[int, ...], argument: str) -> Any:
        """A tensor of the same library and type. For other libraries, `argument` must give it."""
        if is_torch(self.tensor):
            return self.tensor.new_empty(shape)
        if self._cupy is not None:
            return self._cupy.empty(shape, self.tensor.dtype)
        raise TypeError(f"a CUDA tensor of the type {type(self.tensor).__name__} needs {argument}=")

    def capsule(self, tensor: Any) -> Any:
        """The producer makes the stream wait for whatever it still has to do to the tensor."""
        return tensor.__dlpack__(stream=self.stream or _DLPACK_DEFAULT_STREAM)

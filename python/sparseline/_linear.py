import math
import sys
import threading
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._convert import as_floats, as_matrix, choose, is_torch, type_name
from ._gpu import GpuInput, is_on_gpu

_TYPE_NAMES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}


class _HostWorkspace(threading.local):
    """One for each thread, which all layers share. New memory would fault in on every call."""

    memory: NDArray[np.uint8] = np.empty(0, np.uint8)

    def of(self, size: int) -> NDArray[np.uint8]:
        if self.memory.size < size:
            self.memory = np.empty(size, np.uint8)
        return self.memory


_host_workspace = _HostWorkspace()


class Linear:
    """`x @ weight.T + bias`, with the weight's non-zeros packed for one device.

    It is immutable, so threads may share it. Calls release the GIL, and track no gradients.

    Args:
        weight: [outputs][inputs], as in PyTorch: an array, a SciPy sparse matrix, or a tensor with
            DLPack. float64 and whole numbers on the host become float32. float16 and bfloat16
            stay as they are.
        bias: One number for each output.
        device: The default is where the weight lies.
        rows: The usual rows in a call. It picks the packing, and limits nothing.
        quantize: "int8" rounds the weight, and the inputs of each call. It is for the CPU.
        threads: On the CPU. The default is OpenMP's.
        strict_fp32: Multiply with FMA alone, and never as three TF32 products.
        keep_dense: For float16 and bfloat16 on a GPU, hold the dense weight too, for many rows.

    Raises:
        InputError: The weight or the bias has a wrong shape or type, or is not finite.
        DeviceError: The device is absent or short of memory.
    """

    def __init__(
        self,
        weight: Any,
        bias: Any = None,
        device: Literal["cpu", "cuda"] | None = None,
        rows: int | None = None,
        quantize: Literal["int8"] | None = None,
        *,
        threads: int | None = None,
        strict_fp32: bool = False,
        keep_dense: bool = False,
    ) -> None:
        self._compiled = _core.Linear(
            _as_weight(_known(weight)),
            _as_bias(_known(bias)),
            choose(_core.Device, "auto" if device is None else device, "the device"),
            rows or 0,
            threads or 0,
            strict_fp32,
            keep_dense,
            is_int8(quantize),
        )
        self._dtype = _TYPE_NAMES[self._compiled.type.name]

    @property
    def inputs(self) -> int:
        return self._compiled.inputs

    @property
    def outputs(self) -> int:
        return self._compiled.outputs

    @property
    def device(self) -> str:
        """Which of "cpu" and "cuda" it is on."""
        return self._compiled.device.name

    @property
    def nbytes(self) -> int:
        """What the packed weight takes on the device."""
        return self._compiled.bytes

    def workspace_bytes(self, rows: int) -> int:
        """Enough for any call with up to this many rows."""
        return self._compiled.workspace_bytes(rows)

    def describe(self, rows: int) -> str:
        """The kernel that a call with this many rows runs."""
        return self._compiled.describe(rows)

    def __call__(
        self, x: Any, *, out: Any = None, workspace: Any = None, stream: int | None = None
    ) -> Any:
        """Multiplies each row of `x`.

        Args:
            x: An array or a tensor of the layer's type, on its device. Its last dimension holds
                the inputs.
            out: A contiguous one to fill. It is needed for CUDA tensors that are neither PyTorch's
                nor CuPy's.
            workspace: A contiguous one of any type, with `workspace_bytes(rows)` bytes. It is
                needed only for those other tensors too.
            stream: For those other tensors, the handle of a CUDA stream. PyTorch's and CuPy's go on
                their library's current stream.

        Returns:
            A tensor like `x`, or else a NumPy array. On the GPU the work is only enqueued.
        """
        x = _known(x)
        if not hasattr(x, "dtype"):
            x = as_floats(x, "x")
        if tuple(x.shape[-1:]) != (self.inputs,):
            raise _core.InputError(
                f"x has the shape {tuple(x.shape)}, but the layer has {self.inputs} inputs"
            )
        shape = (*x.shape[:-1], self.outputs)
        self._check(x, "x")
        if out is not None:
            _check_writable(out, "out")
            view = _known(out)
            self._check(view, "out")
            if tuple(view.shape) != shape:
                raise _core.InputError(f"out has the shape {tuple(view.shape)}, and needs {shape}")
        if workspace is not None:
            _check_writable(workspace, "the workspace")
            self._check_device(workspace, "the workspace")
        if self.device == "cuda":
            return self._enqueue(GpuInput(x, stream), shape, out, workspace)
        if stream is not None:
            raise _core.InputError("a stream is for CUDA tensors, but x is on the host")
        x = _contiguous_on_host(x)
        if out is None:
            out = x.new_empty(shape) if is_torch(x) else np.empty(shape, x.dtype)
        if rows := math.prod(shape[:-1]):
            if workspace is None:
                workspace = _host_workspace.of(self.workspace_bytes(rows))
            self._compiled.run(x, out, workspace, 0)
        return out

    def _enqueue(self, x: GpuInput, shape: tuple[int, ...], out: Any, workspace: Any) -> Any:
        out = x.empty(shape, "out") if out is None else out
        if rows := math.prod(shape[:-1]):
            if workspace is None and (size := self.workspace_bytes(rows)):
                element_bytes = 4 if self._dtype == "float32" else 2
                workspace = x.empty((-(-size // element_bytes),), "workspace")
            lent = None if workspace is None else x.capsule(workspace)
            self._compiled.run(x.capsule(x.tensor), x.capsule(out), lent, x.stream)
        return out

    def _check(self, tensor: Any, name: str) -> None:
        self._check_device(tensor, name)
        if type_name(tensor) != self._dtype:
            raise _core.InputError(f"{name} is {type_name(tensor)}, but the layer is {self._dtype}")

    def _check_device(self, tensor: Any, name: str) -> None:
        if (device := "cuda" if is_on_gpu(tensor) else "cpu") != self.device:
            raise _core.InputError(f'{name} is on "{device}", but the layer is on "{self.device}"')

    def __repr__(self) -> str:
        return f"<sparseline.Linear: {self.inputs} to {self.outputs}, on {self.device}>"


def is_int8(quantize: object) -> bool:
    if quantize not in (None, "int8"):
        raise _core.InputError(f'quantize must be None or "int8", not {quantize!r}')
    return quantize is not None


def _known(tensor: Any) -> Any:
    """Another library's tensor on the host becomes NumPy's view of it, which may be read-only."""
    if hasattr(tensor, "__dlpack__") and not (
        isinstance(tensor, np.ndarray) or is_torch(tensor) or is_on_gpu(tensor)
    ):
        return np.from_dlpack(tensor)
    return tensor


def _check_writable(tensor: Any, name: str) -> None:
    if not hasattr(tensor, "__dlpack__") or (
        isinstance(tensor, np.ndarray) and not tensor.flags.writeable
    ):
        raise _core.InputError(f"{name} must be a writable array or tensor")


def _contiguous_on_host(x: Any) -> Any:
    if is_torch(x):
        return (
            (x if x.layout == sys.modules["torch"].strided else x.to_dense()).detach().contiguous()
        )
    if hasattr(x, "toarray"):
        x = x.toarray()
    return np.require(x, requirements=["C_CONTIGUOUS", "ALIGNED"])


def _as_weight(weight: Any) -> Any:
    if hasattr(weight, "shape") and len(weight.shape) != 2:
        raise _core.InputError(
            f"the weight must have two dimensions, not the shape {tuple(weight.shape)}"
        )
    if is_on_gpu(weight):
        on_gpu = GpuInput(weight, None)
        return on_gpu.capsule(on_gpu.tensor)
    if hasattr(weight, "dtype") and type_name(weight) in ("float16", "bfloat16"):
        return _contiguous_on_host(weight)
    return as_matrix(weight, "the weight")


def _as_bias(bias: Any) -> NDArray[np.float32]:
    if bias is None:
        return np.empty(0, np.float32)
    values = as_floats(bias.get() if is_on_gpu(bias) and hasattr(bias, "get") else bias, "the bias")
    if values.ndim != 1 or values.size == 0:
        raise _core.InputError(f"the bias must be a vector, not of the shape {values.shape}")
    return values

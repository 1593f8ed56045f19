import math
import sys
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from . import _core
from ._convert import as_floats, as_matrix, batch_shape, choose, is_scipy, is_torch
from ._gpu import GpuInput, is_on_gpu, making_current

if TYPE_CHECKING:
    from ._network import Network


class Engine:
    """A network, planned and loaded on one device.

    Calls release the GIL. Separate engines run side by side; calls to one take turns.

    Args:
        network: What to run.
        device: "auto" takes the one on which calls with `rows` rows from the host should be
            faster. "reference" is slow float64.
        rows: The usual rows in a call. It guides the choice of kernels, and limits nothing.
        threads: On the CPU. The default is OpenMP's.
        precision: "fp16" keeps activations in half precision, on the GPU only.
        merge_duplicates: For SciPy input, compute bit-identical rows once.
        memory: The bytes of the device for the plan and the rows in flight. The default is what
            it has free. What does not fit goes in slices.
        strict_fp32: Multiply with FMA alone, and never as three TF32 or fp16 products.

    Raises:
        DeviceError: The device is absent or short of memory.
    """

    def __init__(
        self,
        network: "Network",
        *,
        device: Literal["auto", "cpu", "cuda", "reference"] = "auto",
        rows: int = 1024,
        threads: int | None = None,
        precision: Literal["fp32", "fp16"] = "fp32",
        merge_duplicates: bool = False,
        memory: int | None = None,
        strict_fp32: bool = False,
    ) -> None:
        self._inputs, self._outputs = network.inputs, network.outputs
        self._flattens = network._flattens
        self._compiled = _core.Engine(
            network._compiled,
            choose(_core.Device, device, "the device"),
            choose(_core.Precision, precision, "the precision"),
            threads or 0,
            rows,
            merge_duplicates,
            memory or 0,
            strict_fp32,
        )

    @property
    def device(self) -> str:
        """Which of "cpu", "cuda" and "reference" it is on."""
        return self._compiled.device.name

    @property
    def device_reason(self) -> str:
        """One line on why "auto" chose that device. Empty if the device was asked for."""
        return self._compiled.device_reason

    def __call__(self, x: Any, *, out: Any = None, stream: int | None = None) -> Any:
        """Runs the network on each row of `x`.

        Args:
            x: Anything that NumPy takes, a SciPy sparse matrix, or a float32 CUDA tensor with
                DLPack. Its last dimension holds the inputs, or else all but its first do.
            out: A contiguous float32 array to fill, where `x` lies. It is needed for CUDA tensors
                that are neither PyTorch's nor CuPy's.
            stream: For those other tensors, the handle of a CUDA stream. PyTorch's and CuPy's go on
                their library's current stream.

        Returns:
            Dense float32 rows: a tensor like `x`, or else a NumPy array. On the GPU the work is
            only enqueued, and no data passes through the host.
        """
        if is_on_gpu(x):
            with making_current(x):
                return self._enqueue(x, out, stream)
        if stream is not None:
            raise _core.InputError("a stream is for CUDA tensors, but the input is on the host")
        sparse = is_scipy(x)
        rows = x if sparse else as_floats(x, "the input")
        shape = (*batch_shape(rows.shape, self._inputs, self._flattens), self._outputs)
        if out is None:
            result = (np.zeros if sparse else np.empty)(shape, np.float32)
        else:
            result = out.numpy() if is_torch(out) and not is_on_gpu(out) else out
            if not isinstance(result, np.ndarray) or not result.flags.writeable:
                raise TypeError("out must be a writable NumPy array or tensor on the host")
            _check_out(result, shape, result.flags.c_contiguous)
            if sparse:
                if np.may_share_memory(result, getattr(x, "data", ())):
                    raise _core.InputError("the output overlaps the input")
                result.fill(0)
        flat = result.reshape(-1, self._outputs)
        if sparse:
            self._compiled.run_sparse(as_matrix(rows.reshape(-1, self._inputs), "the input"), flat)
        else:
            self._compiled.run_dense(rows.reshape(-1, self._inputs), flat)
        if out is not None:
            return out
        return sys.modules["torch"].from_numpy(result) if is_torch(x) else result

    def _enqueue(self, x: Any, out: Any, stream: int | None) -> Any:
        if self.device != "cuda":
            raise _core.InputError(f'a CUDA tensor needs device="cuda", not "{self.device}"')
        if not str(x.dtype).endswith("float32"):
            raise TypeError(f"a CUDA tensor must be float32, not {x.dtype}")
        shape = (*batch_shape(tuple(x.shape), self._inputs, self._flattens), self._outputs)
        on_gpu = GpuInput(x, stream)
        out = on_gpu.empty(shape, "out") if out is None else out
        if not is_on_gpu(out):
            raise TypeError("out must be a CUDA tensor, as the input is")
        _check_out(out, shape, contiguous=True)
        if math.prod(shape) > 0:
            self._compiled.enqueue(
                on_gpu.capsule(on_gpu.tensor), on_gpu.capsule(out), on_gpu.stream
            )
        return out

    def __repr__(self) -> str:
        return f"<sparseline.Engine on {self._compiled.device_name}>"


def _check_out(out: Any, shape: tuple[int, ...], contiguous: bool) -> None:
    if tuple(out.shape) != shape or not str(out.dtype).endswith("float32") or not contiguous:
        raise _core.InputError(f"out must be contiguous float32 of the shape {shape}")

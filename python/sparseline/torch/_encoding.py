"""A weight in a form that belongs to no device or kernel. docs/pytorch.md gives the layout."""

import dataclasses
import math
from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray

from .._core import InputError

TYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
TYPE_NAMES = {dtype: name for name, dtype in TYPES.items()}

# NumPy has no bfloat16, so values travel as whole numbers of their size.
_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_SKIP = 255


@dataclasses.dataclass(frozen=True)
class Matrix:
    """[outputs][inputs], with its zeros. If it has scales, one for each output, it is in int8."""

    values: torch.Tensor
    dtype: torch.dtype
    scales: torch.Tensor | None = None

    def dense(self) -> torch.Tensor:
        values = self.values if self.scales is None else self.values * self.scales[:, None]
        return values.to(self.dtype)


def encode(matrix: Matrix) -> dict[str, torch.Tensor]:
    """The non-zeros of a matrix on the host, and their places in whichever form is shorter."""
    bits = _bits_of(matrix.values)
    kept = bits != 0
    values = bits[kept]
    parts = {"values": torch.from_numpy(values).view(matrix.values.dtype)}
    if values.size + bits.size // _SKIP < bits.size // 8:
        parts["gaps"] = torch.from_numpy(_gaps_between(np.flatnonzero(kept)))
    else:
        parts["bitmask"] = torch.from_numpy(np.packbits(kept, axis=1, bitorder="little"))
    if matrix.scales is not None:
        parts["scales"] = matrix.scales
    return parts


def decode(parts: Mapping[str, torch.Tensor], shape: tuple[int, int], dtype: torch.dtype) -> Matrix:
    values, scales = parts["values"], parts.get("scales")
    if values.dtype != (dtype if scales is None else torch.int8):
        raise InputError(f"its values are {values.dtype}, which does not fit the rest")
    if scales is not None and (scales.dtype, scales.shape) != (torch.float32, shape[:1]):
        raise InputError(f"it needs {shape[0]} scales in float32")
    if "gaps" in parts:
        return Matrix(_from_gaps(values, parts["gaps"], shape), dtype, scales)
    return Matrix(from_bitmask(values, parts["bitmask"], shape), dtype, scales)


def from_bitmask(
    values: torch.Tensor, bitmask: torch.Tensor, shape: tuple[int, int]
) -> torch.Tensor:
    needed = (shape[0], -(-shape[1] // 8))
    if (bitmask.dtype, bitmask.shape) != (torch.uint8, needed):
        raise InputError(f"its bitmask must be uint8, of the shape {needed}")
    kept = np.unpackbits(bitmask.numpy(), axis=1, count=shape[1], bitorder="little").view(bool)
    return _scattered(values, kept.reshape(-1), int(np.count_nonzero(kept)), shape)


def _from_gaps(values: torch.Tensor, gaps: torch.Tensor, shape: tuple[int, int]) -> torch.Tensor:
    if (gaps.dtype, gaps.ndim) != (torch.uint8, 1):
        raise InputError("its gaps must be a vector of uint8")
    has_value = gaps.numpy() != _SKIP
    places = np.cumsum(gaps.numpy() + has_value, dtype=np.int64)[has_value] - 1
    if places.size and places[-1] >= math.prod(shape):
        raise InputError("its gaps lead past its end")
    return _scattered(values, places, places.size, shape)


def _gaps_between(places: NDArray[np.intp]) -> NDArray[np.uint8]:
    skips, rest = np.divmod(np.diff(places, prepend=-1) - 1, _SKIP)
    gaps = np.full(places.size + skips.sum(), _SKIP, np.uint8)
    gaps[np.cumsum(skips + 1) - 1] = rest
    return gaps


def _scattered(
    values: torch.Tensor, places: NDArray[np.bool_ | np.int64], count: int, shape: tuple[int, int]
) -> torch.Tensor:
    if values.numel() != count:
        raise InputError(f"it has {values.numel()} values for {count} places")
    bits = _bits_of(values).reshape(-1)
    dense = np.zeros(math.prod(shape), bits.dtype)
    dense[places] = bits
    return torch.from_numpy(dense).view(values.dtype).view(shape)


def _bits_of(values: torch.Tensor) -> NDArray[np.signedinteger]:
    return values.view(_BITS[values.element_size()]).numpy()

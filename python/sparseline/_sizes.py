"""The sizes of a traced input, which are not known."""

import operator
import sys
import traceback
import warnings
from typing import NoReturn, SupportsIndex

from ._core import InputError

# Primes stand in for them, so a size that came from one shows it as a factor. They are so large
# that a tensor of such a size fails at once to be allocated.
ANY_ROWS, ANY_WIDTH = 2**61 - 1, 2**61 - 31


def is_open(size: int) -> bool:
    return size != 0 and (size % ANY_ROWS == 0 or size % ANY_WIDTH == 0)


def refuse_size(*_: object) -> NoReturn:
    raise InputError("it depends on a size of its input, which is not known")


class OpenSize:
    """It may go into a shape, but must not steer the model. An int could not prevent that."""

    def __init__(self, size: int) -> None:
        self._size = size

    def __index__(self) -> int:
        return self._size

    def __mul__(self, factor: object) -> "OpenSize":
        if not isinstance(factor, int | OpenSize):
            refuse_size()
        return OpenSize(self._size * operator.index(factor))

    __rmul__ = __mul__
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = refuse_size
    __add__ = __radd__ = __sub__ = __rsub__ = __floordiv__ = __mod__ = refuse_size
    __float__ = __pow__ = __truediv__ = __rtruediv__ = refuse_size


class Shape(tuple[SupportsIndex, ...]):
    """The sizes as a model sees them."""

    _has_open_rank = False

    @classmethod
    def of(cls, sizes: tuple[int, ...], has_open_rank: bool) -> "Shape":
        shape = cls(OpenSize(size) if is_open(size) else size for size in sizes)
        shape._has_open_rank = has_open_rank
        return shape

    def __len__(self) -> int:
        askers = (
            frame.f_globals.get("__name__", "")
            for frame, _ in traceback.walk_stack(sys._getframe())
        )
        asker = next(name for name in askers if not name.startswith("sparseline."))
        # PyTorch's own modules only check it.
        if self._has_open_rank and not asker.startswith("torch."):
            warnings.warn(
                "the model asks how many dimensions its input has, and two are assumed; if it "
                "computes something else for others, export it to ONNX",
                RuntimeWarning,
                stacklevel=1,
            )
        return super().__len__()

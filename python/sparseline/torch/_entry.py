import contextlib
import dataclasses
from collections.abc import Callable, Iterator

from safetensors import SafetensorError
from torch import Tensor

from .._core import InputError
from ._encoding import Matrix


@dataclasses.dataclass(frozen=True)
class StoredLayer:
    read: Callable[[], Matrix]
    transposed: bool
    rows: int | None


@dataclasses.dataclass(eq=False)
class Entry:
    """A tensor in a file, which has not been read yet. Tied names share one."""

    shape: tuple[int, ...]
    read: Callable[[], Tensor]
    layer: StoredLayer | None = None
    is_derived: bool = False


@contextlib.contextmanager
def blaming(what: object) -> Iterator[None]:
    """Names the file or the tensor in what goes wrong with it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{what}: {error}") from None
    except (SafetensorError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{what}: it is damaged, or of another kind ({error!r})") from error

from collections.abc import Collection, Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def with_progress(items: Collection[Item], doing: str) -> Iterable[Item]:
    """Shows a bar on stderr once the work has taken two seconds."""
    return tqdm(items, desc=doing, unit="weight", delay=2, mininterval=0.5)

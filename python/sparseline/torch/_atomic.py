import contextlib
import fcntl
import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .._core import InputError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a name to write to. Whatever happens, `path` is the old file or the whole new one."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file")
    path = path.resolve()
    prefix = f".{path.name[:50]}.saving-"
    for abandoned in path.parent.glob(glob.escape(prefix) + "*/lock"):
        # The lock of a process that was killed is free.
        with contextlib.suppress(OSError), abandoned.open("r+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(abandoned.parent)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {path.parent}")
    with (
        tempfile.TemporaryDirectory(prefix=prefix, dir=path.parent) as folder,
        Path(folder, "unlocked").open("w") as lock,
    ):
        fcntl.flock(lock, fcntl.LOCK_EX)
        locked = Path(lock.name).rename(Path(folder, "lock"))
        new = Path(folder, "new")
        yield new
        shutil.copymode(path if path.exists() else locked, new)
        with new.open("rb") as written:
            os.fsync(written.fileno())
        new.replace(path)

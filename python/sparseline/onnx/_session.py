"""Sessions of ONNX Runtime that have Sparseline as an execution provider."""

from __future__ import annotations

import ctypes
import functools
import os
import threading
import weakref
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, SessionOptions

_PROVIDER = "SparselineExecutionProvider"
# From this release on, a session takes a plugin by its name, which leaves the options as they are.
_OLDEST_RUNTIME = (1, 25)

_registering = threading.Lock()
_summaries: weakref.WeakKeyDictionary[InferenceSession, str] = weakref.WeakKeyDictionary()


def library_path() -> Path:
    """The execution provider, which ONNX Runtime can load from any language."""
    path = Path(str(files("sparseline.onnx") / "libsparseline_onnxruntime.so"))
    if not path.is_file():
        raise ImportError(
            "Sparseline was built without the headers of ONNX Runtime, so it has no execution "
            "provider. In its source folder, run `make setup` with micromamba, mamba or conda "
            "on the PATH, and then `pip install .` again."
        )
    return path


@functools.cache
def _registered_library() -> ctypes.CDLL:
    path = str(library_path())
    needed = "sparseline.onnx needs the package onnxruntime, {}.{} or later".format(
        *_OLDEST_RUNTIME
    )
    try:
        import onnxruntime
    except ModuleNotFoundError as error:
        raise ImportError(needed) from error
    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < _OLDEST_RUNTIME:
        raise ImportError(f"{needed}, not {onnxruntime.__version__}")
    if _PROVIDER not in {device.ep_name for device in onnxruntime.get_ep_devices()}:
        onnxruntime.register_execution_provider_library(_PROVIDER, path)
    library = ctypes.CDLL(path)
    library.SparselineSummary.restype = ctypes.c_char_p
    return library


def session(
    model: str | bytes | os.PathLike[str],
    options: SessionOptions | None = None,
    *,
    rows: int | None = None,
    min_speedup: float | None = None,
) -> InferenceSession:
    """An ordinary session on the CPU, whose products with pruned weights run on Sparseline.

    `rows` is the usual number of rows in a product, such as batch size times tokens, for a model
    that does not fix it. A product is taken if it is expected to be `min_speedup` times as fast.
    """
    with _registering:
        library = _registered_library()
    from onnxruntime import InferenceSession

    settings = {
        "threads": None if options is None else max(options.intra_op_num_threads, 0),
        "rows": rows,
        "min_speedup": min_speedup,
    }
    given = {name: value for name, value in settings.items() if value is not None}
    # With the fallback, an error would be printed, and the model would run without Sparseline.
    providers = [(_PROVIDER, given), "CPUExecutionProvider"]
    made = InferenceSession(model, options, providers, enable_fallback=False)
    _summaries[made] = library.SparselineSummary().decode(errors="replace")
    return made


def summary(session: InferenceSession) -> str:
    """For people: each product with a weight, and why it was taken or left to ONNX Runtime."""
    if session not in _summaries:
        raise ValueError("this session was not made by sparseline.onnx.session")
    return _summaries[session]

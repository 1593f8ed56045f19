"""One model in plain ONNX Runtime and with Sparseline, each in a process of its own."""

import ctypes
import multiprocessing
import platform
import re
import statistics
import time
import zipfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._session import session, summary

_TURNS = 10
_UNITS = {
    "avx2": "AVX2",
    "avx_vnni": "AVX-VNNI",
    "avx512f": "AVX-512",
    "avx512_vnni": "AVX-512 VNNI",
    "amx_int8": "AMX",
}


@dataclass(frozen=True)
class Terms:
    """What both sides are given."""

    model: Path
    sizes: dict[str, int]
    inputs: Path | None
    threads: int
    rows: int | None
    min_speedup: float | None
    seconds: float
    amx: bool
    disabled_optimizers: list[str]


@dataclass(frozen=True)
class Figures:
    load_seconds: float
    run_seconds: float
    resident_bytes: int
    peak_bytes: int


@dataclass(frozen=True)
class Result:
    plain: Figures
    sparseline: Figures
    difference: float
    summary: str
    machine: str


def contest(terms: Terms) -> Result:
    """The sides take turns, so that both see the same machine. A run's time is the median."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as plain, ProcessPoolExecutor(1, spawn) as ours:
        expected, _ = plain.submit(_start, terms, False).result()
        found, text = ours.submit(_start, terms, True).result()
        for side in [plain, ours] * _TURNS:
            side.submit(_take_turn, terms.seconds / _TURNS).result()
        figures = [side.submit(_finish).result() for side in (plain, ours)]
        machine = plain.submit(_describe_machine, terms.amx).result()
    return Result(figures[0], figures[1], _difference(found, expected), text, machine)


def _describe_machine(amx: bool) -> str:
    """With the instructions that decide how fast dense int8 is."""
    import onnxruntime

    facts = dict(re.findall(r"^(.+?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    flags = facts.get("flags", "").split()
    units = [unit for flag, unit in _UNITS.items() if flag in flags]
    if "AMX" in units and not amx:
        units[-1] = "AMX turned off"
    name = facts.get("model name", platform.machine())
    return ", ".join([f"ONNX Runtime {onnxruntime.__version__} on {name}", *units])


def _difference(found: list[Any], expected: list[Any]) -> float:
    """The largest over the outputs of |found - expected| / |expected|, in the Euclidean norm."""
    differences = [
        np.linalg.norm(a.astype(float) - b) / (np.linalg.norm(b.astype(float)) or 1)
        for a, b in zip(found, expected, strict=True)
        if isinstance(b, np.ndarray) and b.dtype.kind in "fiu"
    ]
    return float(np.max(differences, initial=0))


class _Side:
    def __init__(self, terms: Terms, with_sparseline: bool) -> None:
        if not terms.amx:
            _give_up_amx()
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = terms.threads
        if names := ";".join(terms.disabled_optimizers):
            options.add_session_config_entry("optimization.disable_specified_optimizers", names)
        self.bytes_before = _memory("VmRSS")
        start = time.perf_counter()
        self.session = (
            session(terms.model, options, rows=terms.rows, min_speedup=terms.min_speedup)
            if with_sparseline
            else onnxruntime.InferenceSession(terms.model, options, ["CPUExecutionProvider"])
        )
        self.load_seconds = time.perf_counter() - start
        self.inputs = _arrays_in(terms.inputs, self.session) if terms.inputs else {}
        for wanted in self.session.get_inputs():
            if wanted.name not in self.inputs:
                self.inputs[wanted.name] = _made_up(wanted, terms.sizes)
        self.times: list[float] = []

    def run(self) -> list[Any]:
        return list(self.session.run(None, self.inputs))


_side: _Side  # Of this process.


def _start(terms: Terms, with_sparseline: bool) -> tuple[list[Any], str]:
    global _side
    try:
        _side = _Side(terms, with_sparseline)
        return _side.run(), summary(_side.session) if with_sparseline else ""
    except Exception as error:  # ONNX Runtime's errors have no base of their own.
        raise ValueError(f"{terms.model}: {error}") from None


def _take_turn(seconds: float) -> None:
    _side.run()  # The other side has had the caches, and its threads may still be spinning.
    now = time.perf_counter()
    end = now + seconds
    while now <= end:
        start = now
        _side.run()
        now = time.perf_counter()
        _side.times.append(now - start)


def _finish() -> Figures:
    resident, peak = (_memory(name) - _side.bytes_before for name in ("VmRSS", "VmHWM"))
    return Figures(_side.load_seconds, statistics.median(_side.times), resident, peak)


def _arrays_in(path: Path, wanting: Any) -> dict[str, NDArray[Any]]:
    names = [wanted.name for wanted in wanting.get_inputs()]
    with path.open("rb") as file:
        arrays = dict(np.load(path)) if zipfile.is_zipfile(file) else {}
    if not arrays.keys() & names:
        raise ValueError(f"{path} is not an .npz with an array named {' or '.join(names)}")
    return arrays


def _made_up(wanted: Any, sizes: dict[str, int]) -> NDArray[Any]:
    """Seeded noise, or ones for tokens and masks."""
    if not (tensor := re.fullmatch(r"tensor\((\w+)\)", wanted.type)):
        raise ValueError(f"the input {wanted.name} is not a tensor")
    for size in wanted.shape:
        if not isinstance(size, int) and size not in sizes:
            how = f"--size {size}=N" if size else "--inputs"
            raise ValueError(f"the input {wanted.name} has the shape {wanted.shape}, so give {how}")
    shape = [sizes.get(size, size) for size in wanted.shape]
    dtype = np.dtype("float32" if tensor[1] == "float" else tensor[1])
    if dtype.kind == "f":
        return np.random.default_rng(0).standard_normal(shape).astype(dtype)
    return np.ones(shape, dtype)


def _memory(name: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(name))


class _SignalStack(ctypes.Structure):
    _fields_ = (("start", ctypes.c_void_p), ("flags", ctypes.c_int), ("size", ctypes.c_size_t))


_small_stack = ctypes.create_string_buffer(8192)


def _give_up_amx() -> None:
    """ONNX Runtime has no switch, but Linux grants no AMX if its tiles overflow a signal stack."""
    stack = _SignalStack(ctypes.addressof(_small_stack), 0, len(_small_stack))
    if ctypes.CDLL(None).sigaltstack(ctypes.byref(stack), None) != 0:
        raise OSError("AMX could not be turned off")

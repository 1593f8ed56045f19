"""Times ONNX models in plain ONNX Runtime and with Sparseline, and compares their outputs."""

import argparse
import dataclasses
import json
from pathlib import Path

from ._contest import Result, Terms, contest

EXAMPLE = "Example: python -m sparseline.onnx pruned.onnx --size batch=1 --size tokens=128"


def size(text: str) -> tuple[str, int]:
    name, _, number = text.rpartition("=")
    if not name or int(number) < 0:
        raise ValueError(text)
    return name, int(number)


def seconds(text: str) -> float:
    if not 0 <= float(text) <= 3600:
        raise ValueError(text)
    return float(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m sparseline.onnx", None, __doc__, EXAMPLE)
    add = parser.add_argument
    add("models", nargs="+", type=Path, metavar="MODEL")
    add("--size", type=size, action="append", default=[], metavar="NAME=N", help="of an open axis")
    add("--inputs", type=Path, metavar="FILE.npz", help="in place of noise, or ones for integers")
    add("--threads", type=int, default=0, help="by default, one for each core")
    add("--rows", type=int, help="as in session()")
    add("--min-speedup", type=float, help="as in session()")
    add("--seconds", type=seconds, default=2, help="to time each side for (default: 2)")
    add("--no-amx", action="store_true", help="run as on a processor that has no AMX")
    add("--disable", action="append", default=[], metavar="OPTIMIZER", help="one of ONNX Runtime's")
    add("--summary", action="store_true", help="list each product, and why it was taken or left")
    add("--json", action="store_true", help="print an object for each model, one a line")
    return parser


def text_of(model: Path, result: Result, whole_summary: bool) -> str:
    summary = result.summary if whole_summary else result.summary.rpartition("\n")[2]
    lines = [f"{model}", result.machine, summary]
    lines.append(f"{'':12}{'Run':>13}{'Load':>10}{'Memory':>10}{'Peak':>10}")
    for name, side in ("ONNX Runtime", result.plain), ("Sparseline", result.sparseline):
        lines.append(
            f"{name:12}{1e3 * side.run_seconds:10.3f} ms{side.load_seconds:8.2f} s"
            f"{side.resident_bytes / 1e6:7.0f} MB{side.peak_bytes / 1e6:7.0f} MB"
        )
    speedup = result.plain.run_seconds / result.sparseline.run_seconds
    lines.append(f"{speedup:.2f} times as fast. The outputs differ by {result.difference:.1e}.\n")
    return "\n".join(lines)


def main() -> None:
    parser = make_parser()
    given = parser.parse_args()
    for model in given.models:
        terms = Terms(
            model=model,
            sizes=dict(given.size),
            inputs=given.inputs,
            threads=given.threads,
            rows=given.rows,
            min_speedup=given.min_speedup,
            seconds=given.seconds,
            amx=not given.no_amx,
            disabled_optimizers=given.disable,
        )
        try:
            result = contest(terms)
        except ValueError as error:
            parser.exit(2, f"{parser.prog}: {error}\n")
        record = json.dumps({"model": str(model), **dataclasses.asdict(result)})
        print(record if given.json else text_of(model, result, given.summary), flush=True)


if __name__ == "__main__":
    main()

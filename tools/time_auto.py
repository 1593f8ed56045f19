"""Times `auto` beside the CPU and the GPU, by the wall clock.

    time_auto.py {command,engine} NETWORK INPUT.npz ROWS...

`command` is a whole `sparseline run`. `engine` is a loaded engine's call on a NumPy array.
"""

import argparse
import functools
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from typing import Literal, get_args

import scipy.sparse  # type: ignore[import-untyped]

import sparseline

Device = Literal["cpu", "cuda", "auto"]
ROUNDS = 5
LEAST_SECONDS = 0.01

# It does the work once, and names the device that did it.
Work = Callable[[], str]


def command(network: str, inputs: str, device: Device) -> Work:
    words = ["sparseline", "run", network, inputs, "--device", device, "--json"]
    return lambda: str(json.loads(subprocess.check_output(words))["device"])


load_network = functools.cache(sparseline.Network.load)


def engine(network: str, inputs: str, device: Device) -> Work:
    x = scipy.sparse.load_npz(inputs).toarray()
    loaded = sparseline.Engine(load_network(network), device=device, rows=len(x))
    y = loaded(x)

    def call() -> str:
        loaded(x, out=y)
        return loaded.device

    return call


def seconds_of(work: Work) -> tuple[float, str]:
    samples: list[float] = []
    while sum(samples) < LEAST_SECONDS:
        start = time.perf_counter()
        device = work()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples), device


def compare(works: list[Work]) -> str:
    # A machine's speed drifts, so the devices take turns.
    rounds = [[seconds_of(work) for work in works] for _ in range(ROUNDS)]
    cpu, cuda, auto = (statistics.median(s for s, _ in own) for own in zip(*rounds, strict=True))
    return (
        f"cpu {1e3 * cpu:.4g} ms, cuda {1e3 * cuda:.4g} ms, auto {1e3 * auto:.4g} ms "
        f"on {rounds[-1][-1][1]}: {auto / min(cpu, cuda):.2f} of the better"
    )


def main() -> None:
    ways = {"command": command, "engine": engine}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("way", choices=ways)
    parser.add_argument("network")
    parser.add_argument("input")
    parser.add_argument("rows", type=int, nargs="+")
    asked = parser.parse_args()
    inputs = scipy.sparse.load_npz(asked.input)
    for rows in asked.rows:
        with tempfile.NamedTemporaryFile(suffix=".npz") as file:
            scipy.sparse.save_npz(file.name, inputs[:rows], compressed=False)
            works = [
                ways[asked.way](asked.network, file.name, device) for device in get_args(Device)
            ]
            print(f"{rows} rows: {compare(works)}", flush=True)


if __name__ == "__main__":
    main()

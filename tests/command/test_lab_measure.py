"""The lab's measurements: that they run, and what they report. No test here judges a speed."""

import json
import re
import xml.etree.ElementTree as ET

import pytest
from pytest import approx  # noqa: PT013


@pytest.fixture(params=["cpu", "cuda", "opencl"])
def probe(request, sparseline):
    found = sparseline.json("lab", "bandwidth", "--list")
    if request.param not in [device["device"] for device in found["devices"]]:
        pytest.skip("; ".join(found["notes"]))
    return request.param


@pytest.mark.parametrize(("arguments", "floats"), [(["1k", 3, 2], 1024), ([1003, 3, 5], 1003)])
def test_the_copy_follows_the_formula(sparseline, probe, arguments, floats):
    found = sparseline.json("lab", "bandwidth", *arguments, "--device", probe)
    kernel, host, _ = found["rates"]
    moved = 2 * 4 * floats * arguments[2] * 3
    assert kernel["moved_bytes"] == host["moved_bytes"] == moved
    assert kernel["gbytes_per_second"] == approx(moved / kernel["seconds"] / 1e9)


def test_stream_sweep_and_transfers(sparseline, probe, tmp_path):
    found = sparseline.json(
        *("lab", "bandwidth", "--device", probe, "--tests", "stream,sweep,transfer"),
        *("--stream-size", "64K", "--from", "4M", "--to", "8M", "--svg", "chart.svg"),
    )
    rates = {
        test: [r for r in found["rates"] if r["test"] == test]
        for test in ["stream", "sweep", "transfer"]
    }
    words = [(rate["kernel"], rate["moved_bytes"] / 8 / 65536) for rate in rates["stream"]]
    assert words == [("Copy", 2), ("Scale", 2), ("Add", 3), ("Triad", 3)]
    updates = [rate for rate in rates["sweep"] if rate["kernel"] == "update"]
    assert len(updates) > 1
    assert all(
        4 << 20 <= r["working_set_bytes"] == r["moved_bytes"] / 2 <= 8 << 20 for r in updates
    )
    latencies = [rate for rate in rates["transfer"] if rate["working_set_bytes"] == 4]
    assert len(latencies) == (0 if probe == "cpu" else 4)
    assert "sweep: update" in ET.parse(tmp_path / "chart.svg").getroot().itertext()


@pytest.mark.parametrize(("size", "floats"), [("512M", 1 << 29), ("1G", 1 << 30), ("5g", 5 << 30)])
def test_large_sizes_do_not_overflow_and_are_refused_before_allocating(sparseline, size, floats):
    message = sparseline.error("lab", "bandwidth", size, 1, 60000, "--device", "cpu")
    assert re.search(f"of {floats} floats needs .* of memory, but .* free", message)


@pytest.mark.parametrize("size", ["0", "-1", "K", "1.5M", "16MB", "1e6", "9999999999G"])
def test_other_sizes_are_refused(sparseline, size):
    assert size in sparseline.error("lab", "bandwidth", size)


def test_a_start_above_the_limit_or_a_missing_device_is_named(sparseline, no_gpu_because):
    assert "above its limit" in sparseline.error("lab", "bandwidth", "--from", "64M", "--to", "32M")
    assert "OpenCL" in sparseline.error("lab", "bandwidth", "1k", "--opencl", "99:0", status=3)
    if no_gpu_because:
        assert "CUDA" in sparseline.error("lab", "roofline", "--device", "cuda", status=3)


CONFIG = """# A config
ERT_RESULTS Results.here
ERT_CFLAGS
ERT_FLOPS 1,3-4  # the ladder
ERT_PRECISION FP32
ERT_MEMORY_MAX 4400000
ERT_WORKING_SET_MIN 1000
ERT_WSS_MULT 4
ERT_OPENMP True
ERT_OPENMP_THREADS 1-8
ERT_PROCS_THREADS 1
ERT_GPU_BLOCKS 100,200
ERT_GPU_THREADS 128,256
ERT_BLOCKS_THREADS 25600
ERT_SPEC_GBYTES_DRAM 102.4
"""


def test_a_roofline_by_an_ert_config(sparseline, device, tmp_path):
    (tmp_path / "config").write_text(CONFIG + f"ERT_GPU {device == 'cuda'}\n")
    found = sparseline.json("lab", "roofline", "--config", "config", "--ert-json", "ert.json")
    assert found["machine"].endswith(", 1 thread") == (device == "cpu")
    roofs = {(roof["name"], roof["source"]): roof for roof in found["roofs"]}
    assert {name for name, _ in roofs} >= {"L1", "L2", "FP32 no FMA", "FP32 division"}
    assert ("FP64 no FMA", "measured") not in roofs
    assert roofs["DRAM", "data sheet"]["gbytes_per_second"] == 102.4
    assert [point["name"].split()[0] for point in found["points"][:3]] == ["1", "3", "4"]
    # The config's memory is too small to leave the caches.
    assert roofs["DRAM", "measured"]["gbytes_per_second"] is None
    assert {"the roof DRAM was not measured", "not needed: ERT_RESULTS"} <= set(found["notes"])
    assert "profile" not in found
    assert "the machine profile was not saved: it would have only one precision" in found["notes"]
    written = json.loads((tmp_path / "ert.json").read_text())["empirical"]["gbytes"]["data"]
    assert written[0] == ["L1", roofs["L1", "measured"]["gbytes_per_second"]]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("ERT_FLOPS 8-2", "config:1: the range"),
        ("ERT_MEMORY_MAX lots", 'config:1: "lots" is not a number'),
        ("ERT_MEMORY_MAX 900000000000000", "of memory, but"),
        ("ERT_GPU_BLOCKS 3\nERT_GPU_THREADS 64\nERT_BLOCKS_THREADS 100", "no product"),
        ("hello", "holds no ERT_ settings"),
    ],
)
def test_bad_configs_are_refused(sparseline, tmp_path, line, cause):
    (tmp_path / "config").write_text(line)
    assert cause in sparseline.error("lab", "roofline", "--config", "config")

"""`tune` and its cache, and the choice of a device."""

import ctypes
import json
import signal
import subprocess
from pathlib import Path

import pytest

ONE_CORE = ["--device=cpu", "--threads=1"]
HURRIED = [*ONE_CORE, "--seconds=1e-6"]


@pytest.fixture
def pruned(sparseline):
    sparseline(
        "generate", "network", "n.safetensors", "--neurons", 128, "--layers", 2, "--density", 0.2
    )
    sparseline("generate", "input", "in.npz", "--neurons", 128, "--rows", 64, "--density", 0.5)
    return ["n.safetensors", "in.npz"]


def tried(outcome):
    return sum(group["tried"] for group in outcome["groups"])


@pytest.fixture
def tune(sparseline, pruned, tmp_path):
    """Calls it until it logs a trial, since other tests may take its core and so spoil them."""
    log = tmp_path / "trials.log"
    log.touch()

    def call(*options):
        before = log.stat().st_size
        for _ in range(40):
            outcome = sparseline.json("tune", *pruned, *options, "--log", log)
            if log.stat().st_size > before:
                return outcome
            assert outcome["doubt"] == "busy"
        pytest.skip("the machine is too busy")

    return call


def test_runs_use_what_was_found_and_sweep_reads_the_log(sparseline, tune, pruned, device):
    on = ["--device", device, "--threads", 1]
    outcome = tune(*on, "--seconds", 2)
    assert outcome["tuned_seconds"] < outcome["untuned_seconds"] or not outcome["in_use"]
    run = sparseline.json("run", *pruned, *on, "--check", 16)
    assert run["tuned"] == outcome["in_use"]
    assert not sparseline.json("run", *pruned, *on, "--rows", 9)["tuned"]
    swept = sparseline.json("lab", "sweep", "trials.log")
    assert len(swept["runs"]) == tried(outcome) + 1  # The untuned plan is there too.
    assert [best["kernel"] for best in swept["best"]] == ["layers 1-2"]


def test_goes_on_where_it_stopped(sparseline, tune):
    assert [tried(tune(*HURRIED)) for _ in range(3)] == [1, 2, 3]
    # Each call logs its trial, and the plan that it was tried against.
    assert len(sparseline.json("lab", "sweep", "trials.log")["runs"]) == 6
    assert tried(tune(*HURRIED, "--fresh")) == 1


def test_an_interrupt_keeps_the_finished_trials(sparseline, tune, pruned, tmp_path):
    command = [sparseline.program, "tune", *pruned, *ONE_CORE, "--exhaustive", "--log=trials.log"]
    log = tmp_path / "trials.log"
    with subprocess.Popen(command, cwd=tmp_path) as tuner:
        while tuner.poll() is None and not log.stat().st_size:
            pass
        tuner.send_signal(signal.SIGINT)
    if not log.stat().st_size:
        pytest.skip("the machine is too busy")
    assert tried(tune(*HURRIED)) >= 2


def test_a_busy_machine_keeps_no_trial_and_the_plan_in_use(sparseline, crowded, pruned, capfd):
    workload = [*pruned, "--device=cpu", "--threads=2"]
    cache = Path(sparseline.json("tune", *workload, "--seconds=1e-6")["cache"])
    content = '{"groups":{},"in_use":[[2,"family=sparse"]]}'
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.restype = ctypes.c_uint64
    checksum = xxh3(content.encode(), ctypes.c_size_t(len(content)))
    cache.write_text(f'{{"version": 2, "checksum": "{checksum:016x}", "content": {content}}}')

    outcome = crowded("tune", *workload[:-1], "--log=trials.log", threads=2)
    assert (outcome["doubt"], tried(outcome), outcome["in_use"]) == ("busy", 0, True)
    assert "lost their cores" in capfd.readouterr().err
    assert (sparseline.folder / "trials.log").read_text() == ""
    assert sparseline.json("run", *workload)["tuned"]
    (case,) = sparseline.json("bench", *workload, "--baselines=none")["cases"]
    assert case["engines"][0]["tuned"]


@pytest.mark.parametrize("damage", [b"", b"[1]", b'{"content": {"in_use": 3', b"\xff\x00"])
def test_a_damaged_cache_is_ignored_and_then_replaced(sparseline, pruned, damage):
    workload = [*pruned, "--device", "cpu"]
    cache = Path(sparseline.json("tune", *workload, "--seconds", 1e-6)["cache"])
    cache.write_bytes(damage)
    warning = sparseline("run", *workload, "--check", 8).stderr
    assert "the tuning cache is ignored" in warning
    assert cache.name in warning
    sparseline("tune", *workload, "--seconds", 1e-6)
    assert sparseline("run", *workload).stderr == ""


def test_concurrent_tuners_leave_one_good_file(sparseline, pruned, tmp_path):
    command = [sparseline.program, "tune", *pruned, *ONE_CORE, "--seconds=0.5"]
    tuners = [subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE) for _ in range(4)]
    for tuner in tuners:
        assert all(b"(busy)" in line for line in tuner.communicate()[1].splitlines())
        assert tuner.returncode == 0
    (cache,) = (tmp_path / "cache/sparseline/tuning").iterdir()
    assert json.loads(cache.read_text())["version"] == 2
    assert sparseline("run", *pruned, "--device", "cpu", "--threads", 1).stderr == ""


def test_refuses_a_budget_of_nothing(sparseline, pruned):
    assert "--seconds" in sparseline.error("tune", *pruned, "--seconds", 0)


def test_auto_keeps_a_small_run_on_the_cpu_and_says_why(sparseline, tiny, no_gpu_because):
    run = sparseline.json("run", *tiny)
    assert run["device"] == "cpu"
    if "not available" not in no_gpu_because:
        assert "its start and the transfers, by typical rates" in run["device_reason"]
    elif not Path("/dev/nvidiactl").exists():
        assert run["device_reason"] in no_gpu_because
    assert "device_reason" not in sparseline.json("run", *tiny, "--device", "cpu")

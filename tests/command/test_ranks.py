"""`run` and `lab bandwidth` under mpirun, within a memory budget, and on several workers."""

import json
import os
import re

import numpy as np
import pytest
import scipy.sparse

TIMES = {"seconds", "edges_per_second", "live_flops_per_second"}


@pytest.fixture
def lopsided(sparseline, tmp_path):
    """A run in which the first 20 of 200 rows survive, and stay distinct."""
    form = ["--neurons", 128, "--form", "unsaturated"]
    sparseline("generate", "network", "n.safetensors", "--layers", 140, *form)
    rows = np.zeros((200, 128), np.float32)
    rows[:20] = np.random.default_rng(0).random((20, 128))
    scipy.sparse.save_npz(tmp_path / "in.npz", scipy.sparse.csr_matrix(rows))
    return ["run", "n.safetensors", "in.npz"]


def messages(done):
    return [line for line in done.stderr.splitlines() if line.startswith("sparseline")]


@pytest.mark.parametrize(
    ("ranks", "options"),
    [(2, []), (3, ["--memory", "400K"]), (4, ["--merge-duplicates"]), (4, ["--rows", 3])],
)
def test_ranks_give_the_bits_of_one_process(
    sparseline, mpirun, lopsided, tmp_path, ranks, options, device
):
    run = [*lopsided, *options, "--device", device, "--threads", 1, "--check", 4, "--top"]
    one = sparseline.json(*run, "--output", "one.npy")
    many = json.loads(mpirun(*[[*run, "--output", "many.npy", "--json"]] * ranks).stdout)
    assert (tmp_path / "many.npy").read_bytes() == (tmp_path / "one.npy").read_bytes()
    assert many.pop("ranks") == ranks
    assert many.pop("moved_rows") == (0 if "--rows" in options else 20 - 20 // ranks)
    for key in {*TIMES, "slices", "merged_rows"} & one.keys():
        del one[key], many[key]
    assert many == one


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_ranks_give_the_official_rows(mpirun, data, ranks):
    files = [
        data / "challenge" / name
        for name in (
            "neuron1024.tar.xz",
            "sparse-images-1024.tsv.xz",
            "neuron1024-l120-categories.tsv",
        )
    ]
    run = ["run", *files[:2], "--layers", 120, "--expect", files[2], "--json"]
    assert json.loads(mpirun(*[run] * ranks).stdout)["categories"] == 1812


@pytest.mark.parametrize(
    ("first", "last", "status", "cause"),
    [
        (["--index-base", 7], ["--index-base", 7], 2, "sparseline: --index-base"),
        (["--expect", "absent.txt"], [], 2, "sparseline: absent.txt"),
        ([], ["--layers", 999], 2, "sparseline: rank 2: n.safetensors: has 140 layers"),
        ([], ["--memory", 1], 2, "sparseline: rank 2: 1.00 B of memory is too little"),
        ([], ["--layers", 100], 2, "the ranks' networks or options differ"),
        ([], ["--bias", -0.1], 2, "the ranks' networks or options differ"),
        (["--report", "r.html"], [], 2, "--report explains one batch"),
    ],
)
def test_one_failure_ends_all_with_one_message(
    mpirun, lopsided, tmp_path, first, last, status, cause
):
    run = [*lopsided, "--categories", "out.txt"]
    before = set(tmp_path.iterdir())
    done = mpirun([*run, *first], run, [*run, *last], status=status)
    (message,) = messages(done)
    assert cause in message
    assert done.stdout == ""
    assert set(tmp_path.iterdir()) - {tmp_path / "cache"} == before  # MPI's probe of OpenCL.


def test_other_commands_refuse_ranks(mpirun):
    (message,) = messages(mpirun(*[["generate", "input", "in.tsv", "--neurons", 64]] * 2, status=2))
    assert "without mpirun" in message


@pytest.mark.parametrize(
    ("more", "cause"),
    [(["1M", 2, 2], "NELEMS asks for the copy"), (["--tests", "sweep"], "--tests")],
)
def test_ranks_name_what_they_cannot_measure(mpirun, more, cause):
    measure = ["lab", "bandwidth", *more, "--device", "cpu"]
    [message] = messages(mpirun(measure, measure, status=2))
    assert cause in message
    assert "chart" not in message


def test_ranks_measure_one_roofline_together(mpirun, given, tmp_path):
    config = "ERT_FLOPS 1\nERT_PRECISION FP32\nERT_MEMORY_MAX 64000\nERT_WSS_MULT 8\n"
    measure = ["lab", "roofline", "--config", given(config), "--ert-json", "r.json", "--json"]
    one, two = ([*measure, "--threads", threads] for threads in (1, 2))
    found = json.loads(mpirun(one, one).stdout)
    assert found["machine"].startswith("2 ranks of ")
    written = json.loads((tmp_path / "r.json").read_text())["empirical"]["gbytes"]["data"]
    assert written[0] == ["L1", found["roofs"][0]["gbytes_per_second"]]
    assert "the same --threads" in messages(mpirun(one, two, status=2))[0]


def test_stream_is_given_for_each_rank_and_in_total(mpirun):
    measure = ["lab", "bandwidth", "--device", "cpu", "--stream-size", "64K", "--json"]
    rates = json.loads(mpirun(measure, measure).stdout)["rates"]
    assert [rate["rank"] for rate in rates] == ["0", "1", "total"] * 4
    first, second, total = rates[-3:]
    assert total["moved_bytes"] == 2 * 3 * 8 * 65536
    slowest = max(first["seconds"], second["seconds"])
    assert total["gbytes_per_second"] == pytest.approx(total["moved_bytes"] / slowest / 1e9)


def test_too_little_memory_says_what_would_do(sparseline, lopsided, device):
    run = [*lopsided, "--device", device, "--memory"]
    (enough,) = re.findall(r"(\d+K) would do", sparseline.error(*run, "1K"))
    found = sparseline.json(*run, enough, "--check", 8)
    assert found["categories"] == 20
    assert found["slices"] > 1


@pytest.mark.parametrize("size", ["512", "0.5K", "0.5 kb", ".5"])
def test_sizes_as_people_type_them(sparseline, lopsided, size):
    cause = "is not a size such as" if size == ".5" else "512 B of memory"
    assert cause in sparseline.error(*lopsided, "--device", "cpu", "--memory", size)


def test_two_workers_share_one_card(sparseline, lopsided, no_gpu_because):
    assert "is not a whole number" in sparseline.error(*lopsided, "--device", "cuda:0,x")
    if "not available" in no_gpu_because:
        pytest.skip(no_gpu_because)
    found = sparseline.json(*lopsided, "--device", "CUDA:0,0", "--check", 8)
    assert (found["gpus"], found["categories"]) == ([0, 0], 20)
    assert "no GPU 999" in sparseline.error(*lopsided, "--device", "cuda:0,999", status=3)


def test_ranks_share_the_cores_that_they_may_run_on(mpirun, tiny, monkeypatch):
    cores = os.sched_getaffinity(0)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("OMPI_MCA_hwloc_base_binding_policy", "none")
    os.sched_setaffinity(0, sorted(cores)[:2])
    try:
        done = mpirun(*[["run", *tiny, "--device", "cpu", "--json"]] * 2)
    finally:
        os.sched_setaffinity(0, cores)
    assert json.loads(done.stdout)["device_name"].endswith(", 1 thread")

"""The command under limits, signals and launchers, and with closed streams."""

import fcntl
import os
import re
import resource
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse

MANIFEST = '{"layers": [{"weights": "w.npz"}]}'


@pytest.fixture
def limited(sparseline):
    """Runs within so many megabytes of address space."""

    def run(megabytes, *arguments):
        def limit():
            resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20,) * 2)
            resource.setrlimit(resource.RLIMIT_STACK, (8 << 20,) * 2)

        return subprocess.run(
            [sparseline.program, "run", *map(str, arguments), "--device", "cpu"],
            cwd=sparseline.folder,
            env=os.environ | {"OMP_NUM_THREADS": "2"},
            preexec_fn=limit,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )

    return run


def test_a_dense_layer_with_no_room_for_openblas(limited, given, tmp_path):
    np.savez(tmp_path / "w.npz", np.ones((2048, 2048), "f4"))
    np.save(tmp_path / "x.npy", np.ones((1024, 2048), "f4"))
    done = limited(585, given(MANIFEST, "m.json"), "x.npy", "--output", "y.npy")
    assert done.returncode == 0, done.stderr
    assert (np.load(tmp_path / "y.npy") == 2048).all()


@pytest.mark.parametrize("budget", [[], ["--memory", "128M"]])
def test_a_wide_result_takes_memory_for_its_nonzeros(limited, given, tmp_path, budget):
    x = scipy.sparse.eye(3000, 100_000, 7, "f4", "csr")
    scipy.sparse.save_npz(tmp_path / "w.npz", scipy.sparse.identity(100_000, "f4", "csr"))
    scipy.sparse.save_npz(tmp_path / "x.npz", x)
    wanted = ["--output", "y.npz", "--top", "--check", 2]
    done = limited(1000, given(MANIFEST, "m.json"), "x.npz", *wanted, *budget)
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith("3000\t3006\n")
    assert (scipy.sparse.load_npz(tmp_path / "y.npz") != x).nnz == 0


@pytest.mark.parametrize("change", ["none", "renamed over", "emptied", "other weights"])
@pytest.mark.parametrize("megabytes", [1, 150, 300], ids=["copied", "large", "too large to copy"])
def test_a_packed_network_that_changes_under_a_run(
    sparseline, limited, tiny, tmp_path, megabytes, change
):
    sparseline("convert", "net", "n.safetensors", "--bias", 0)
    path = tmp_path / "n.safetensors"
    other = path.read_bytes().replace(np.float32([3, 4]).tobytes(), np.float32([5, 6]).tobytes())
    os.truncate(path, megabytes << 20)
    os.utime(path, (0, 0))
    os.mkfifo(tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(limited, 1000, path, "pipe", "--output", "y.npy")
        with open(tmp_path / "pipe", "w") as rows:  # The network has been read when this opens.
            if change == "renamed over":
                (tmp_path / "net/n2-l1.tsv").rename(path)
            elif change != "none":
                path.write_bytes(b"" if change == "emptied" else other)
            rows.write((tmp_path / "in.tsv").read_text())
    done = running.result()
    if megabytes > 1 and change in ("emptied", "other weights"):
        assert done.returncode == 2
        assert "overwritten while it was in use" in done.stderr
        assert not (tmp_path / "y.npy").exists()
    else:
        assert (done.returncode, done.stderr) == (0, "")
        assert np.load(tmp_path / "y.npy").tolist() == [[7, 10], [0, 0], [3, 4]]


def test_threads_that_cannot_start_are_a_system_failure(limited, tiny, given):
    given("1\t1\t1\n", "net/n2-l2.tsv")
    done = limited(1000, *tiny, "--threads", 1024)
    assert done.returncode == 3
    assert "of 1024 threads can be started" in done.stderr


@pytest.mark.parametrize("closed", ["2>&-", ">&-", "<&- >&- 2>&-"])
def test_nothing_printed_lands_in_an_output(sparseline, tiny, given, tmp_path, closed):
    given("", "net/n2-l2.tsv")
    command = [sparseline.program, "run", *tiny, "--output", "y.npy"]
    subprocess.run(["sh", "-c", f'"$@" {closed}', "sh", *command], cwd=tmp_path, check=True)
    assert np.load(tmp_path / "y.npy").tolist() == [[0, 0]] * 3


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_folder_is_cleared(sparseline, tmp_path, stop):
    command = [sparseline.program, "generate", "network", "net", "--layers", "1920"]
    with subprocess.Popen(
        command, cwd=tmp_path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        while process.poll() is None and not any(tmp_path.glob(".*/*.tsv")):
            time.sleep(0.01)
        process.send_signal(stop)
    assert process.returncode == -stop
    assert any(tmp_path.iterdir()) == (stop == signal.SIGKILL)
    sparseline("generate", "network", "net", "--neurons", 64, "--layers", 1)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["n64-l1.tsv", "net"]


def test_a_folder_that_is_being_written_is_left_alone(sparseline, given, tmp_path):
    layer = tmp_path / given("1\t1\t1\n", ".sparseline-net.partial/n64-l1.tsv")
    lock = os.open(layer.parent, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    assert "another process" in sparseline.error("generate", "network", "net", "--layers", 1)
    os.close(lock)
    assert layer.exists()


def test_no_library_is_loaded_from_the_current_folder(sparseline):
    dynamic = subprocess.check_output(["readelf", "-d", sparseline.program], text=True)
    folders = [f for path in re.findall(r"PATH\).*\[(.*)\]", dynamic) for f in path.split(":")]
    assert "" not in folders


def test_tasks_of_srun_without_mpi_are_told(sparseline, tiny, monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "4")
    assert sparseline("run", *tiny).stderr == ""
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    assert "each does the whole job" in sparseline("run", *tiny).stderr

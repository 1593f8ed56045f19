"""Fixtures for tests of the Python package and of the command, which SPARSELINE may name."""

import json
import os
import shutil
import subprocess
import tarfile
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


class Command:
    def __init__(self, folder):
        self.folder = folder
        self.program = Path(os.environ.get("SPARSELINE", ROOT / "build/sparseline")).resolve()

    def __call__(self, *arguments, status=0):
        done = subprocess.run(
            [self.program, *map(str, arguments)],
            cwd=self.folder,
            capture_output=True,
            text=True,
            check=False,
        )
        assert status is None or done.returncode == status, done.stdout + done.stderr
        return done

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).stdout)

    def error(self, *arguments, status=2):
        """The one line that a failure prints."""
        done = self(*arguments, status=status)
        assert done.stdout == ""
        assert done.stderr.count("\n") == 1, done.stderr
        return done.stderr


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    """Keeps the user's machine profile out of the tests."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def sparseline(tmp_path):
    return Command(tmp_path)


@pytest.fixture
def mpirun(sparseline, tmp_path):
    """Each rank has a list of arguments of its own."""
    if not shutil.which("mpirun"):
        pytest.skip("mpirun is not installed")

    def run(*ranks, status=0):
        command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--quiet"]
        command += ["--mca", "btl", "self,vader", "--mca", "pml", "ob1"]  # Shared memory alone.
        for arguments in ranks:
            command += ["-n", "1", sparseline.program, *map(str, arguments), ":"]
        done = subprocess.run(
            command[:-1], cwd=tmp_path, capture_output=True, text=True, timeout=60, check=False
        )
        if "built without MPI" in done.stderr:
            pytest.skip("the command was built without MPI")
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def crowded(sparseline, tmp_path):
    """Runs a command with all its threads on one core, which another process wants too."""
    if not Path("/proc/self/schedstat").exists():
        pytest.skip("this kernel does not say how long a thread waits")
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]

    def run(*arguments, threads=8):
        arguments = [*map(str, arguments), f"--threads={threads}", "--json"]
        command = [*pinned, sparseline.program, *arguments]
        with subprocess.Popen([*pinned, "yes"], stdout=subprocess.DEVNULL) as rival:
            try:
                return json.loads(subprocess.check_output(command, cwd=tmp_path))
            finally:
                rival.kill()

    return run


@pytest.fixture
def given(tmp_path):
    """Writes a file, byte for byte, and returns its name."""

    def write(text, name="file.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode(errors="surrogateescape"))
        return name

    return write


@pytest.fixture
def texts_of(tmp_path):
    """The words in an SVG file, which must be well formed."""
    return lambda name: [
        text.text for text in ET.parse(tmp_path / name).iter("{http://www.w3.org/2000/svg}text")
    ]


@pytest.fixture
def tiny(tmp_path):
    """The arguments for W = [[1, 2], [3, 4]] on the rows [1, 2], [0, 0] and [0, 1]."""
    (tmp_path / "net").mkdir()
    (tmp_path / "net/n2-l1.tsv").write_text("1\t1\t1\n1\t2\t2\n2\t1\t3\n2\t2\t4\n")
    (tmp_path / "in.tsv").write_text("1\t1\t1\n1\t2\t2\n3\t2\t1\n")
    return ["net", "in.tsv", "--bias", "0"]


@pytest.fixture
def no_gpu_because(sparseline, tiny):
    return sparseline("run", *tiny, "--device", "cuda", status=None).stderr.strip()


@pytest.fixture(params=["cpu", "cuda"])
def device(request, no_gpu_because):
    if request.param == "cuda" and "not available" in no_gpu_because:
        pytest.skip(no_gpu_because)
    return request.param


@pytest.fixture
def data():
    folder = Path(os.environ.get("SPARSELINE_DATA", ROOT.parent / "shared/data"))
    if not (folder / "challenge").is_dir():
        pytest.skip(f"the challenge's files are not in {folder}")
    return folder.resolve()


@pytest.fixture
def classifier(data, tmp_path):
    """The manifest of the trained MNIST classifier, in its unpacked folder."""
    with tarfile.open(data / "pruned/mnist-mlp-128.tar.xz") as archive:
        archive.extractall(tmp_path)
    manifest = tmp_path / "mnist-mlp-128/mnist-mlp-128.json"
    manifest.write_bytes((ROOT / "examples/mnist-mlp-128.json").read_bytes())
    return manifest

"""Runs the commands of docs/challenge.md, with a mirror on loopback that has fewer inputs."""

import csv
import functools
import gzip
import os
import re
import subprocess
import tarfile
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

PAGE = Path(__file__).resolve().parents[2] / "docs/challenge.md"


@pytest.fixture
def mirror(sparseline, tmp_path):
    """The address of generated files under the official names."""
    for folder in ("dnn", "mnist"):
        (tmp_path / folder).mkdir()
    sparseline("generate", "network", "neuron1024", "--neurons", 1024, "--layers", 120)
    sparseline("generate", "input", "in.tsv", "--neurons", 1024, "--rows", 200)
    answer = ["--categories", "dnn/neuron1024-l120-categories.tsv"]
    sparseline("run", "neuron1024", "in.tsv", "--device", "reference", *answer)
    with tarfile.open(tmp_path / "dnn/neuron1024.tar.gz", "w:gz", compresslevel=0) as archive:
        archive.add(tmp_path / "neuron1024", "neuron1024")
    images = gzip.compress((tmp_path / "in.tsv").read_bytes())
    (tmp_path / "mnist/sparse-images-1024.tsv.gz").write_bytes(images)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_from_the_files_to_a_table(sparseline, mpirun, mirror, tmp_path):
    mpirun(*[["--version"]] * 2)  # Skips if there is no MPI.
    script = "".join(re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL))
    script, fetches = re.subn(r"fetch challenge", rf"\g<0> --base-url {mirror}", script)
    assert fetches == script.count("fetch") == 1
    environment = os.environ | {
        "PATH": f"{sparseline.program.parent}:{os.environ['PATH']}",
        "no_proxy": "127.0.0.1",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "OMPI_MCA_btl": "self,vader",
        "OMPI_MCA_pml": "ob1",
    }
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, timeout=300, check=True)

    with (tmp_path / "data/table.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["engine"] == "sparseline"]
    assert {row["check"] for row in rows} == {"expected rows"}
    assert [(row["ranks"], row["threads"]) for row in rows] == [("1", "1"), ("1", "2"), ("2", "1")]
    assert "expected rows" in (tmp_path / "data/results.csv").read_text()
    for name in ("rate.pdf", "scaling.pdf"):
        assert (tmp_path / "data" / name).read_bytes().startswith(b"%PDF")

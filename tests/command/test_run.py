import bz2
import gzip
import lzma
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

TINY_OUTPUT = [[7, 10], [0, 0], [3, 4]]


def test_reports_the_run(sparseline, tiny, device):
    report = sparseline.json("run", *tiny, "--device", device)
    counts = {
        key: report[key] for key in ("device", "precision", "rows", "layers", "edges", "categories")
    }
    assert counts == {
        "device": device,
        "precision": "fp32",
        "rows": 3,
        "layers": 1,
        "edges": 4,
        "categories": 2,
    }
    assert report["live_row_layers"] == 3
    assert list(report["seconds"]) == ["load", "plan", "upload", "inference"]
    assert report["edges_per_second"] == pytest.approx(12 / report["seconds"]["inference"])


def test_expect_compares_row_numbers_not_their_count(sparseline, tiny, tmp_path):
    sparseline("run", *tiny, "--categories", "found.tsv")
    assert (tmp_path / "found.tsv").read_text() == "1\n3\n"
    assert "PASS" in sparseline("run", *tiny, "--expect", "found.tsv").stdout
    assert "PASS" in sparseline("run", *tiny, "--expect", "found.tsv", "--rows", 2).stdout
    (tmp_path / "other.tsv").write_text("1\n2\n")
    verdict = sparseline("run", *tiny, "--expect", "other.tsv", status=1).stdout
    assert "FAIL: 2 categories moved: 1 missing (2), 1 extra (3)" in verdict


def test_numpy_and_scipy_read_the_outputs(sparseline, tiny, tmp_path):
    for name in ("out.tsv", "out.mtx", "out.npy", "out.npz"):
        sparseline("run", *tiny, "--output", name)
    assert (tmp_path / "out.tsv").read_text() == "1\t1\t7\n1\t2\t10\n3\t1\t3\n3\t2\t4\n"
    assert scipy.io.mmread(tmp_path / "out.mtx").toarray().tolist() == TINY_OUTPUT
    assert np.load(tmp_path / "out.npy").tolist() == TINY_OUTPUT
    assert scipy.sparse.load_npz(tmp_path / "out.npz").toarray().tolist() == TINY_OUTPUT


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "uint8"])
def test_reads_what_numpy_and_scipy_write(sparseline, tiny, tmp_path, dtype):
    rows = np.array([[1, 2], [0, 0], [0, 1]], dtype)
    for form in ("csr", "csc", "coo"):
        scipy.sparse.save_npz(
            tmp_path / f"in-{form}.npz", scipy.sparse.csr_matrix(rows).asformat(form), form != "csr"
        )
    np.save(tmp_path / "in-c.npy", rows)
    np.save(tmp_path / "in-f.npy", np.asfortranarray(rows))
    scipy.io.mmwrite(tmp_path / "in-array.mtx", rows.astype(float))
    for path in tmp_path.glob("in-*"):
        sparseline("run", "net", path, *tiny[2:], "--output", "out.npy")
        assert np.load(tmp_path / "out.npy").tolist() == TINY_OUTPUT, path


@pytest.mark.parametrize("kind", ["f4", "f8"])
@pytest.mark.parametrize("form", ["plain", "zip64", "commented"])
def test_a_stored_npz_in_each_form_of_zip(sparseline, tiny, tmp_path, monkeypatch, form, kind):
    rows = np.random.default_rng(0).integers(0, 4, (200_000, 2)).astype(kind)
    path = tmp_path / "x.npz"
    if form == "zip64":  # As it is written from 2 GiB on.
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    scipy.sparse.save_npz(path, scipy.sparse.csr_matrix(rows), compressed=False)
    if form == "commented":
        with zipfile.ZipFile(path, "a") as archive:
            archive.comment = b"images"
    sparseline("run", "net", path, *tiny[2:], "--output", "y.npy")
    assert (np.load(tmp_path / "y.npy") == rows @ [[1, 2], [3, 4]]).all()

    flipped = bytearray(path.read_bytes())
    flipped[-700_000] ^= 1
    path.write_bytes(flipped)
    message = sparseline.error("run", "net", path, *tiny[2:])
    assert "damaged or cut off" in message
    # Only the parallel reader names the member.
    assert ("the CRC of data.npy" in message) == (form != "commented")


@pytest.mark.parametrize("threads", [1, 2, 8])
def test_a_large_npz_is_read_and_checked_on_any_threads(sparseline, tiny, tmp_path, threads):
    rows = np.random.default_rng(0).integers(1, 4, (600_000, 2)).astype("f4")
    scipy.sparse.save_npz(tmp_path / "x.npz", scipy.sparse.csr_matrix(2 * rows), compressed=False)
    options = [*tiny[2:], "--threads", threads]
    sparseline("run", "net", "x.npz", *options, "--divisor", 2, "--output", "y.npy")
    assert (np.load(tmp_path / "y.npy") == rows @ [[1, 2], [3, 4]]).all()
    assert "absent" in sparseline.error("run", "absent", "x.npz", *options)

    whole = (tmp_path / "x.npz").read_bytes()
    flipped = bytearray(whole)
    flipped[-4000] ^= 1
    for damaged in (flipped, whole[:-4000]):
        (tmp_path / "x.npz").write_bytes(damaged)
        assert "damaged or cut off" in sparseline.error("run", "net", "x.npz", *options)

    rows[-1, -1] = np.inf
    for wrong, cause in [(rows, "infinite"), (rows.reshape(-1, 3), "has 3 columns")]:
        np.savez(tmp_path / "x.npz", wrong)
        assert cause in sparseline.error("run", "net", "x.npz", *options)


def test_refuses_arrays_that_are_no_input(sparseline, tiny, tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[None, 1]]))
    np.savez(tmp_path / "two.npz", np.ones((2, 2)), np.ones((2, 2)))
    np.save(tmp_path / "cut.npy", np.ones((9, 2)))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:-3])
    for name, cause in [
        ("objects.npy", "not supported"),
        ("two.npz", "save_npz"),
        ("cut.npy", "cut off"),
    ]:
        assert cause in sparseline.error("run", "net", name, *tiny[2:])


@pytest.mark.parametrize(
    ("archive", "codec"),
    [("gztar", gzip), ("xztar", lzma), ("bztar", bz2), ("zip", gzip), ("tar", lzma)],
)
def test_reads_files_as_downloaded(sparseline, tiny, tmp_path, archive, codec):
    network = shutil.make_archive(tmp_path / "réseau 1", archive, tmp_path, "net")
    (tmp_path / "in.packed").write_bytes(codec.compress((tmp_path / "in.tsv").read_bytes()))
    sparseline("run", network, "in.packed", *tiny[2:], "--output", "out.npy")
    assert np.load(tmp_path / "out.npy").tolist() == TINY_OUTPUT


@pytest.mark.parametrize("codec", [gzip, lzma, bz2])
def test_a_cut_off_download_is_an_error(sparseline, tiny, tmp_path, codec):
    whole = codec.compress("".join(f"{row}\t1\t1\n" for row in range(1, 50000)).encode())
    for kept in (len(whole) // 2, len(whole) - 3):
        (tmp_path / "cut").write_bytes(whole[:kept])
        assert "cut: the file is damaged or cut off" in sparseline.error(
            "run", "net", "cut", *tiny[2:]
        )


def test_a_flipped_bit_in_a_gzip_file_is_an_error(sparseline, tiny, tmp_path):
    shutil.make_archive(tmp_path / "net", "tar", tmp_path, "net")
    for name in ("in.tsv", "net.tar"):
        stored = gzip.compress((tmp_path / name).read_bytes() + b"\n" * 600000, compresslevel=0)
        (tmp_path / f"{name}.gz").write_bytes(stored.replace(b"1\t2\t2", b"1\t2\t3"))
    assert "damaged" in sparseline.error("run", "net", "in.tsv.gz", *tiny[2:])
    assert "damaged" in sparseline.error("run", "net.tar.gz", *tiny[1:], "--layers", 1)


def test_a_flipped_bit_in_a_packed_array_is_an_error(sparseline, tiny, tmp_path):
    np.save(tmp_path / "in.npy", np.array([[77, 88]], np.uint8))
    tar = Path(shutil.make_archive(tmp_path / "in", "tar", tmp_path, "in.npy")).read_bytes()
    stored = gzip.compress(tar + bytes(1 << 20), compresslevel=0)
    (tmp_path / "in.tar.gz").write_bytes(stored.replace(b"\nMX", b"\nMY"))
    assert "damaged" in sparseline.error("run", "net", "in.tar.gz", *tiny[2:])


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_link_in_an_archive_is_no_empty_layer(sparseline, tiny, tmp_path, link):
    link(tmp_path / "net/n2-l1.tsv", tmp_path / "net/n2-l2.tsv")
    network = shutil.make_archive(tmp_path / "net", "tar", tmp_path, "net")
    assert "(n2-l2.tsv): is a link" in sparseline.error("run", network, *tiny[1:])


def test_reads_a_tall_csc_and_a_vector_named_data(sparseline, tiny, tmp_path):
    tall = scipy.sparse.csc_matrix(([2.0], ([8_000_000], [1])))
    scipy.sparse.save_npz(tmp_path / "tall.npz", tall)
    np.savez(tmp_path / "one.npz", data=[0.0, 2.0])
    for name, row in (("tall.npz", 8_000_001), ("one.npz", 1)):
        sparseline("convert", name, "out.tsv", "--neurons", 2)
        assert (tmp_path / "out.tsv").read_text() == f"{row}\t2\t2\n"


def test_rows_shortens_any_input_and_lengthens_only_triples(sparseline, tiny, tmp_path):
    for asked, rows in [("2", 2), ("010", 10), ("1k", 1024)]:
        assert sparseline.json("run", *tiny, "--rows", asked)["rows"] == rows
    np.save(tmp_path / "in.npy", np.ones((3, 2)))
    assert "has 3 rows, but 4" in sparseline.error("run", "net", "in.npy", *tiny[2:], "--rows", 4)


def test_categories_can_be_appended_to_standard_output(sparseline, tiny, tmp_path):
    log = tmp_path / "log"
    log.write_text("earlier\n")
    with log.open("a") as out:
        arguments = [sparseline.program, "run", *tiny, "--categories", "/dev/stdout"]
        subprocess.run(arguments, cwd=tmp_path, stdout=out, check=True)
    assert log.read_text().startswith("earlier\n1\n3\nnetwork")


def test_an_empty_layer_gives_zeros_and_a_warning(sparseline, tiny, tmp_path):
    (tmp_path / "net/n2-l2.tsv").touch()
    done = sparseline("run", *tiny)
    assert "layer 2 has no edges" in done.stderr
    assert "categories  0" in done.stdout


def test_bad_input_leaves_no_output(sparseline, tiny, tmp_path):
    (tmp_path / "in.tsv").write_text("1 1 1\n1 2 1\n1 x 2\n")
    before = set(tmp_path.iterdir())
    message = sparseline.error(
        "run", *tiny, "--output", "out.tsv", "--categories", "found.tsv", "--json"
    )
    assert message == 'sparseline: in.tsv:3: "x" is not a number\n'
    assert set(tmp_path.iterdir()) == before


def test_an_index_of_zero_suggests_the_flag_that_reads_it(sparseline, tiny, tmp_path):
    (tmp_path / "net/n2-l1.tsv").write_text("0 1 2\n")
    (tmp_path / "in.tsv").write_text("0 0 3\n")
    assert "--index-base 0" in sparseline.error("run", *tiny)
    sparseline("run", *tiny, "--index-base", 0, "--output", "out.npy")
    assert np.load(tmp_path / "out.npy").tolist() == [[0, 6]]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--rows", "0"], "not a whole number from 1"),
        (["--rows", "1.5M"], "not a whole number"),
        (["--threads", "-1"], "--threads"),
        (["--device", "tpu"], "not one of auto|cpu|cuda|reference"),
        (["--device", "CPU", "--precision", "fp16"], "fp16 runs only on the device cuda"),
        (["--cap", "-1"], "empty range"),
        (["--output", "out.xlsx"], "must end in"),
        (["--output", "nowhere/out.tsv"], "cannot be written"),
        (["--output", "out.tsv", "--categories", "./out.tsv"], "would be overwritten"),
        (["--output", "in.tsv"], "would be overwritten"),
        (["--expect", "absent.tsv"], "absent.tsv: No such file"),
    ],
)
def test_bad_usage_gets_one_line(sparseline, tiny, flags, cause):
    assert cause in sparseline.error("run", *tiny, *flags)


def test_a_missing_gpu_is_a_system_failure(sparseline, tiny, no_gpu_because):
    if not no_gpu_because:
        pytest.skip("this machine has a GPU")
    assert "CUDA is not available" in sparseline.error("run", *tiny, "--device", "cuda", status=3)


def test_a_full_disk_is_a_system_failure(sparseline, tiny):
    assert "No space left" in sparseline.error("run", *tiny, "--categories", "/dev/full", status=3)


def test_a_piped_input_is_no_obstacle_to_an_output(sparseline, tiny, tmp_path):
    sparseline("run", *tiny, "--output", "from-file.tsv")
    command = [sparseline.program, "run", tiny[0], "/dev/stdin", *map(str, tiny[2:])]
    rows = (tmp_path / tiny[1]).read_bytes()
    subprocess.run([*command, "--output", "piped.tsv"], cwd=tmp_path, input=rows, check=True)
    assert (tmp_path / "piped.tsv").read_text() == (tmp_path / "from-file.tsv").read_text()

"""The challenge's own files, at full size."""

import tarfile

import pytest


def test_the_official_rows(sparseline, data, device, tmp_path):
    folder = data / "challenge"
    official = folder / "neuron1024-l120-categories.tsv"
    files = [folder / "neuron1024.tar.xz", folder / "sparse-images-1024.tsv.xz"]
    report = sparseline.json(
        "run", *files, "--device", device, "--categories", "found.tsv", "--expect", official
    )
    assert (tmp_path / "found.tsv").read_text().split() == official.read_text().split()
    assert (report["rows"], report["edges"], report["categories"]) == (60000, 120 * 32768, 1812)
    assert report["live_row_layers"] == pytest.approx(407000, abs=500)


def test_the_matrix_market_subset(sparseline, data, device):
    folder = data / "challenge/matrix-market"
    files = [folder / "neuron1024.tar.xz", folder / "sparse-images-1024_subset.mtx"]
    expected = folder / "neuron1024-l120-categories_subset.mtx"
    for where in (device, "reference"):
        assert (
            sparseline.json("run", *files, "--device", where, "--expect", expected)["categories"]
            == 19
        )


def test_the_first_block_equals_the_official_files(sparseline, data, tmp_path):
    sparseline("generate", "network", "made", "--layers", 6)
    with tarfile.open(data / "challenge/neuron1024.tar.xz") as official:
        for path in (tmp_path / "made").iterdir():
            assert official.extractfile(f"neuron1024/{path.name}").read() == path.read_bytes()


@pytest.mark.parametrize(("neurons", "nonzeros"), [(1024, 6_374_505), (4096, 25_019_051)])
def test_rebuilt_images_have_the_official_count(sparseline, data, neurons, nonzeros):
    mnist = data / "mnist/train-images-idx3-ubyte.gz"
    assert (
        sparseline.json("generate", "images", "i.npz", "--neurons", neurons, "--mnist", mnist)[
            "nonzeros"
        ]
        == nonzeros
    )


def test_bench_on_the_official_subset(sparseline, data, device):
    folder = data / "challenge/matrix-market"
    files = [folder / "neuron1024.tar.xz", folder / "sparse-images-1024_subset.mtx"]
    expected = folder / "neuron1024-l120-categories_subset.mtx"
    (case,) = sparseline.json("bench", *files, "--expect", expected, "--device", device)["cases"]
    assert case["engines"][0]["check"] == "expected rows"
    assert {engine["categories"] for engine in case["engines"] if "right" in engine} == {19}


def test_bench_finds_the_expected_rows(sparseline, data, device):
    mnist = data / "mnist/train-images-idx3-ubyte.gz"
    flags = [
        "--mnist",
        mnist,
        "--expect",
        data / "challenge",
        "--device",
        device,
        "--baselines",
        "none",
    ]
    (case,) = sparseline.json("bench", "--case", "1024x120", *flags)["cases"]
    assert case["engines"][0]["check"] == "expected rows"
    assert case["engines"][0]["categories"] == 1812
    # After ten layers some rows have yet to die.
    assert "categories moved" in sparseline("bench", "--case", "1024x10", *flags, status=1).stdout

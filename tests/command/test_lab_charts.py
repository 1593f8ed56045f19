"""The lab's charts: their formats, sizes, axes and labels."""

import ctypes.util
import re
import struct
import xml.etree.ElementTree as ET

import pytest

SVG = "{http://www.w3.org/2000/svg}"
ROOFS = "memroofs 1000\nmem_roof_names 'HBM'\ncomproofs 7000\ncomp_roof_names 'FMA'\n"


@pytest.fixture
def plot(given):
    return ["lab", "roofline", given(ROOFS + "AI 1 50\nFLOPS 500 3000\n")]


@pytest.fixture
def picture(tmp_path):
    return lambda: ET.parse(tmp_path / "c.svg").getroot()


def test_the_extension_decides_the_format(sparseline, plot, tmp_path, monkeypatch):
    if not ctypes.util.find_library("rsvg-2"):
        pytest.skip("librsvg is not installed")
    monkeypatch.setenv("LSAN_OPTIONS", "detect_leaks=0")  # Fontconfig keeps its tables.
    sparseline(*plot, "--svg", "c.pdf", "--size", "400x300")
    pdf = (tmp_path / "c.pdf").read_bytes()
    assert pdf.startswith(b"%PDF")
    assert pdf.rstrip().endswith(b"%%EOF")
    sparseline(*plot, "--chart", "c.PNG", "--size", "400x300")
    png = (tmp_path / "c.PNG").read_bytes()
    assert (png[1:4], struct.unpack(">II", png[16:24])) == (b"PNG", (1200, 900))
    sparseline("bench", "layers", "16x16@50", "--rows=1", "--device=cpu", "--report", "b.pdf")
    assert (tmp_path / "b.pdf").read_bytes().startswith(b"%PDF")
    sparseline("generate", "network", "n", "--neurons=64", "--layers=2", "--density=0.2")
    sparseline("inspect", "n", "--bias=0", "--pattern", "p.png")
    assert (tmp_path / "p.png").read_bytes()[1:4] == b"PNG"


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--chart", "c.eps"], ".svg, .pdf or .png"),
        (["--title", "t"], "requires --chart"),
        *((["--chart", "c.svg", "--size", s], "is not WIDTHx") for s in ["9x9", "500", "nanx400"]),
        *((["--chart", "c.svg", "--x-range", s], "is not LOW:") for s in ["0:1", "5:2", "1:inf"]),
    ],
)
def test_bad_options(sparseline, plot, more, cause):
    assert cause in sparseline.error(*plot, *more)


def test_title_size_and_ranges(sparseline, plot, picture, texts_of):
    style = ["--title", "<A & B>", "--size", "500x400", "--x-range", "0.01:10"]
    sparseline(*plot, "--chart", "c.svg", *style, "--y-range", "1:1e5")
    assert (picture().get("width"), picture().get("height")) == ("500", "400")
    texts = set(texts_of("c.svg"))
    assert texts >= {"<A & B>", "0.01", "100000", "1 outside the axes"}


def test_the_other_axis_fits_what_a_range_leaves_in_view(sparseline, given, texts_of):
    plot = ["lab", "roofline", given(ROOFS + "AI 1e-9 5\nFLOPS 1e-7 3000\n"), "--chart", "c.svg"]
    sparseline(*plot, "--x-range", "0.2:9")
    ticks = [float(text) for text in texts_of("c.svg") if re.fullmatch(r"[\d.e-]+", text)]
    assert min(ticks) == 0.2
    assert 200 in ticks  # Where the roof enters the picture.


def test_roofs_are_named_along_their_lines(sparseline, plot, picture):
    sparseline(*plot, "--chart", "c.svg")
    turns = {
        "".join(group.itertext()).strip(): float(turn[1])
        for group in picture().iter(f"{SVG}g")
        if (turn := re.search(r"rotate\((.*)\)", group.get("transform")))
    }
    assert turns["FMA: 7000 GFLOP/s"] == 0
    assert -90 < turns["HBM: 1000 GB/s"] < 0


def test_points_in_one_place_with_long_names_are_told_apart(sparseline, given, texts_of):
    names = [f"'{'é' * 150}<{a}>{'y' * 150}<{b}>{'z' * 150}'" for a in "AB" for b in "CD"]
    file = given(ROOFS + f"AI 3 3 3 3\nFLOPS 70 70 70 70\nlabels {' '.join(names)}\n")
    sparseline("lab", "roofline", file, "--chart", "c.svg")
    texts = texts_of("c.svg")
    legend = [re.findall("<(.)>", text) for text in texts if re.match(r"\d\. ", text)]
    assert legend == [list(pair) for pair in ["AC", "AD", "BC", "BD"]]
    assert {"3", "4"} <= set(texts)


def test_caveats_are_inside_the_picture_and_its_size(sparseline, given, picture, texts_of):
    file = given(ROOFS + "AI 1 1\nFLOPS 5000 nan\n")
    found = sparseline.json("lab", "roofline", file, "--chart", "c.svg", "--size", "400x500")
    assert [note in " ".join(texts_of("c.svg")) for note in found["notes"]] == [True, True]
    assert picture().get("height") == "500"


def test_thousands_of_roofs_and_points_keep_a_short_legend(sparseline, given, picture, texts_of):
    rates = " ".join(str(100 + i) for i in range(2000))
    names = " ".join(f"'r{i}'" for i in range(2000))
    file = f"memroofs {rates}\nmem_roof_names {names}\ncomproofs {rates}\ncomp_roof_names {names}\n"
    points = f"AI {'1 ' * 2000}\nFLOPS {'50 ' * 2000}\n"
    found = sparseline.json("lab", "roofline", given(file + points), "--chart", "c.svg")
    assert {point["bound_gflops"] for point in found["points"]} == {100}
    assert "and 5960 more" in texts_of("c.svg")
    assert int(picture().get("height")) < 1000


def test_many_charts_lie_side_by_side(sparseline, picture):
    sparseline("lab", "offload", "-s", 32, "-d", 32, "--no_gpu", "--threads", 1, "--chart", "c.svg")
    assert 0.5 < int(picture().get("height")) / int(picture().get("width")) < 1.5

"""`bench plot`: tables and charts from results whose figures are known."""

import csv
import json
import re
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest

KEPT = Path(__file__).resolve().parents[1] / "compatibility"
SVG = "{http://www.w3.org/2000/svg}"


def case(seconds, threads=1, ranks=1, name="net", device=None, **more):
    """A billion edges in all, with quartiles at half and at twice the median."""
    engine = {
        "name": "sparseline",
        "seconds": {"inference": seconds},
        "quartiles": [seconds / 2, 2 * seconds],
        "edges_per_second": 1e9 / seconds,
        "right": True,
        "check": "expected rows",
    }
    return {
        "case": name,
        "inputs": "file",
        "rows": 1000,
        "layers": 2,
        "device": device or f"A processor, AVX2, {threads} threads",
        "threads": threads,
        "ranks": ranks,
        "engines": [engine | more],
    }


@pytest.fixture
def plot(given):
    """The command for a file for each case."""

    def command(*cases):
        files = [given(json.dumps({"cases": [one]}), f"{i}.json") for i, one in enumerate(cases)]
        return ["bench", "plot", *files, "--chart", "c.svg"]

    return command


@pytest.fixture
def shapes(tmp_path):
    return lambda path: ET.parse(tmp_path / "c.svg").findall(f".//{SVG}{path}")


def numbers(text):
    return [float(number) for number in re.findall(r"-?[\d.]+", text)]


def test_bars_share_a_scale_and_errors_join_the_quartiles(sparseline, plot, shapes, texts_of):
    sparseline(*plot(case(1), case(0.25, name="other")))
    slow, fast = shapes("rect[@x]")
    assert float(fast.get("width")) == pytest.approx(4 * float(slow.get("width")), rel=0.01)
    error = numbers(shapes("path[@class='error']")[1].get("d"))
    ends = [(x - float(fast.get("x"))) / float(fast.get("width")) for x in (error[0], error[5])]
    assert ends == pytest.approx([0.5, 2], rel=0.01)
    assert "4.00 Gedges/s, 250 ms" in texts_of("c.svg")


def test_scaling_has_a_line_for_threads_and_one_for_ranks(sparseline, plot, shapes, texts_of):
    cases = [case(0.25, threads=4), case(1), case(0.5, threads=2), case(0.5, ranks=4)]
    sparseline(*plot(*cases), "--scaling")
    threads, ranks, perfect = (numbers(line.get("points")) for line in shapes("polyline")[:3])
    assert [*threads[:2], *threads[4:]] == perfect
    assert ranks == [*threads[:2], threads[4], threads[3]]
    assert len(shapes("path[@class='error']")) == 5
    legend = {"sparseline, one process", "sparseline, ranks of 1 thread", "perfect scaling"}
    assert legend | {"1", "2", "4"} <= set(texts_of("c.svg"))


def test_gpus_scale_by_ranks_alone(sparseline, plot, texts_of):
    cases = [case(1 / ranks, 16 // ranks, ranks, device="A card") for ranks in (1, 8)]
    sparseline(*plot(*cases), "--scaling")
    assert {"Ranks, on A card", "8"} <= set(texts_of("c.svg"))


@pytest.mark.parametrize(
    "other",
    [
        case(1, threads=2, name="other"),
        case(1, threads=2) | {"network_hash": "1"},
        case(1, threads=2, device="Another processor, 2 threads"),
        case(1, threads=2, right=False),
    ],
)
def test_only_right_runs_of_one_job_on_one_device_make_a_line(sparseline, plot, tmp_path, other):
    assert "no case was measured" in sparseline.error(*plot(case(1), other), "--scaling")
    assert not (tmp_path / "c.svg").exists()


@pytest.mark.parametrize("kind", [[], ["--scaling"]])
def test_doubts_and_names_reach_every_output(sparseline, plot, texts_of, tmp_path, kind):
    name = '=<a>&"b",\uffff'
    cases = [case(1, name=name), case(1, threads=2, name=name, doubt="busy")]
    done = sparseline(*plot(*cases), *kind, "--csv", "t.csv")
    assert all("busy" in text for text in (done.stdout, done.stderr, " ".join(texts_of("c.svg"))))
    assert any(text.startswith(name[:-1]) for text in texts_of("c.svg"))
    with (tmp_path / "t.csv").open() as file:
        rows = [(row["case"][:-1], row["doubt"]) for row in csv.DictReader(file)]
    assert rows == [("'" + name[:-1], ""), ("'" + name[:-1], "busy")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("case,seconds\n", "is not the JSON of `bench`"),
        ('{"rows": 3}', "is not the JSON of `bench`"),
        ('{"cases": []}', "no measurement"),
        ('{"cases": [{"layer": "8x8@50"}]}', "`bench layers`"),
        (json.dumps({"cases": [case(-1)]}), "not a possible time"),
        (json.dumps({"cases": [case(1, threads=0)]}), "not a count"),
    ],
)
def test_bad_files(sparseline, given, text, cause):
    message = sparseline.error("bench", "plot", given(text))
    assert "file.txt" in message
    assert cause in message


@pytest.mark.parametrize("name", ["bench-1.json", "bench-2.json"])
def test_stored_results_open(sparseline, name):
    (stored,) = json.loads((KEPT / name).read_text())["cases"]
    rows = sparseline.json("bench", "plot", KEPT / name)["results"]
    assert [(row["engine"], row["edges_per_second"]) for row in rows] == [
        (engine["name"], engine["edges_per_second"]) for engine in stored["engines"]
    ]

"""`run --report` in a browser, `inspect` and `bench --report`."""

import hashlib
import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

PREFIXES = {
    "n": 1e-9,
    "u": 1e-6,
    "m": 1e-3,
    "": 1,
    "k": 1e3,
    "M": 1e6,
    "G": 1e9,
    "T": 1e12,
    "P": 1e15,
}


@pytest.fixture
def known_roofs(sparseline, tmp_path, tiny):
    """A machine profile, so that none has to be measured."""
    name = sparseline.json("run", *tiny, "--device", "cpu")["device_name"]
    profile = tmp_path / "cache/sparseline/profiles" / re.sub(r"[\W_]+", "-", f"cpu-{name}")
    profile.parent.mkdir(parents=True)
    roofs = {
        "gbytes": {"data": [["L1", 4000], ["L2", 3000], ["L3", 2000], ["DRAM", 1000]]},
        "gflops": {"data": [["FP32 FMA", 9000]]},
        "metadata": {"SPARSELINE_PROFILE": 1},
    }
    profile.with_suffix(".json").write_text(json.dumps({"empirical": roofs}))


@pytest.fixture
def browse(tmp_path):
    """What look.js sees in the page, at some widths."""
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")

    def look(page, widths):
        source = html.escape((tmp_path / page).read_text())
        frames = "".join(f'<iframe width={width} srcdoc="{source}"></iframe>' for width in widths)
        script = Path(__file__).with_name("look.js").read_text()
        (tmp_path / "look.html").write_text(
            f"<meta charset=utf-8>{frames}<script>{script}</script>"
        )
        offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = ["chromium", "--headless", "--no-sandbox", f"--user-data-dir={tmp_path}/browser"]
        done = subprocess.run(
            [*browser, *offline, "--dump-dom", (tmp_path / "look.html").as_uri()],
            capture_output=True,
            text=True,
            timeout=120,
            check=True,
        )
        return json.loads(html.unescape(re.search("<body>(.*)</body>", done.stdout, re.DOTALL)[1]))

    return look


def value_of(text):
    if text.endswith("%"):
        return float(text[:-1]) / 100
    if " " not in text:
        return int(text.replace(",", ""))
    number, prefix = re.fullmatch(r"(\S+) ([numkMGTP]?)(?:s|B|FLOP|FLOP/s|edges/s)", text).groups()
    return float(number) * PREFIXES[prefix]


@pytest.mark.usefixtures("known_roofs")
def test_the_page_shows_the_figures_of_the_json(sparseline, browse, tmp_path):
    name = "<b>a&b\"'.safetensors"
    sparseline("generate", "network", name, "--neurons", 256, "--layers", 1920)
    sparseline("generate", "input", "in.npz", "--neurons", 256, "--rows", 500)
    run = sparseline.json(
        "run", name, "in.npz", "--device", "cpu", "--check", 2, "--report", "r.html"
    )
    assert (tmp_path / "r.html").stat().st_size < 150_000
    for seen in browse("r.html", [1200, 360]):
        assert seen["heading"] == f"A run of {name}"
        assert seen["faults"] == []
        assert seen["charts"] == 6
        assert len(seen["figures"]) == 8 + 6 * len(run["groups"])
        for pointer, text in seen["figures"].items():
            value = run
            for key in pointer.split("/")[1:]:
                value = value[int(key) if key.isdigit() else key]
            exact = isinstance(value, int)
            assert value_of(text) == (value if exact else pytest.approx(value, rel=0.006)), pointer
    assert len(run["groups"]) < 30
    assert sum(group["layers"] for group in run["groups"]) == 1920
    flops = sum(group["counted_flops"] for group in run["groups"])
    assert flops == 2 * run["live_row_layers"] * run["edges"] / 1920


@pytest.mark.usefixtures("known_roofs")
@pytest.mark.parametrize("rows", ["1\t1\t-1\n", "3\t1\t0\n"])
def test_a_failed_run_with_no_survivors_has_a_page(sparseline, tiny, given, tmp_path, rows):
    given(rows, "in.tsv")
    sparseline("run", *tiny, "--expect", given("1\n"), "--report", "r.html", status=1)
    page = (tmp_path / "r.html").read_text()
    assert "<b>FAIL</b>" in page
    assert not re.search(r"\b(nan|inf)\b", page)


@pytest.mark.usefixtures("known_roofs")
def test_the_page_says_when_and_from_what_it_was_made(sparseline, tiny, tmp_path):
    run = sparseline.json("run", *tiny, "--device", "cpu", "--report", "r.html")
    page = (tmp_path / "r.html").read_text()
    for name in ("net/n2-l1.tsv", "in.tsv"):
        assert hashlib.sha256((tmp_path / name).read_bytes()).hexdigest() in page
    assert all(run[key] in page for key in ("date", "version", "compiler"))


def test_inspect_finds_the_tiles_behind_any_numbering(sparseline, texts_of):
    sparseline(
        "generate",
        "network",
        "n.safetensors",
        "--neurons",
        256,
        "--layers",
        3,
        "--form",
        "shuffled",
    )
    drawing = ["inspect", "n.safetensors", "--pattern", "p.svg"]
    found = sparseline.json(*drawing, "--layer", 2, "--window", "17,33,64")
    (layers,) = found["structure"]
    assert (layers["density"], layers["tiles"], layers["loose_outputs"]) == (0.125, 16, 0)
    assert found["memory"]["bytes_per_row"] == 2 * 256 * 4
    assert {"17", "80", "33", "96"} <= set(texts_of("p.svg"))
    assert "has only 3" in sparseline.error(*drawing, "--layer", 4)
    assert "outside" in sparseline.error(*drawing, "--window", "257,1,4")


def test_bench_draws_each_engine(sparseline, texts_of):
    found = sparseline.json("bench", "layers", "64x64@90", "--rows", 4, "--report", "b.svg")
    timed = {engine["name"] for engine in found["cases"][0]["engines"] if "seconds" in engine}
    assert {"sparseline"} <= timed <= set(texts_of("b.svg"))

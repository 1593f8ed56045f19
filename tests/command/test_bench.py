"""`bench` on files, alone and under mpirun."""

import csv
import hashlib
import json
import subprocess
from datetime import UTC, datetime

import numpy as np
import pytest

ALONE = ["--device", "cpu", "--baselines", "none", "--threads", 1]


@pytest.fixture
def challenge(sparseline):
    """A small challenge, with its answer by the reference in answers/."""
    sparseline("generate", "network", "deep", "--neurons", 64, "--layers", 34)
    sparseline("generate", "input", "rows.tsv", "--neurons", 64, "--rows", 301)
    (sparseline.folder / "answers").mkdir()
    answer = ["--categories", "answers/neuron64-l34-categories.tsv"]
    sparseline("run", "deep", "rows.tsv", "--bias", -0.2, "--device", "reference", *answer)
    return ["bench", "deep", "rows.tsv", "--bias", -0.2]


@pytest.fixture
def classifier(given, tmp_path):
    """Writes layers of three widths with a bias for each neuron, and returns the arguments."""
    random = np.random.default_rng(0)
    np.save(tmp_path / "x.npy", random.normal(size=(40, 30)).astype("f4"))

    def write(activation):
        layers = []
        for i, shape in enumerate([(30, 50), (50, 7)]):
            weights = random.normal(size=shape) * (random.random(shape) < 0.3)
            np.save(tmp_path / f"w{i}.npy", weights.astype("f4"))
            np.save(tmp_path / f"b{i}.npy", random.normal(size=shape[1]).astype("f4"))
            layers.append({"weights": f"w{i}.npy", "bias": f"b{i}.npy"})
        layers[0]["activation"], layers[1]["activation"] = activation, "softmax"
        manifest = {
            "version": 1,
            "layers": layers,
        }
        return ["bench", given(json.dumps(manifest), "model.json"), "x.npy"]

    return write


def sha256(*paths):
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def timed(case):
    """The engines that ran. Only a library that is not installed may be skipped."""
    assert all(
        "load" in one["skipped"] or "built" in one["skipped"]
        for one in case["engines"]
        if "skipped" in one
    )
    return [engine for engine in case["engines"] if "skipped" not in engine]


def test_figures_and_their_origin(sparseline, challenge, device, tmp_path, texts_of):
    start = datetime.now(UTC).replace(microsecond=0)
    outputs = ["--csv", "r.csv", "--report", "r.svg"]
    found = sparseline.json(*challenge, "--expect", "answers", "--device", device, *outputs)
    assert start <= datetime.fromisoformat(found["date"]) <= datetime.now(UTC)
    assert sparseline("--version").stdout.split() == ["sparseline", found["version"]]
    assert "GCC" in found["compiler"] or "Clang" in found["compiler"]
    (case,) = found["cases"]
    answer = tmp_path / "answers/neuron64-l34-categories.tsv"
    hashes = {
        "network": sha256(*sorted((tmp_path / "deep").iterdir())),
        "input": sha256(tmp_path / "rows.tsv"),
        "expect": sha256(answer),
    }
    assert {role: file["sha256"] for role, file in case["files"].items()} == hashes
    picture = " ".join(texts_of("r.svg"))
    assert all(fact in picture for fact in [found["date"], found["compiler"], *hashes.values()])
    assert case["engines"][0]["check"] == "expected rows"
    with (tmp_path / "r.csv").open() as file:
        rows = {row["engine"]: row for row in csv.DictReader(file)}
    for engine in timed(case):
        seconds, (low, high) = engine["seconds"]["inference"], engine["quartiles"]
        assert engine["right"]
        assert engine["categories"] == len(answer.read_text().split()) > 0
        assert engine["repeats"] >= 5
        assert low <= seconds <= high
        assert engine["spread"] == pytest.approx((high - low) / seconds)
        assert engine["edges_per_second"] == pytest.approx(301 * 34 * 64 * 32 / seconds)
        row = rows[engine["name"]]
        assert (float(row["seconds"]), float(row["upper_quartile_seconds"])) == (seconds, high)
        assert (row["date"], row["input_sha256"]) == (found["date"], hashes["input"])


def test_the_hashes_follow_the_numbers_and_not_the_format(sparseline, challenge):
    def hashes(*arguments):
        (case,) = sparseline.json(*arguments, *ALONE)["cases"]
        return case["network_hash"], case["input_hash"]

    sparseline("convert", "deep", "net.safetensors", "--bias", -0.2)
    sparseline("convert", "rows.tsv", "in.npz", "--neurons", 64)
    plain = hashes(*challenge)
    assert hashes("bench", "net.safetensors", "in.npz") == plain
    assert set(hashes(*challenge, "--cap", 9, "--rows", 300)).isdisjoint(plain)


def test_a_wrong_answer_gives_status_1_and_no_bar(sparseline, tiny, given, texts_of):
    expect = ["--expect", given("1\n3\n9\n")]
    done = sparseline("bench", *tiny, *expect, *ALONE, "--report", "r.svg", status=1)
    assert "1 missing (9)" in done.stdout
    assert any(text.startswith("wrong: 1 category moved") for text in texts_of("r.svg"))
    assert "expected rows" in sparseline("bench", *tiny, *expect, *ALONE, "--rows", 3).stdout


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_a_baseline_runs_another_model_or_says_why_not(sparseline, classifier, device, activation):
    (case,) = sparseline.json(*classifier(activation), "--device", device)["cases"]
    own, *baselines = case["engines"]
    assert own["check"] == "16 of 16 sampled rows match the reference"
    if device == "cuda":
        assert all("skipped" in baseline for baseline in baselines)
    elif activation == "relu":
        assert all(engine["right"] and engine["categories"] == 40 for engine in timed(case))
    else:
        assert "skipped" in baselines[0]


def test_an_input_of_zeros_from_a_pipe(sparseline, tiny, tmp_path):
    done = subprocess.run(
        [sparseline.program, "bench", "net", "/dev/stdin", "--bias=0", "--device=cpu"],
        input="3\t1\t0\n",
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "it is a pipe" in done.stdout
    assert "3 of 3 sampled rows match" in done.stdout


def test_threads_that_lose_their_cores_are_doubted(crowded, challenge, texts_of, capfd):
    network = [*challenge, "--device=cpu", "--baselines=none", "--report=n.svg"]
    (case,) = crowded(*network, threads=1)["cases"]
    assert case["engines"][0]["doubt"] == "busy"
    assert ("doubt" in case["ceiling"]) == ("seconds" in case["ceiling"])
    layer = ["layers", "256x256@90", "--rows=64", "--device=cpu", "--report=l.svg"]
    assert crowded("bench", *layer, threads=1)["cases"][0]["doubt"] == "busy"
    assert capfd.readouterr().err.count("not to be trusted (busy)") == 2
    assert all("lost their cores" in " ".join(texts_of(name)) for name in ("n.svg", "l.svg"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["net"], "NETWORK requires INPUT"),
        (["--layers", 3], "--layers requires NETWORK"),
        (["net", "in.tsv", "--case", "64x2"], "excludes"),
        (["net", "in.tsv", "--bias=0", "--expect", "."], "has no neuron2-categories.tsv"),
        (["net", "in.tsv", "--bias=0", "--expect", "absent"], "absent"),
        (["net", "in.tsv", "--csv", "in.tsv"], "would be overwritten"),
        (["net", "in.tsv", "--csv", "net/n2-l1.tsv"], "would be overwritten"),
    ],
)
def test_bad_arguments(sparseline, tiny, arguments, cause):
    assert cause in sparseline.error("bench", *arguments)


def test_an_answer_found_in_a_folder_is_not_overwritten(sparseline, tiny, given):
    answer = given("1\n3\n", "neuron2-categories.tsv")
    assert "overwritten" in sparseline.error("bench", *tiny, "--expect", ".", "--csv", answer)


@pytest.mark.parametrize("generated", [False, True])
def test_ranks_time_one_job_together(sparseline, mpirun, challenge, device, tmp_path, generated):
    bench = ["bench", "--case", "64x34", "--rows", 301] if generated else challenge
    bench = [*bench, "--device", device, "--threads", 1, "--merge-duplicates", "--memory", "8M"]
    (one,) = sparseline.json(*bench)["cases"]
    (many,) = json.loads(mpirun(*[[*bench, "--json", "--csv", "r.csv"]] * 3).stdout)["cases"]
    assert (one["ranks"], many["ranks"]) == (1, 3)
    for key in ("rows", "live_row_layers", "network_hash", "input_hash", "files"):
        assert many[key] == one[key]
    for alone, together in zip(timed(one), timed(many), strict=True):
        assert together["right"]
        assert (together["name"], together["categories"]) == (alone["name"], alone["categories"])
    assert len((tmp_path / "r.csv").read_text().splitlines()) == 1 + len(many["engines"])


def test_a_baseline_that_fails_on_one_rank_is_skipped_on_all(mpirun, tiny, tmp_path):
    np.save(tmp_path / "x.npy", np.array([[1, 2], [np.nan, 1]], "f4"))
    done = mpirun(*[["bench", "net", "x.npy", "--bias", 0, "--device", "cpu"]] * 2)
    assert done.stdout.count("on 2 ranks of") == 1
    assert "skipped" in next(line for line in done.stdout.splitlines() if "graphblas" in line)


def test_ranks_refuse_what_they_cannot_share(mpirun, tiny):
    bench = ["bench", *tiny, *ALONE]
    assert "same arguments" in mpirun(bench, [*bench, "--merge-duplicates"], status=2).stderr
    assert "each rank needs one" in mpirun(*[[*bench, "--rows", 1]] * 2, status=2).stderr
    assert "without mpirun" in mpirun(*[["bench", "layers", "8x8@50"]] * 2, status=2).stderr

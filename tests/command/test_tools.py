"""generate, convert, inspect and bench."""

import numpy as np
import pytest


@pytest.mark.parametrize("form", ["challenge", "shuffled", "unsaturated"])
def test_generated_files_run_as_numpy_computes_them(sparseline, tmp_path, device, form):
    sparseline("generate", "network", "made", "--neurons", 96, "--layers", 5, "--form", form)
    sparseline(
        "generate", "network", "made.safetensors", "--neurons", 96, "--layers", 5, "--form", form
    )
    sparseline("generate", "input", "in.npy", "--neurons", 96, "--rows", 200, "--form", form)
    bias = 0 if form == "unsaturated" else -0.21
    rows = np.load(tmp_path / "in.npy").astype(float)
    for layer in range(1, 6):
        triples = np.loadtxt(tmp_path / f"made/n96-l{layer}.tsv")
        weights = np.zeros((96, 96))
        weights[triples[:, 0].astype(int) - 1, triples[:, 1].astype(int) - 1] = triples[:, 2]
        rows = np.clip(rows @ weights + bias, 0, 32)
    assert rows.any()
    for network in (["made", "--bias", bias], ["made.safetensors"]):
        report = sparseline.json(
            "run",
            network[0],
            "in.npy",
            *network[1:],
            "--device",
            device,
            "--output",
            "out.npy",
            "--check",
            20,
        )
        assert report["check"]["passed"]
        np.testing.assert_allclose(np.load(tmp_path / "out.npy"), rows, atol=1e-4)


def test_generate_overwrites_no_folder(sparseline, tiny, tmp_path):
    assert "already exists" in sparseline.error("generate", "network", tiny[0], "--neurons", 32)
    assert [path.name for path in (tmp_path / "net").iterdir()] == ["n2-l1.tsv"]
    assert "multiple of 16" in sparseline.error("generate", "network", "odd", "--neurons", 100)


def test_a_random_network_has_the_density_asked_for(sparseline):
    made = sparseline.json(
        "generate", "network", "r", "--neurons", 200, "--layers", 3, "--density", 0.1
    )
    assert made["edges"] == pytest.approx(12000, rel=0.05)
    assert sparseline.json("inspect", "r", "--bias", 0)["edges"] == made["edges"]


def test_converted_files_give_the_same_output(sparseline, tiny, tmp_path):
    sparseline("convert", tiny[0], "net.safetensors", "--bias", -1, "--cap", 8)
    sparseline("convert", tiny[1], "in.npz", "--neurons", 2)
    sparseline("run", "net.safetensors", "in.npz", "--output", "out.npy")
    assert np.load(tmp_path / "out.npy").tolist() == [[6, 8], [0, 0], [2, 3]]


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_plan_covers_every_layer_once(sparseline, target):
    sparseline("generate", "network", "n.safetensors", "--neurons", 2048, "--layers", 10)
    steps = sparseline.json("inspect", "n.safetensors", "--plan", "--device", target)["plan"][
        "steps"
    ]
    covered = [step["first_layer"] + i for step in steps for i in range(step["layers"])]
    assert covered == list(range(1, 11))
    assert all(step["predicted_bytes"] > 0 and step["predicted_seconds"] > 0 for step in steps)
    assert (
        steps[0]["kernel"]
        in sparseline("inspect", "n.safetensors", "--plan", "--device", target).stdout
    )


def test_bench_checks_every_engine(sparseline, device):
    cases = ["64x34", "64x34-shuffled", "64x34-unsaturated", "64x3-random", "64x3-fanin48"]
    report = sparseline.json(
        "bench", "--case", ",".join(cases), "--rows", 300, "--device", device, "--merge-duplicates"
    )
    assert [case["case"] for case in report["cases"]] == cases
    baselines = ["graphblas"] if device == "cpu" else ["cusparse", "cublas"]
    for case in report["cases"]:
        assert case["inputs"] == "synthetic"
        assert [engine["name"] for engine in case["engines"]] == [
            "sparseline",
            "sparseline merged",
            *baselines,
        ]
        for engine in case["engines"]:
            if "skipped" not in engine:
                assert engine["right"]
                assert engine["repeats"] >= 5
                assert engine["categories"] == case["engines"][0]["categories"] > 0
            if "trials" in engine:
                timed = [trial for trial in engine["trials"] if "seconds" in trial]
                assert engine["way"] == min(timed, key=lambda trial: trial["seconds"])["way"]


def test_bench_judges_half_precision_without_being_asked_for_fp32(sparseline, device):
    if device != "cuda":
        pytest.skip("fp16 needs a GPU")
    flags = ["--rows", 3000, "--device", device, "--precision", "fp16"]
    for case in sparseline.json("bench", "--case", "256x8,256x40-shuffled", *flags)["cases"]:
        half = case["engines"][0]
        assert all(engine.get("right", True) for engine in case["engines"])
        assert half["moved"] <= half["differing"] < half["categories"]


def test_bench_refuses_unknown_names(sparseline):
    assert "is not a case" in sparseline.error("bench", "--case", "1024")
    assert "cublas is not one of" in sparseline.error(
        "bench", "--device", "cpu", "--baselines", "cublas"
    )

"""A whole default roofline, and the machine profile that it leaves."""

import json
import re

import pytest


@pytest.fixture
def store(sparseline, tiny, tmp_path):
    """Writes the CPU's profile with these memory roofs, and returns its path."""
    name = sparseline.json("run", *tiny, "--device", "cpu")["device_name"]
    path = (
        tmp_path / "cache/sparseline/profiles" / (re.sub(r"[\W_]+", "-", f"cpu-{name}") + ".json")
    )
    path.parent.mkdir(parents=True)

    def write(rates, **roofs):
        memory = {"data": list(rates.items()), "metadata": {"ROOFS": roofs}}
        compute = {"data": [["FP32 FMA", 9000]]}
        path.write_text(json.dumps({"empirical": {"gbytes": memory, "gflops": compute}}))
        return path

    return write


def test_a_whole_roofline_is_saved_unless_it_is_doubted(sparseline, device, tmp_path):
    (tmp_path / "point.txt").write_text("AI 0.01\nFLOPS 0.001\n")
    # Beside other tests, threads would wait for each other.
    on = ["--device", device, "--threads", 1]
    place = ["lab", "roofline", "point.txt", *on]
    assert "there are no roofs" in sparseline.json(*place)["notes"][0]

    measured = sparseline.json("lab", "roofline", *on)
    names = {roof["name"] for roof in measured["roofs"]}
    assert names >= {
        "L1",
        "DRAM",
        *(f"FP{n} {kind}" for n in (32, 64) for kind in ("no FMA", "division")),
    }
    assert [point["intensity_DRAM"] for point in measured["points"][:11]] == [
        2**n / 16 for n in range(11)
    ]
    roofs = [r for r in measured["roofs"] if r["gflops"] or r["gbytes_per_second"]]
    assert all(roof["spread"] >= 0 for roof in roofs)
    sound = not {roof["doubt"] for roof in roofs} & {"busy", "contradicted"}
    assert ("profile" in measured) == sound
    assert sparseline.json(*place)["roofs"] == (roofs if sound else [])


def test_kernels_go_under_the_saved_roofs_if_those_are_possible(sparseline, given, store):
    place = ["lab", "roofline", given("AI 0.01\nFLOPS 0.001\n"), "--device", "cpu"]
    store({"L1": 100, "L3": 30, "DRAM": 31})
    assert sparseline.json(*place)["points"][0]["bound_by"] == "DRAM"
    profile = store({"L1": 20, "L3": 60, "DRAM": 15})
    assert "the roof L1 is not to be trusted" in sparseline.json(*place)["notes"][0]
    assert sparseline.json("lab", "roofline", profile)["roofs"][0]["doubt"] == "contradicted"
    profile.write_text("{")
    assert profile.name in sparseline.json(*place)["notes"][0]


def test_an_unsteady_roof_keeps_its_warning_everywhere(sparseline, store, tiny, texts_of, tmp_path):
    rates = {"L1": 400, "L2": 300, "L3": 200, "DRAM": 100}
    profile = store(rates, **{name: {"spread": 0.5, "doubt": "unsteady"} for name in rates})
    show = ["lab", "roofline", profile, "--chart", "c.svg", "--ert-json", "again.json"]
    assert re.search(r"L1 .* 50.0%  unsteady", sparseline(*show).stdout)
    assert "L1 (unsteady): 400 GB/s" in texts_of("c.svg")
    assert sparseline.json("lab", "roofline", "again.json")["roofs"][0]["spread"] == 0.5
    done = sparseline("run", *tiny, "--device", "cpu", "--report", "r.html", "--json")
    assert "not to be trusted (unsteady)" in done.stderr
    assert json.loads(done.stdout)["groups"][0]["doubt"] == "unsteady"
    assert "trusted" in (tmp_path / "r.html").read_text()


def test_bandwidth_notices_that_its_threads_lost_their_cores(crowded, texts_of):
    sweep = ["--tests", "sweep", "--from", "64K", "--to", "64K"]
    found = crowded("lab", "bandwidth", "--device", "cpu", *sweep, "--chart", "c.svg")
    assert {rate["doubt"] for rate in found["rates"]} == {"busy"}
    [note] = found["notes"]
    assert "lost their cores" in note
    assert note in " ".join(texts_of("c.svg"))
    assert "hollow: not to be trusted" in texts_of("c.svg")


def test_offload_notices_it_too(crowded):
    only = ["--kernels", "spmm", "--shapes", "square", "--no_gpu"]
    assert crowded("lab", "offload", "-s", 1024, "-d", 1024, "-i", 2, *only)["doubt"] == "busy"


def test_transposes(sparseline, device):
    found = sparseline.json("lab", "bandwidth", "--tests", "transpose", "--device", device)
    assert [rate["kernel"] for rate in found["rates"]] == ["naive", "in tiles"]

"""The flags and the files that users may rely on for ever. Entries are only ever added."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

KEPT = Path(__file__).resolve().parents[1] / "compatibility"
FLAGS = defaultdict(set)
for listing in sorted(KEPT.glob("flags*.txt")):
    for line in listing.read_text().splitlines():
        name, flags = line.split(": ")
        FLAGS[name].update(flags.split())


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_keeps_its_flags_and_shows_an_example(sparseline, command):
    usage, example = sparseline(*command.split(), "--help").stdout.split("Example:")
    assert set(re.findall(r"--?[\w-]+", usage)) >= FLAGS[command]
    assert f"sparseline {command}" in example


@pytest.mark.parametrize("name", ["packed-1.safetensors", "manifest-1.json"])
def test_a_stored_network_opens(sparseline, tmp_path, name):
    sparseline("run", KEPT / name, KEPT / "input.tsv", "--output", "out.npy")
    assert np.load(tmp_path / "out.npy").tolist() == [[6, 8], [0, 0], [2, 3]]


@pytest.mark.parametrize("name", ["packed-2.safetensors", "manifest-activations.json"])
def test_a_stored_network_with_activations_opens(sparseline, tmp_path, name):
    sparseline("run", KEPT / name, KEPT / "input.tsv", "--output", "out.npy")
    in_float64 = [[-0.244833, -1.527098], [-0.244695, -1.527596], [-0.244242, -1.529231]]
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), in_float64, atol=3e-6)


def test_stored_roofs_open(sparseline):
    found = sparseline.json("lab", "roofline", KEPT / "roofs-1.json")
    assert found["machine"] == "A card"
    rates = [roof["gbytes_per_second"] or roof["gflops"] for roof in found["roofs"]]
    assert rates == [900.5, 100, 2000, None, 120]

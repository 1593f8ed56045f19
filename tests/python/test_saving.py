"""A network that is saved, copied or pickled stays the same."""

import copy
import itertools
import multiprocessing
import pickle
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from sparseline import DeviceError, InputError, Layer, Network

KEPT = Path(__file__).resolve().parents[1] / "compatibility"
ACTIVATIONS = [None, "relu", (-0.5, None), (0.1, 0.7), "tanh", "sigmoid", "gelu", "gelu_tanh"]
ACTIVATIONS += ["silu", "leaky_relu", "leaky_relu:0.123456789", "elu:-3"]


def any_network(seed):
    random = np.random.default_rng(seed)
    widths = random.integers(1, 9, random.integers(2, 6))
    layers = [
        Layer(
            random.standard_normal(shape) * (random.random(shape) < 0.6),
            [None, 0.3, random.standard_normal(shape[1])][random.integers(3)],
            ACTIVATIONS[random.integers(len(ACTIVATIONS))],
            ["always", "where_nonzero"][random.integers(2)],
        )
        for shape in itertools.pairwise(widths)
    ]
    network = Network(layers, [None, "sigmoid", "softmax", "log_softmax"][seed % 4])
    return network, random.standard_normal((5, network.inputs))


def test_every_way_of_keeping_a_network_keeps_its_bits(tmp_path):
    first, second = tmp_path / "first.safetensors", tmp_path / "second.safetensors"
    for seed in range(60):
        network, x = any_network(seed)
        network.save(first)
        pickled = pickle.loads(pickle.dumps(network, seed % (pickle.HIGHEST_PROTOCOL + 1)))
        for kept in [Network.load(first), pickled, copy.copy(network), copy.deepcopy(network)]:
            np.testing.assert_array_equal(kept(x), network(x))
            kept.save(second)
            assert second.read_bytes() == first.read_bytes()


def test_a_network_is_saved_over_the_file_that_it_came_from(tmp_path):
    network, x = any_network(0)
    network.save(path := tmp_path / "données 1.safetensors")
    Network.load(path).save(path)
    np.testing.assert_array_equal(Network.load(path)(x), network(x))


def test_a_place_that_will_not_do_is_named(tmp_path):
    network, _ = any_network(0)
    with pytest.raises(InputError, match=r"model\.pt.*must end in \.safetensors"):
        network.save(tmp_path / "model.pt")
    with pytest.raises((InputError, DeviceError), match="absent"):
        network.save(tmp_path / "absent/n.safetensors")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("killed", [False, True])
def test_a_full_disk_or_a_kill_while_saving_leaves_the_old_file(tmp_path, killed):
    program = f"""
import signal, numpy, sparseline
signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if killed else "SIG_IGN"})
sparseline.Network([sparseline.Layer(numpy.ones((99, 99)))]).save("n.safetensors")
"""

    def limit():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    (tmp_path / "n.safetensors").write_text("old")
    command = [sys.executable, "-B", "-c", program]
    done = subprocess.run(command, cwd=tmp_path, preexec_fn=limit, capture_output=True, check=False)
    assert done.returncode == -signal.SIGXFSZ if killed else b"writing failed" in done.stderr
    assert [path.read_text() for path in tmp_path.glob("*.safetensors")] == ["old"]


def saved_and_run(network, path, x):
    network.save(path)
    return Network.load(path)(x)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_is_sent_a_network_and_saves_it(tmp_path):
    network, x = any_network(1)
    expected = saved_and_run(network, tmp_path / "parent.safetensors", x)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        found = pool.apply_async(saved_and_run, (network, tmp_path / "child.safetensors", x))
        np.testing.assert_array_equal(found.get(60), expected)


@pytest.mark.parametrize("has_room", [True, False])
def test_a_network_too_large_for_memory_outlives_its_file_or_warns(tmp_path, has_room):
    program = f"""
import os, resource, numpy, sparseline
weights = numpy.arange(1, 90001).reshape(300, 300)
sparseline.Network([sparseline.Layer(weights)]).save("n.safetensors")
os.truncate("n.safetensors", 300 << 20)
taken = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (taken + (700 << 20),) * 2)
os.environ["TMPDIR"] = "{"/var/tmp" if has_room else "absent"}"
network = sparseline.Network.load("n.safetensors")
if {has_room}:
    assert "/sparseline-" in open("/proc/self/maps").read()
    os.truncate("n.safetensors", 0)
assert (network(numpy.eye(300)[7]) == weights[7]).all()
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert ("must not be overwritten" in done.stderr) != has_room


def test_a_kept_program_and_its_pickle_still_work():
    subprocess.run([sys.executable, KEPT / "network_api.py"], check=True)

"""Uses Layer's activations, Network.save and a pickle. Later versions must pass this unchanged."""

import copy
import pickle
import tempfile
from pathlib import Path

import numpy as np

from sparseline import Layer, Network

first = Layer([[1, -1]], [0.5, 0], "leaky_relu:0.25")
network = Network([first, Layer([[1, 0], [2, 1]], 0.25, (-1, 3))], ending="log_softmax")
expected = np.array([1.75, -0.25]) - np.log(np.exp(1.75) + np.exp(-0.25))
stored = pickle.loads((Path(__file__).parent / "network-1.pickle").read_bytes())
with tempfile.TemporaryDirectory() as folder:
    network.save(Path(folder) / "n.safetensors")
    loaded = Network.load(Path(folder) / "n.safetensors")
for same in [network, stored, loaded, copy.copy(network), pickle.loads(pickle.dumps(network))]:
    np.testing.assert_allclose(same([2]), expected, 1e-5)
for name in ["none", "tanh", "sigmoid", "gelu", "gelu_tanh", "silu", "leaky_relu", "elu", "elu:2"]:
    assert Network([Layer([[1]], activation=name)])([1]) > 0.7

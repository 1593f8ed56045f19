"""The package as pip installs it."""

import contextlib
import gzip
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse

import sparseline as package
from sparseline import DeviceError, Engine, InputError, Layer, Network

RANDOM = np.random.default_rng(0)
W = RANDOM.standard_normal((12, 30)) * (RANDOM.random((12, 30)) < 0.3)
V = RANDOM.standard_normal((30, 5))
X = (RANDOM.random((40, 12)) * (RANDOM.random((40, 12)) < 0.2)).astype("f4")
Y = np.maximum(X @ W - 0.1, 0) @ V


def two_layers(convert=np.asarray):
    return Network([Layer(convert(W), -0.1, "relu"), Layer(convert(V))])


def expect(found, expected=Y):
    assert found.dtype == np.float32
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, 1e-4, 1e-5)


@pytest.mark.parametrize(
    "convert",
    [np.asfortranarray, np.ndarray.tolist, scipy.sparse.csc_matrix, scipy.sparse.coo_array],
)
def test_weights_and_inputs_in_any_form(device, convert):
    expect(Engine(two_layers(convert), device=device)(convert(X)))


def test_shapes_of_input(device):
    engine = Engine(two_layers(), device=device)
    assert engine.device == device
    expect(engine(X[3]), Y[3])
    expect(engine(X[::-2]), Y[::-2])
    expect(engine(X[:0]), Y[:0])
    expect(engine(X.reshape(40, 3, 4)))
    expect(engine(X.reshape(8, 5, 12)), Y.reshape(8, 5, 5))
    with pytest.raises(ValueError, match=r"the shape \(12, 40\), but the network has 12 inputs"):
        engine(X.T)
    with pytest.raises(TypeError, match="real numbers"):
        engine(X * 1j)


def test_out_is_filled_in_place():
    network = two_layers()
    for x in [X, scipy.sparse.csr_matrix(X)]:
        out = np.full(Y.shape, np.nan, "f4")
        assert network(x, out=out) is out
        expect(out)
    for wrong in [np.empty(Y.shape), np.empty(Y.shape, "f4", order="F"), np.empty((3, 5), "f4")]:
        with pytest.raises(InputError, match="contiguous float32 of the shape"):
            network(X, out=wrong)


def test_out_may_not_overlap_a_sparse_input():
    x = scipy.sparse.csr_matrix(np.ones((2, 2), "f4"))
    with pytest.raises(InputError, match="overlaps"):
        Network([Layer(np.eye(2))])(x, out=x.data.reshape(2, 2))
    assert x.sum() == 4


def test_masked_entries_are_no_edges():
    network = Network([Layer(np.ma.masked_invalid([[1, np.nan], [np.inf, 4]]))])
    assert network.edges == 2
    assert network(np.ma.masked_equal([9, 1], 9)).tolist() == [0, 4]


def test_a_first_call_with_one_row_does_not_fix_the_plan_for_many(monkeypatch):
    planned = []

    def noting_engine(network, **options):
        planned.append(options["rows"])
        return Engine(network, **options)

    monkeypatch.setattr("sparseline._network.Engine", noting_engine)
    network = two_layers()
    for copies, count in [(1, 1), (1, 2), (1, 40), (3, 120), (4, 160), (1, 1)]:
        expect(network(np.tile(X, (copies, 1))[:count]), np.tile(Y, (copies, 1))[:count])
    assert planned == [1, 40, 120]


def test_each_gpu_gets_an_engine_of_its_own_and_is_made_current(monkeypatch):
    """CuPy and the compiled engine are stand-ins, so this needs no GPU."""
    current, calls = [0], []

    class Array:
        shape = (1, 12)

        def __init__(self, gpu):
            self.__dlpack_device__ = lambda: (2, gpu)

    @contextlib.contextmanager
    def device(gpu):
        current.append(gpu)
        yield
        current.pop()

    cupy = SimpleNamespace(ndarray=Array, cuda=SimpleNamespace(Device=device))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(package._core, "Engine", lambda *_: current[-1])
    monkeypatch.setattr(Engine, "_enqueue", lambda e, *_: calls.append((e._compiled, current[-1])))
    network = two_layers()
    for gpu in [1, 0, 1]:
        network(Array(gpu))
    assert calls == [(1, 1), (0, 0), (1, 1)]


def test_a_loaded_network_outlives_its_file(sparseline, tiny, tmp_path):
    sparseline("convert", "net", "n.safetensors", "--bias", 0)
    network = Network.load(tmp_path / "n.safetensors")
    (tmp_path / "n.safetensors").write_bytes(b"")
    assert network([1, 2]).tolist() == [7, 10]


def test_a_nan_stays_in_its_row(device):
    x = X.copy()
    x[7] = np.nan
    found = Engine(two_layers(), device=device)(x)
    assert np.isnan(found[7]).all()
    expect(np.delete(found, 7, 0), np.delete(Y, 7, 0))


def test_activations_rules_and_endings():
    layer = Layer([[1, 0, -4, 8]], 0.5, (-1, None), "where_nonzero")
    assert Network([layer])([1]).tolist() == [1.5, 0, -1, 8.5]
    assert Network([Layer([[0, 0]])], "softmax")([1]).tolist() == [0.5, 0.5]


def test_errors_are_ordinary(tmp_path, no_gpu_because):
    with pytest.raises(ValueError, match="layer 1 has 30 outputs but layer 2 has 12 inputs"):
        Network([Layer(W), Layer(W)])
    with pytest.raises(ValueError, match="NaN or infinite weight"):
        Network([Layer([[np.inf]])])
    with pytest.raises(ValueError, match="softplus"):
        Network([Layer(W, activation="softplus")])
    with pytest.raises(ValueError, match="the device must be one of"):
        Engine(two_layers(), device="gpu")
    with pytest.raises(ValueError, match="the limit is 4096 threads"):
        Engine(two_layers(), threads=100_000)
    with pytest.raises(ValueError, match=r"12 outputs but 30 biases; .* transpose"):
        Network([Layer(W.T, np.ones(30))])
    with pytest.raises(TypeError, match="wrap a matrix"):
        Network([W])
    with pytest.raises(FileNotFoundError):
        Network.load(tmp_path / "absent.onnx")
    if no_gpu_because:
        with pytest.raises(DeviceError, match="CUDA is not available"):
            Engine(two_layers(), device="cuda")


@pytest.mark.parametrize("name", [b"model.json", b"mod\xe8le.json"])
def test_bytes_that_are_not_utf8_do_not_hide_an_error(tmp_path, name):
    path = tmp_path / os.fsdecode(name)
    path.write_bytes(b'{"layers": "\xde"}')
    with pytest.raises(InputError, match="ill-formed UTF-8"):
        Network.load(path)


def test_threads_share_an_engine_or_have_their_own(device):
    shared = Engine(two_layers(), device=device)

    def work(number):
        engine = shared if number % 2 else Engine(two_layers(), device=device)
        return [engine(X[number:]) for _ in range(50)][-1]

    with ThreadPoolExecutor(4) as pool:
        for number, found in enumerate(pool.map(work, range(8))):
            expect(found, Y[number:])


def test_ctrl_c_from_another_thread_ends_a_long_call():
    """That thread can only run if the call releases the GIL."""
    # With a bias no row can be dropped, so the first rows go straight to the end.
    engine = Engine(Network([Layer(np.full((64, 64), 1 / 128), 0.5)] * 4000), device="cpu")
    x, out = np.ones((200_000, 64), "f4"), np.zeros((200_000, 64), "f4")

    def interrupt_once_it_runs():
        while not out[0].any():
            pass
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    threading.Thread(target=interrupt_once_it_runs, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        engine(x, out=out)
    assert not out[-1].any()
    expect(engine(x[:20]), x[:20])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_runs_its_parents_engine():
    engine, x = Engine(two_layers(), device="cpu"), np.tile(X, (500, 1))
    engine(x)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: expect(engine(x)[:40]), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_within_another_threads_call_is_an_error_in_the_child():
    network, forked = two_layers(), threading.Event()
    engine = Engine(network, device="cpu")
    out = np.empty(Y.shape, "f4")

    def keep_calling():
        while not forked.is_set():
            engine(X, out=out)

    call = threading.Thread(target=keep_calling)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The GIL then changes hands only within a call.
    with network._planning:
        call.start()
        child = os.fork()
    sys.setswitchinterval(interval)
    if child == 0:
        signal.alarm(60)
        status = 1
        try:
            with pytest.raises(DeviceError, match="forked"):
                engine(X)
            expect(network(X))
            status = 0
        finally:
            os._exit(status)
    forked.set()
    call.join()
    assert os.waitpid(child, 0)[1] == 0


def test_the_trained_classifier(classifier, data, device):
    def read(name, header):
        return np.frombuffer(gzip.decompress((data / "mnist" / name).read_bytes())[header:], "u1")

    images = read("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28) / 255
    scores = Engine(Network.load(classifier), device=device, rows=len(images))(images)
    assert (scores.argmax(axis=1) == read("t10k-labels-idx1-ubyte.gz", 8)).sum() == 9494


def test_the_wheel_carries_the_command_and_its_types():
    command = Path(sys.executable).parent / "sparseline"
    version = subprocess.check_output([command, "--version"], text=True)
    assert version == f"sparseline {package.__version__}\n"
    assert (Path(package.__file__).parent / "py.typed").exists()


def test_the_example():
    example = Path(__file__).parents[2] / "examples/prune.py"
    assert "256 of 256 classes" in subprocess.check_output([sys.executable, example], text=True)

"""Files that are easy to read wrongly without any error."""

import bz2
import gzip
import io
import json
import lzma
import shutil
import struct
import subprocess
import tarfile
import zipfile

import numpy as np
import pytest
import scipy.sparse

RANDOM = np.random.default_rng(0)
A, B, C = RANDOM.standard_normal((3, 4, 4)).astype("f4")
X = RANDOM.standard_normal((5, 4)).astype("f4")


def relu(values):
    return np.maximum(values, 0)


@pytest.fixture
def run(sparseline, tmp_path):
    """Returns the outputs and the warnings."""
    np.save(tmp_path / "x.npy", X)

    def call(*arguments):
        warnings = sparseline("run", *arguments, "--device", "cpu", "--output", "y.npy").stderr
        return np.load(tmp_path / "y.npy"), warnings

    return call


@pytest.fixture
def state_dict(tmp_path):
    def write(tensors, metadata=None):
        header, data = {"__metadata__": metadata}, b""
        for name, array in tensors.items():
            ends = [len(data), len(data) + array.nbytes]
            header[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": ends}
            data += array.tobytes()
        text = json.dumps(header).encode()
        (tmp_path / "m.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
        return ["m.safetensors", "x.npy"]

    return write


@pytest.fixture
def identity(given, tmp_path):
    np.save(tmp_path / "eye.npy", np.eye(4))
    return given('{"layers": [{"weights": "eye.npy"}]}', "eye.json")


def expect(found, expected):
    np.testing.assert_allclose(found, expected, 1e-4, 1e-5)


def test_null_metadata_is_none(run, state_dict):
    found, warnings = run(*state_dict({"weight": A}, metadata=None))
    expect(found, X @ A.T)
    assert warnings == ""


@pytest.mark.parametrize("own_bias", [False, True])
def test_a_tied_layer_runs(run, state_dict, own_bias):
    tensors = {"0.weight": A, "0.bias": B[0], "4.weight": C} | (
        {"2.bias": B[1]} if own_bias else {}
    )
    tied = {"format": "pt", "2.weight": "0.weight"} | ({} if own_bias else {"2.bias": "0.bias"})
    found, _ = run(*state_dict(tensors, tied))
    expect(found, relu(relu(X @ A.T + B[0]) @ A.T + B[int(own_bias)]) @ C.T)


def test_a_mask_buffer_is_applied(sparseline, run, state_dict):
    found, _ = run(*state_dict({"fc.weight": A, "fc.mask": (B > 0).astype("f4")}))
    expect(found, X @ (A * (B > 0)).T)
    scores = state_dict({"fc.weight": A, "fc.mask": B})
    assert "other values than 0 and 1" in sparseline.error("run", *scores)


def test_what_a_state_dict_does_not_say_is_told_or_chosen(sparseline, run, state_dict, identity):
    files = state_dict({"input.weight": A, "hidden.weight": B, "output.weight": C})
    found, warnings = run(*files)
    expect(found, relu(relu(X @ B.T) @ A.T) @ C.T)
    for words in ["hidden,input,output is assumed", "--order", "ReLU is assumed", "--activation"]:
        assert words in warnings
    found, warnings = run(*files, "--order", "input,hidden,output", "--activation", "none")
    expect(found, X @ A.T @ B.T @ C.T)
    assert warnings == ""
    assert "must name each" in sparseline.error("run", *files, "--order", "input,output")
    assert "relu or one of none, tanh" in sparseline.error("run", *files, "--activation", "swish")
    assert "only a state dict" in sparseline.error("run", identity, "x.npy", "--order", "a")
    files = state_dict({"fc1.weight": A, "fc2.weight": B, "classifier.weight": C[:2]})
    assert "classifier,fc1,fc2 was assumed: choose with --order" in sparseline.error("run", *files)


@pytest.mark.parametrize("orientation", ["in_out", "out_in"])
@pytest.mark.parametrize(
    "text", ["out,in,weight\n2,1,5\n", "from,to,w\n1,2,5\n", "target,source,strength\n2,1,5\n"]
)
def test_a_header_that_names_the_direction_holds_in_any_orientation(run, given, orientation, text):
    layer = {"weights": given(text, "w.csv"), "inputs": 4, "outputs": 2, "orientation": orientation}
    found, _ = run(given(json.dumps({"layers": [layer]}), "m.json"), "x.npy")
    expect(found, X[:, :1] * [0, 5])


def test_the_columns_of_a_dense_csv_go_by_position(run, identity, given):
    expect(run(identity, given("x3,x2,x1,x0\n5,6,7,8\n", "x.csv"))[0], [[5, 6, 7, 8]])


def zstd(data):
    if not shutil.which("zstd"):
        pytest.skip("zstd is not installed")
    return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout


@pytest.mark.parametrize(
    ("compress", "place"),
    [(gzip.compress, -6), (bz2.compress, -3), (lzma.compress, -30), (zstd, -2)],
)
def test_an_archive_is_verified_past_the_layers_asked_for(
    sparseline, tiny, tmp_path, compress, place
):
    whole = io.BytesIO()
    with tarfile.open(fileobj=whole, mode="w") as archive:
        archive.add(tmp_path / "net", "net")
    packed = bytearray(compress(whole.getvalue() + bytes(1 << 20)))
    (tmp_path / "net.packed").write_bytes(packed)
    arguments = ["run", "net.packed", *tiny[1:], "--layers", 1]
    sparseline(*arguments)
    packed[place] ^= 1
    (tmp_path / "net.packed").write_bytes(packed)
    assert "damaged" in sparseline.error(*arguments)


def test_a_zip_may_have_any_names_and_is_verified(sparseline, run, identity, tmp_path):
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        archive.write(tmp_path / "x.npy", "données/x.npy")
    expect(run(identity, "x.zip")[0], X)
    damaged = (tmp_path / "x.zip").read_bytes().replace(X[0].tobytes(), X[1].tobytes())
    (tmp_path / "x.zip").write_bytes(damaged)
    assert "damaged" in sparseline.error("run", identity, "x.zip")


SPARSE = scipy.sparse.csr_matrix(relu(RANDOM.standard_normal((6, 4))))


@pytest.mark.parametrize(
    "matrix",
    [
        *map(SPARSE.asformat, ["csr", "csc", "coo", "dia"]),
        SPARSE.tobsr((3, 2)),
        (0 * SPARSE).todia(),
    ],
    ids=lambda matrix: matrix.format,
)
def test_every_format_that_scipy_saves(run, identity, tmp_path, matrix):
    scipy.sparse.save_npz(tmp_path / "x.npz", matrix)
    expect(run(identity, "x.npz")[0], matrix.toarray())


@pytest.mark.parametrize(
    "arrays",
    [
        {"format": b"csr", "shape": [4], "indices": [1, 3], "indptr": [0, 2]},
        {"format": b"coo", "shape": [4], "row": [0, 0], "col": [1, 3]},
        {"format": b"coo", "shape": [4], "coords": [[1, 3]]},
        {"format": b"coo", "shape": [1, 2, 2], "coords": [[0, 0], [0, 1], [1, 1]]},
    ],
)
def test_scipy_arrays_of_other_ranks(run, identity, tmp_path, arrays):
    np.savez(tmp_path / "x.npz", **arrays, data=[5.0, 7.0])
    expect(run(identity, "x.npz")[0], [[0, 5, 0, 7]])


@pytest.mark.parametrize(
    ("kind", "mirrored"), [("unsigned-integer general", 0), ("real hermitian", 5)]
)
def test_the_rarer_kinds_of_matrix_market(run, identity, given, kind, mirrored):
    name = given(f"%%MatrixMarket matrix coordinate {kind}\n4 4 1\n2 1 5\n", "x.mtx")
    expect(run(identity, name)[0][:2, :2], [[0, mirrored], [5, 0]])


def test_labels_under_the_header_of_pandas(run, identity, given):
    arguments = [identity, "x.npy", "--rows", 4, "--labels"]
    _, warnings = run(*arguments, given("0\n1\n2\n3\n1\n2\n"))
    assert "has 6 labels, but the input has 5 rows; if its first line is the header" in warnings
    assert run(*arguments, given("0\n1\n2\n3\n1\n"))[1] == ""


@pytest.mark.parametrize("rows", [1, 100])
def test_the_check_allows_a_nan_to_spread_in_its_row(sparseline, given, tmp_path, rows):
    random = np.random.default_rng(1)
    np.save(tmp_path / "w.npy", random.random((64, 64)) * (random.random((64, 64)) < 0.7))
    x = random.random((rows, 64))
    x[0, 3] = np.nan
    np.save(tmp_path / "x.npy", x)
    model = given('{"layers": [{"weights": "w.npy"}]}', "m.json")
    assert sparseline.json("run", model, "x.npy", "--check", rows)["check"]["passed"]


def test_a_hugging_face_folder_is_sent_elsewhere(sparseline, given):
    given('{"architectures":["BertModel"],"model_type":"bert"}', "bert/config.json")
    for path in ["bert", "bert/config.json"]:
        assert "sparseline.torch.accelerate" in sparseline.error("inspect", path)
    given("[not JSON", "bert/config.json")
    assert "Hugging Face" not in sparseline.error("inspect", "bert")

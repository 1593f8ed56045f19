"""Manifests, dense inputs, classes and the benchmark of pruned layers."""

import json
import re
import struct

import numpy as np
import pytest

W = np.array([[1, 0, 2, 0, 0], [0, 3, 0, 0, -1], [4, 0, 0, 5, 0], [0, 0, 6, 0, 7]], "f4")
X = np.array([[1, 2, 0, 0.5], [0, 0, 0, 0], [0, 1, 3, 0]], "f4")


def text(matrix, separator):
    return "".join(separator.join(f"{value:g}" for value in row) + "\n" for row in matrix)


def triples(matrix, base):
    places = zip(*np.nonzero(matrix), strict=True)
    return "".join(f"{i + base}\t{j + base}\t{matrix[i, j]}\n" for i, j in places)


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


@pytest.fixture
def model(tmp_path):
    """Writes a manifest, beside W and X."""
    np.save(tmp_path / "w.npy", W)
    np.save(tmp_path / "x.npy", X)

    def write(*layers, **defaults):
        (tmp_path / "m.json").write_text(json.dumps({**defaults, "layers": layers}))
        return "m.json"

    return write


@pytest.fixture
def outputs(sparseline, tmp_path):
    def run(*arguments):
        sparseline("run", *arguments, "--output", "y.npy")
        return np.load(tmp_path / "y.npy")

    return run


@pytest.mark.parametrize(
    ("name", "contents", "settings"),
    [
        ("w.tsv", triples(W, 1), {"inputs": 4, "outputs": 5}),
        ("w.tsv", triples(W, 0), {"inputs": 4, "bias": [0] * 5, "index_base": 0}),
        ("w.tsv", triples(W.T, 1), {"inputs": 4, "outputs": 5, "orientation": "out_in"}),
        ("w.csv", text(W, ","), {}),
        ("w.txt", text(W.T, " "), {"Orientation": "OUT_IN"}),
        ("w.txt", text(W.reshape(-1, 1), ""), {"inputs": 4, "outputs": 5}),
    ],
)
def test_a_manifest_reads_weights_in_any_form(model, outputs, tmp_path, name, contents, settings):
    (tmp_path / name).write_text(contents)
    np.testing.assert_array_equal(outputs(model({"weights": name, **settings}), "x.npy"), X @ W)


def test_a_manifest_has_defaults_biases_and_activations(model, outputs, tmp_path):
    (tmp_path / "b.txt").write_text("bias\n1\n-2\n0\n3\n-4\n")
    manifest = model(
        {"weights": "w.npy", "bias": "b.txt"},
        {"weights": "w.npy", "orientation": "out_in", "bias": "-9", "activation": [None, "20"]},
        {"weights": "w.npy", "activation": " Sigmoid", "inputs": "4"},
        activation="relu",
    )
    hidden = np.minimum(np.maximum(X @ W + [1, -2, 0, 3, -4], 0) @ W.T - 9, 20)
    np.testing.assert_allclose(
        outputs(manifest, "x.npy"), 1 / (1 + np.exp(-hidden @ W)), 1e-5, 1e-9
    )
    np.testing.assert_array_equal(outputs(manifest, "x.npy", "--layers", 2), hidden)


@pytest.mark.parametrize("separator", [" ", ";", "\t"])
def test_smtx_is_a_pattern_from_zero_with_empty_rows(model, outputs, tmp_path, separator):
    lines = ["3, 4, 3", "0 2 2 3 ".replace(" ", separator), "3 0 1".replace(" ", separator)]
    (tmp_path / "w.SMTX").write_text("\r\n".join(lines))
    found = outputs(model({"weights": "w.SMTX", "orientation": "out_in"}), "x.npy")
    np.testing.assert_array_equal(found, X @ [[1, 0, 0], [0, 0, 1], [0, 0, 0], [1, 0, 0]])


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("3, 4, 3\n0 2 2 3\n", "cut off"),
        ("3, 4, 3\n0 2 2 3\n3 0", "w.smtx:3: expected 3 column indices, but found 2"),
        ("3, 4, 3\n0 2 2 3\n3 0 4", "w.smtx:3: column 4 is outside 0 to 3"),
        ("3, 4, 3\n0 2 9 3\n3 0 1", "offsets"),
    ],
)
def test_bad_smtx_is_refused(sparseline, model, tmp_path, contents, cause):
    (tmp_path / "w.smtx").write_text(contents)
    assert cause in sparseline.error("inspect", model({"weights": "w.smtx"}))


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        ([{"weights": "w.npy"}] * 2, 'layer 1 ("w.npy") has 5 outputs but layer 2 ("w.npy") has 4'),
        ([{"weights": "w.npy", "activaton": "relu"}], 'layer 1: the key "activaton" is not one of'),
        ([{"weights": "w.npy", "activation": "mish"}], 'not "mish"'),
        ([{"weights": "w.npy", "bias": [1, 2]}], "5 outputs but 2 biases"),
        ([{"weights": "w.npy", "inputs": 5}], '"orientation"'),
        ([{"weights": "w.npy", "inputs": "four"}], '"inputs" must be a whole number'),
        ([{"weights": "nan.npy"}], 'layer 1 ("nan.npy") has a NaN or infinite weight'),
        ([{"weights": "pickle.npy"}], "are not supported"),
        ([{"weights": "absent.npy"}], "absent.npy: No such file"),
        ([{"weights": "w.csv"}], "rows of three values or triples"),
        ([{"weights": "w.tsv"}], '"inputs" and "outputs"'),
        ([{"weights": "w.npy", "activation": "softmax"}, {"weights": "w.npy"}], "must come last"),
        ([{}], '"weights" is missing'),
        ([], '"layers" must be a list'),
    ],
)
def test_bad_manifests_name_the_cause(sparseline, model, tmp_path, layers, cause):
    np.save(tmp_path / "nan.npy", W * np.nan)
    np.save(tmp_path / "pickle.npy", W.astype(object))
    for name in ["w.tsv", "w.csv"]:
        (tmp_path / name).write_text(triples(W, 1))
    assert cause in sparseline.error("inspect", model(*layers))


def test_a_later_or_broken_manifest_is_refused(sparseline, model, tmp_path):
    assert "version 2" in sparseline.error("inspect", model({"weights": "w.npy"}, version=2))
    (tmp_path / "m.json").write_text('{"layers": [\n{"weights": ')
    assert "m.json: parse error at line 2" in sparseline.error("inspect", "m.json")


def test_a_pickle_is_never_opened(sparseline, tmp_path):
    (tmp_path / "model.PT").write_bytes(b"\x80\x02N.")
    assert "safetensors" in sparseline.error("inspect", "model.PT")


@pytest.mark.parametrize(
    "contents",
    [
        text(X, ","),
        "\ufeffMy inputs\r\n\r\na;b;c;d\r\n" + text(X, ";").replace(".", ",").replace("\n", "\r\n"),
        '"a","b","c","d"\n' + text(X, "\t").rstrip(),
    ],
)
def test_csv_has_a_row_per_input(model, outputs, tmp_path, contents):
    (tmp_path / "x.CSV").write_text(contents, newline="")
    np.testing.assert_array_equal(outputs(model({"weights": "w.npy"}), "x.CSV"), X @ W)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("1,2,3,4\n1,2,3\n", "x.csv:2: expected 4 values"),
        ("label,a,b,c,d\n7,1,2,3,4\n", "x.csv:2: the row has 5 values, but 4 are needed; is one"),
        ("0,1,2,3\n" + text(X, ","), "x.csv:1: the row counts the columns"),
        ("0,1,2,3\n4,0.5,1,1\n", "x.csv:1: the row counts the columns"),
        ("1,2,3,4\n#DIV/0!,2,3,4\n", 'x.csv:2: "#DIV/0!" is not a number'),
        ("a,b,c,d\n#DIV/0!,2,3,4\n1,2,3,4\n", 'x.csv:2: "#DIV/0!" is not a number'),
        ("1;2;3;4\n#WERT!;2;3;4\n", 'x.csv:2: "#WERT!" is not a number'),
        ("#NV;#NV;#NV;#NV\n1;2;3;4\n", 'x.csv:1: "#NV" is not a number'),
        ("NA,NA,NA,4\n1,2,3,4\n", 'x.csv:1: "NA" is not a number'),
        ("?,?,?,4\n1,2,3,4\n", 'x.csv:1: "?" is not a number'),
        ("x,y,z,4\n1,2,3,4\n", "x.csv:1: this is neither a header nor a row"),
        ("1.5,2,3\n", "it is read as triples, because its rows do not have 4 values"),
        ("1,2,3,4\n1,,3,4\n", "x.csv:2: a field is empty"),
    ],
)
def test_bad_csv_is_refused(sparseline, model, tmp_path, contents, cause):
    (tmp_path / "x.csv").write_text(contents)
    assert cause in sparseline.error("run", model({"weights": "w.npy"}), "x.csv")


def test_three_columns_are_rows_or_triples(sparseline, model, outputs, tmp_path):
    np.save(tmp_path / "eye.npy", np.eye(3))
    manifest = model({"weights": "eye.npy"})
    for contents, expected in [
        ("1,1,1\n", [[1, 1, 1]]),
        ("a,b,c\n1,2,3\n2,1,5\n", [[1, 2, 3], [2, 1, 5]]),
        ("row,column,value\n1,2,3\n2,1,5\n", [[0, 3, 0], [5, 0, 0]]),
    ]:
        (tmp_path / "x.csv").write_text(contents)
        np.testing.assert_array_equal(outputs(manifest, "x.csv"), expected)
    (tmp_path / "x.csv").write_text("1,2,3\n2,1,5\n")
    assert "rows of three values or triples" in sparseline.error("run", manifest, "x.csv")


def test_arrays_of_any_order_and_depth_are_rows(model, outputs, tmp_path):
    manifest = model({"weights": "w.npy"})
    for array in [np.asfortranarray(X.reshape(3, 2, 2)), X.reshape(3, 1, 2, 2), X.astype("f2")]:
        np.save(tmp_path / "other.npy", array)
        np.testing.assert_array_equal(outputs(manifest, "other.npy"), X @ W)
    np.savez_compressed(tmp_path / "one.npz", images=X)
    np.testing.assert_array_equal(outputs(manifest, "one.npz"), X @ W)


def test_idx_pixels_are_scaled_to_one(sparseline, model, outputs, tmp_path):
    pixels = np.array([[[255, 0], [51, 0]], [[0, 0], [0, 255]]], "u1")
    (tmp_path / "images").write_bytes(idx(pixels))
    manifest, rows = model({"weights": "w.npy"}), pixels.reshape(2, 4)
    np.testing.assert_allclose(outputs(manifest, "images"), rows / 255 @ W, 1e-6)
    np.testing.assert_array_equal(outputs(manifest, "images", "--divisor", 1), rows @ W)
    (tmp_path / "images").write_bytes(idx(pixels)[:-1])
    assert "promises 8 bytes" in sparseline.error("run", manifest, "images")


def test_top_classes_and_accuracy(sparseline, model, tmp_path, device):
    np.save(tmp_path / "x.npy", np.vstack([X, [np.nan, 1, 1, 1]]))
    run = ["run", model({"weights": "w.npy"}), "x.npy", "--device", device]
    (tmp_path / "labels.csv").write_text("label\n1\n0\n2\n0\n")
    (tmp_path / "labels").write_bytes(idx(np.array([1, 0, 2, 0], "u1")))
    for labels in ["labels.csv", "labels"]:
        report = sparseline.json(*run, "--top", "--labels", labels)
        assert report["top_classes"] == [1, 0, 3, None]
        assert (report["correct"], report["accuracy"]) == (2, 0.5)
    assert sparseline(*run, "--top").stdout.endswith("row\tclass\n1\t1\n2\t0\n3\t3\n4\tnan\n")
    assert sparseline.json(*run, "--labels", "labels", "--rows", 2)["accuracy"] == 1
    for contents, cause in [("1\n0\n", "has 2 labels"), ("1\n5\n0\n0\n", "classes are 0 to 4")]:
        (tmp_path / "labels.csv").write_text(contents)
        assert cause in sparseline.error(*run, "--labels", "labels.csv")


def test_the_trained_classifier(sparseline, classifier, data, device):
    images, labels = (data / f"mnist/t10k-{n}-ubyte.gz" for n in ["images-idx3", "labels-idx1"])
    report = sparseline.json("run", classifier, images, "--labels", labels, "--device", device)
    assert (report["correct"], report["rows"]) == (9494, 10000)


def test_the_layer_benchmark_checks_every_engine(sparseline, device):
    report = sparseline.json("bench", "layers", "70x50@90", "--rows", 300, "--device", device)
    [case] = report["cases"]
    assert (case["inputs"], case["outputs"], case["rows"]) == (70, 50, 300)
    own, *libraries = (engine for engine in case["engines"] if "skipped" not in engine)
    assert all(engine["right"] for engine in [own, *libraries])
    seconds = {library["name"]: library["seconds"] for library in libraries}
    bf16 = seconds.pop("cublas bf16", None)
    assert (bf16 is not None) == ("cublas" in seconds)
    assert case["bf16_speedup"] == (bf16 and pytest.approx(bf16 / own["seconds"]))
    fastest = min(seconds.values())
    assert case["speedup"] == report["least_speedup"] == pytest.approx(fastest / own["seconds"])


@pytest.mark.parametrize("dtype", ["bf16", "fp16"])
def test_the_layer_benchmark_takes_16_bits_on_a_gpu(sparseline, device, dtype):
    arguments = ["bench", "layers", "300x70@2:4", "300x70@90", "--dtype", dtype, "--cold"]
    arguments += ["--rows", "1,300", "--device", device]
    if device == "cpu":
        assert "and the device cuda" in sparseline(*arguments, "--keep-dense", status=2).stderr
        return
    report = sparseline.json(*arguments)
    assert (report["dtype"], report["cold"]) == (dtype, True)
    for case in report["cases"]:
        own, dense, two_of_four = case["engines"]
        assert own["right"]
        assert dense["right"]
        assert own["bytes"] < dense["bytes"] == 2 * 300 * 70
        assert "skipped" in two_of_four or two_of_four["right"]
    hinted = sparseline.json("bench", "layers", "4096x4096@90", *arguments[4:], "--hint=1")
    assert hinted["cases"][0]["engines"][0]["way"].startswith("delta")


@pytest.mark.parametrize(("dtype", "kernel"), [("int8", "int8"), ("bf16", "FMA")])
def test_the_layer_benchmark_takes_other_types_on_the_cpu(sparseline, dtype, kernel):
    arguments = ["bench", "layers", "300x70@90", "--rows=19", "--device=cpu", "--cold"]
    report = sparseline.json(*arguments, "--dtype", dtype, "--hint=1")
    own, dense = report["cases"][0]["engines"]
    assert (report["dtype"], report["hint"], dense["name"]) == (dtype, 1, "onednn")
    assert own["right"]
    assert kernel in own["way"]
    if "skipped" in dense:
        assert re.search("no bf16 kernel for this processor|oneDNN 2", dense["skipped"])
    else:
        assert dense["right"]


def test_the_layer_benchmark_refuses_options_that_do_not_go_together(sparseline):
    for options, cause in [
        (["--hint=8"], "--hint needs --cold"),
        (["--dtype=int8", "--device=cuda"], "needs the device cpu"),
        (["--dtype=int8", "--strict-fp32"], "cannot go with --dtype int8"),
    ]:
        assert cause in sparseline("bench", "layers", "64x50@90", *options, status=2).stderr


def test_the_layer_benchmark_makes_two_of_four(sparseline):
    arguments = ["bench", "layers", "64x50@2:4", "--rows", 1, "--device", "cpu"]
    assert sparseline.json(*arguments)["cases"][0]["zeros"] == 0.5
    assert "needs --dtype" in sparseline(*arguments, "--keep-dense", status=2).stderr


def test_the_layer_benchmark_takes_cold_weights_on_the_cpu(sparseline):
    report = sparseline.json("bench", "layers", "300x70@90", "--rows=3", "--device=cpu", "--cold")
    own, dense, *_ = report["cases"][0]["engines"]
    assert (report["cold"], own["right"], dense["right"]) == (True, True, True)
    assert 4 * 300 * 70 * 0.08 < own["bytes"] < 4 * 300 * 70 * 0.3

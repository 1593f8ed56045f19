"""sparseline.onnx in a process: files, options, threads, memory and forks."""

import json
import runpy
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx_graphs import K, N, agree, eager, model, noise, one_layer, options, pruned, taken

import sparseline.onnx as slo

ROOT = Path(__file__).resolve().parents[2]
KEPT = ROOT / "tests/compatibility/onnxruntime"


def python(*arguments, status=0):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def script(code, *arguments):
    """In a process of its own, which has these names. Returns what it prints."""
    preamble = """
        import os, sys, time
        import numpy as np, onnxruntime as ort, sparseline.onnx as slo
        def status(name):
            return next(int(l.split()[1]) for l in open("/proc/self/status") if l.startswith(name))
        options = ort.SessionOptions()
    """
    done = python("-c", textwrap.dedent(preamble) + textwrap.dedent(code), *arguments)
    assert done.stderr == ""
    return done.stdout.split()


def chain(layers, width, zeros=0.9):
    weight = pruned(width, width, zeros) / np.float32(np.sqrt(width / 10))
    body = " ".join(f"v{i + 1} = MatMul(v{i}, w{i})" for i in range(layers))
    text = f"(float[M, {width}] v0) => (float[M, {width}] v{layers}) {{ {body} }}"
    return model(text, **{f"w{i}": np.roll(weight, i, 0) for i in range(layers)})


def saved(source, folder, external=False):
    folder.mkdir(exist_ok=True)
    path = folder / "model.onnx"
    onnx.save(onnx.load_from_string(source), path, save_as_external_data=external, location="data")
    return path


@pytest.mark.parametrize("external", [False, True])
def test_the_files_are_only_read_and_may_then_go(tmp_path, external):
    path = saved(one_layer(), tmp_path / "größe 模型", external)
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    session = eager(path)
    assert type(session) is ort.InferenceSession
    assert taken(session) == 1
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before
    for file in before:
        file.write_bytes(b"")
    agree(session, one_layer(), x=noise(7, K))


def test_files_that_are_links_as_in_hugging_faces_cache(tmp_path):
    saved(one_layer(), tmp_path / "blobs", external=True)
    (tmp_path / "snapshot").mkdir()
    for name, digest in ("model.onnx", "1"), ("data", "2"):
        (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / digest)
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{digest}")
    session = eager(tmp_path / "snapshot/model.onnx")
    assert taken(session) == 1
    agree(session, one_layer(), x=noise(7, K))


def test_external_data_at_an_odd_offset(tmp_path):
    path = saved(one_layer(), tmp_path, external=True)
    (tmp_path / "data").write_bytes(b"\0" + (tmp_path / "data").read_bytes())
    shifted = onnx.load(path, load_external_data=False)
    next(e for e in shifted.graph.initializer[0].external_data if e.key == "offset").value = "1"
    path.write_bytes(shifted.SerializeToString())
    session = eager(path)
    assert taken(session) == 1
    agree(session, one_layer(), x=noise(7, K))


@pytest.mark.parametrize("name", ["model.onnx", "data"])
@pytest.mark.parametrize("damage", ["gone", "empty", "cut"])
def test_a_damaged_file_is_an_error(tmp_path, name, damage):
    path = saved(one_layer(), tmp_path, external=True)
    data = (tmp_path / name).read_bytes()
    (tmp_path / name).unlink()
    if damage != "gone":
        (tmp_path / name).write_bytes(data[: len(data) // 2 if damage == "cut" else 0])
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        eager(path)


def test_damaged_graphs_are_refused_or_run_as_in_onnx_runtime():
    source = model(
        """(float[7, K] x, float[7, N] r) => (float[7, N] y) {
            p = Gemm<transB=1, alpha=0.5>(x, w, b) q = Relu(p) y = Add(q, r) }""",
        w=pruned().T,
        b=noise(N),
    )
    inputs = {"x": noise(7, K), "r": noise(7, N)}
    weights = source.index(pruned().T.tobytes())
    places = [*range(weights), *range(weights + 4 * K * N, len(source))]
    random = np.random.default_rng(0)
    ran = 0
    for place in random.choice(places, 400):
        damaged = (
            source[:place] + bytes([source[place] ^ 1 << random.integers(8)]) + source[place + 1 :]
        )
        try:
            plain = ort.InferenceSession(damaged, options(log_severity_level=4), enable_fallback=0)
            plain.run(None, inputs)
        except Exception as error:
            with pytest.raises(type(error)):
                eager(damaged, log_severity_level=4).run(None, inputs)
        else:
            agree(eager(damaged, log_severity_level=4), damaged, **inputs)
            ran += 1
    assert 0 < ran < 400


def test_the_options_are_used_and_not_changed():
    given = options(logid="mine")
    for _ in range(2):
        assert slo.session(one_layer(), given, rows=7).get_session_options().logid == "mine"
    assert ort.InferenceSession(one_layer(), given).get_providers() == ["CPUExecutionProvider"]


@pytest.mark.parametrize(
    "wrong", [{"rows": -1}, {"rows": 10**9}, {"rows": 1.5}, {"min_speedup": float("nan")}]
)
def test_a_wrong_setting_is_named(wrong):
    with pytest.raises(Exception, match=f"option {next(iter(wrong))} must be from 0 to"):
        slo.session(one_layer(), **wrong)


def test_each_session_has_its_own_summary():
    sources = [chain(layers, 64) for layers in range(1, 9)]
    with ThreadPoolExecutor(4) as pool:
        assert [taken(session) for session in pool.map(eager, sources)] == list(range(1, 9))
    with pytest.raises(ValueError, match="not made by"):
        slo.summary(ort.InferenceSession(one_layer(), options()))


def test_threads_share_a_session():
    session = eager(chain(4, 256), intra_op_num_threads=2)
    inputs = [{"v0": noise(rows, 256)} for rows in range(1, 200, 5)]
    expected = [session.run(None, x) for x in inputs]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(pool.map(lambda x: session.run(None, x), inputs), expected, strict=True):
            np.testing.assert_array_equal(x, y)


def test_a_model_with_no_zeros_is_optimized_as_without_sparseline(tmp_path):
    text = "(float[M, K] x) => (float[M, N] y) { p = MatMul(x, w) q = Add(p, b) y = Relu(q) }"
    source = model(text, w=noise(K, N), b=noise(N))
    for name, make in ("plain", ort.InferenceSession), ("ours", slo.session):
        make(source, options(optimized_model_filepath=str(tmp_path / name), log_severity_level=3))
    plain, ours = (onnx.load(tmp_path / name, "protobuf").graph for name in ("plain", "ours"))
    assert [node.op_type for node in ours.node] == ["FusedGemm"]
    assert ours == plain


@pytest.mark.parametrize("zeros", [0.25, 0.9])
def test_no_thread_is_added_to_the_sessions_own(tmp_path, zeros):
    code = """
        options.intra_op_num_threads = 3
        x = {"v0": np.ones((512, 512), np.float32)}
        ort.InferenceSession(sys.argv[1], options).run(None, x)
        before = status("Threads")
        session = slo.session(sys.argv[1], options, min_speedup=0)
        session.run(None, x)
        end = time.monotonic() + 10  # Those that packed the weights may still be ending.
        while status("Threads") - before > 2 and time.monotonic() < end:
            time.sleep(0.01)
        print(status("Threads") - before, slo.summary(session).count("taken"))
    """
    assert script(code, saved(chain(2, 512, zeros), tmp_path)) == ["2", "2"]


def test_the_sessions_threads_share_the_work_whatever_openmp_is_told(tmp_path, monkeypatch):
    code = """
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        before = status("Threads")
        session = slo.session(sys.argv[1], options, min_speedup=0)
        x = {"v0": np.ones((2048, 512), np.float32)}
        others = lambda: time.process_time() - time.thread_time()
        enough, end = others() + 0.03, time.monotonic() + 10
        while others() < enough and time.monotonic() < end:
            session.run(None, x)
        print(others() >= enough or status("Threads") == before)
    """
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert script(code, saved(chain(2, 512), tmp_path)) == ["True"]


@pytest.mark.parametrize("external", [False, True])
def test_no_dense_copy_is_held(tmp_path, external):
    code = """
        options.intra_op_num_threads = 1
        slo.session(sys.argv[2], options, min_speedup=0)
        before = status("VmRSS")
        session = slo.session(sys.argv[1], options, min_speedup=0)
        session.run(None, {"v0": np.ones((16, 1024), np.float32)})
        print(1024 * (status("VmRSS") - before))
    """
    large = saved(chain(24, 1024), tmp_path / "large", external)
    (growth,) = script(code, large, saved(one_layer(), tmp_path / "small"))
    assert int(growth) < 0.3 * 24 * 1024 * 1024 * 4


def test_a_forked_child_runs_its_parents_session_and_makes_its_own(tmp_path):
    code = """
        options.intra_op_num_threads = 2
        x = {"v0": np.ones((512, 512), np.float32)}
        session = slo.session(sys.argv[1], options, min_speedup=0)
        expected = session.run(None, x)
        import warnings; warnings.simplefilter("ignore")
        if os.fork() == 0:
            own = slo.session(sys.argv[1], options, min_speedup=0)
            for either in session, own:
                print(np.allclose(either.run(None, x), expected, atol=1e-4), flush=True)
            os._exit(0)
        print(os.wait()[1])
    """
    assert script(code, saved(chain(2, 512), tmp_path)) == ["True", "True", "0"]


def test_with_too_little_memory_products_are_left_or_the_session_fails(tmp_path):
    code = """
        import resource
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        slo.session(sys.argv[2], options)
        start = 1024 * status("VmSize")
        for room in 2, 8, 16, 24, 32, 48, 4096:
            resource.setrlimit(resource.RLIMIT_AS, (start + (room << 20), resource.RLIM_INFINITY))
            try:
                session = slo.session(sys.argv[1], options, min_speedup=0)
                session.run(None, {"v0": np.ones((64, 1024), np.float32)})
                print(slo.summary(session).count("taken"))
            except Exception:
                print("error")
    """
    models = saved(chain(4, 1024), tmp_path / "large"), saved(one_layer(), tmp_path / "small")
    ends = script(code, *models)
    assert ends[0] in ("error", "0")
    assert ends[-1] == "4"


def test_ten_times_the_layers_and_the_rows():
    source = chain(400, 64)
    session = eager(source)
    assert taken(session) == 400
    agree(session, source, tolerance=1e-3, v0=noise(3, 64))
    agree(eager(one_layer()), one_layer(), x=noise(200_000, K))


def test_what_is_missing_is_named(tmp_path):
    code = """
        import sys
        {}
        import sparseline.onnx as slo
        try: slo.session("model.onnx")
        except ImportError as error: print(error)
    """

    def complaint(setup):
        return python("-c", textwrap.dedent(code).format(setup)).stdout

    assert "package onnxruntime, 1.25" in complaint("sys.modules['onnxruntime'] = None")
    assert "not 1.9.0" in complaint("import onnxruntime; onnxruntime.__version__ = '1.9.0'")
    without = shutil.ignore_patterns("libsparseline_onnxruntime*")
    shutil.copytree(Path(slo.__file__).parents[1], tmp_path / "sparseline", ignore=without)
    assert "without the headers" in complaint(f"sys.path.insert(0, {str(tmp_path)!r})")


def test_the_benchmark(tmp_path):
    path = saved(chain(2, 256), tmp_path)
    command = ["-m", "sparseline.onnx", path, "--threads=1", "--seconds=0", "--min-speedup=0"]
    found = json.loads(python(*command, "--size=M=5", "--no-amx", "--json").stdout)
    assert 0 <= found["difference"] < 1e-5
    assert "took 2 of 2" in found["summary"]
    assert found["plain"]["run_seconds"] > 0 < found["sparseline"]["run_seconds"]
    np.savez(tmp_path / "x.npz", v0=noise(3, 256))
    text = python(*command, "--inputs", tmp_path / "x.npz", "--summary").stdout
    assert text.count("taken") == 2
    assert "times as fast" in text
    assert "so give --size M=N" in python(*command, status=2).stderr
    np.save(tmp_path / "x.npy", noise(3, 256))
    assert "an array named v0" in python(*command, "--inputs", tmp_path / "x.npy", status=2).stderr


def test_the_benchmark_disables_optimizers(tmp_path):
    text = "(float[7, K] x) => (float[7, N] y) { w = Neg(v) y = MatMul(x, w) }"
    path = saved(model(text, v=pruned()), tmp_path)
    flags = ["--seconds=0", "--disable", "ConstantFolding", "--disable", "BiasGeluFusion"]
    assert "no product with a constant" in python("-m", "sparseline.onnx", path, *flags).stdout


@pytest.mark.parametrize("program", ["session_api.py", "benchmark_api.py"])
def test_the_released_names_in_python(tmp_path, program):
    runpy.run_path(KEPT / program)["use"](saved(chain(2, 256), tmp_path))


def test_the_released_names_in_cpp(tmp_path):
    headers = ROOT / "build/onnxruntime/include/onnxruntime/core/session"
    if not headers.exists():
        pytest.skip("`make setup` has not fetched ONNX Runtime's headers")
    (runtime,) = Path(ort.__file__).parent.glob("capi/libonnxruntime.so.*")
    (tmp_path / "libonnxruntime.so.1").symlink_to(runtime)
    program = tmp_path / "host"
    build = ["c++", "-std=c++20", "-isystem", headers, KEPT / "host.cpp", runtime, "-o", program]
    subprocess.run([*build, f"-Wl,-rpath,{tmp_path}", "-ldl"], check=True)
    weight = np.eye(64, dtype=np.float32) * 3
    subprocess.run([program, slo.library_path(), saved(one_layer(weight), tmp_path)], check=True)

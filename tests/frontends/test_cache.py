"""`tvmlite.compile` with a cache on disk gives what it gives without one."""

import os
import shutil
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import llvmlite
import numpy as np
import onnx
import pytest
from support.onnx_models import floats, parse
from support.peers import data_file, require
from support.processes import output_of

import tvmlite
from tvmlite import TVMError, relay, te
from tvmlite.__main__ import main
from tvmlite._deploy import fingerprints
from tvmlite._deploy.store import Store
from tvmlite._runtime.disk import PIECE_BYTES
from tvmlite._targets.machine import Machine
from tvmlite.transform import PassContext

X = floats(2, 300)
NEGATE = "func.func @main(%x: tensor<2x300xf32>) -> tensor<2x300xf32> {"
NEGATE += "%0 = stablehlo.negate %x : tensor<2x300xf32>  return %0 : tensor<2x300xf32> }"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TVMLITE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "cache"


def scaling(factor):
    return parse("(float[n, 300] x) => (float[] y) { y = Mul (x, w) }", w=np.full(300, factor, "float32"))


def write(factor, is_external=False):
    Path("weights").unlink(missing_ok=True)
    onnx.save(scaling(factor), "net.onnx", save_as_external_data=is_external, location="weights")
    for path in Path().iterdir():
        os.utime(path, (0, 0))
    return "net.onnx"


def graph(make_body, name="x", shape=(2, 300)):
    x = relay.var(name, shape=shape)
    return tvmlite.IRModule.from_expr(relay.Function([x], make_body(x)))


def compiled(*args, **keywords):
    """Return the model, and whether it came from the cache."""
    with tvmlite.testing.record_phases() as seconds:
        model = tvmlite.compile(*args, **keywords)
    return model, "emit" not in seconds


def is_hit(*args, **keywords):
    return compiled(*args, **keywords)[1]


def stablehlo():
    Path("net.mlir").write_text(NEGATE)
    return Path("net.mlir")


def behaviour(model):
    with pytest.raises(TVMError) as error:
        model(floats(2, 7))
    model.save("saved")
    kernels = sorted((row.name, row.calls, row.result) for row in model.profile(X).kernels)
    return model(X).tobytes(), model.inputs, model.outputs, str(error.value), kernels, Path("saved").read_bytes()


SOURCES = {
    "file": partial(write, 2),
    "external data": partial(write, 2, is_external=True),
    "proto": partial(scaling, 2),
    "bytes": lambda: bytearray(scaling(2).SerializeToString()),
    "text": stablehlo,
    "module": lambda: graph(lambda x: relay.sum(x * relay.const(X[0]), axis=1), shape=(relay.Any(), 300)),
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_model_from_the_cache_behaves_as_a_compiled_one(source):
    (first, was_hit), (second, is_hit) = (compiled(SOURCES[source]()) for _ in range(2))
    assert (was_hit, is_hit) == (False, True)
    assert behaviour(first) == behaviour(second)


def test_tflite_is_served():
    require("tflite")
    assert [is_hit(data_file("tflite/hello_world_float.tflite")) for _ in range(2)] == [False, True]


@pytest.mark.parametrize("target", ["c", "llvm -mtriple=aarch64-linux-gnu"])
def test_other_targets_are_served(target):
    for name in "first", "second":
        model, hit = compiled(scaling(2), target=target)
        model.save(name)
    assert hit
    assert Path("first").read_bytes() == Path("second").read_bytes()


def test_the_command_line_shares_the_cache():
    assert main(["compile", write(2)]) == 0
    assert is_hit("net.onnx")


def test_a_hit_imports_neither_the_compiler_nor_the_reader():
    tvmlite.compile(write(2, is_external=True))
    loaded = output_of("import sys, tvmlite; tvmlite.compile('net.onnx'); print(*sys.modules)")
    assert {"onnx", "tvmlite._graph", "tvmlite._te", "tvmlite._codegen"}.isdisjoint(loaded)


@pytest.mark.parametrize("is_external", [False, True])
def test_content_decides_and_not_names_or_times(is_external):
    for factor, is_known in (2, False), (3, False), (2, True), (3, True):
        model, hit = compiled(write(factor, is_external))
        assert (model(X).tolist(), hit) == ((factor * X).tolist(), is_known)
    shutil.copytree(".", "copy", ignore=shutil.ignore_patterns("cache"))
    assert is_hit(Path("copy/net.onnx").rename("copy/other.bin"))


@pytest.mark.parametrize("is_external", [False, True])
def test_a_file_that_changes_after_the_search_poisons_nothing(is_external, monkeypatch):
    tvmlite.compile(write(1, is_external))
    get = Store.get
    with monkeypatch.context() as patch:
        patch.setattr(Store, "get", lambda *args: get(*args) or write(3, is_external) and None)
        assert np.array_equal(tvmlite.compile(write(2, is_external))(X), 3 * X)
    assert np.array_equal(tvmlite.compile(write(2, is_external))(X), 2 * X)


def test_faulty_external_data_is_still_refused(tmp_path_factory):
    tvmlite.compile(write(2, is_external=True))
    outside = Path("weights").rename(tmp_path_factory.mktemp("outside") / "weights")
    with pytest.raises(TVMError, match="no such file beside"):
        tvmlite.compile("net.onnx")
    Path("weights").write_bytes(outside.read_bytes()[:-1])
    with pytest.raises(TVMError, match="cut short"):
        tvmlite.compile("net.onnx")
    Path("weights").unlink()
    Path("weights").symlink_to(outside)
    with pytest.raises(TVMError, match="outside the model's folder"):
        tvmlite.compile("net.onnx")


@pytest.mark.parametrize(
    "options",
    [
        {"params": {"w": np.ma.masked_array(X[0], X[0] > 0)}},
        {"params": {"w": X[0].view("int32")}},
        {"params": [("w", X[0])]},
        {"params": {"w": X[0]}, "target": "cuda"},
        {"params": {"w": X[0]}, "entry": "other"},
    ],
)
def test_faulty_arguments_are_still_refused(options):
    tvmlite.compile(scaling(2), {"w": X[0]})
    with pytest.raises(TVMError):
        tvmlite.compile(scaling(2), **options)


def test_each_argument_and_context_has_an_entry_of_its_own():
    calls = [
        (nullcontext(), {}),
        (nullcontext(), {"params": {"w": X[0]}}),
        (nullcontext(), {"params": {"w": X[1]}}),
        (nullcontext(), {"shapes": {"x": (2, 300)}}),
        (nullcontext(), {"shapes": {"x": ("rows", 300)}}),
        (nullcontext(), {"outputs": ["y", "x"]}),
        (nullcontext(), {"target": "llvm -fast-math"}),
        (tvmlite.target.Target("llvm -opt-level=1"), {}),
        (PassContext(opt_level=0), {}),
        (PassContext(disabled_pass=["FoldConstant"]), {}),
    ]
    for is_known in False, True:
        for context, options in calls:
            with context:
                assert is_hit(scaling(2), **options) == is_known, options
    assert is_hit(scaling(2), {"w": tvmlite.nd.array(X[1])})


def test_graphs_that_differ_at_all_have_entries_of_their_own():
    def pair(first, second):
        x, y = relay.var("x", shape=(first,)), relay.var("y", shape=(second,))
        return tvmlite.IRModule.from_expr(relay.Function([x, y], relay.concatenate([x, y], 0)))

    def modules():
        n = te.size_var("n")
        yield from (graph(relay.exp), graph(relay.exp, "z"), graph(relay.exp, shape=(2, 3)), graph(relay.log))
        yield from (graph(lambda x, zero=zero: x * relay.const(zero)) for zero in (0.0, -0.0))
        yield from (graph(partial(relay.nn.leaky_relu, alpha=alpha)) for alpha in (0.1, 0.1 + 1e-7))
        yield from (graph(lambda x: x - relay.exp(x)), graph(lambda x: relay.exp(x) - x))
        yield from (pair(n, n), pair(n, te.size_var("n")), pair(n, n + 1), pair(n, n + 2))

    assert not any(map(is_hit, modules()))
    assert all(map(is_hit, modules()))


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (tvmlite, "__version__", "9"),
        (llvmlite, "__version__", "9"),
        (onnx, "__version__", "9"),
        (Machine, "l2_bytes", 123 << 10),
    ],
)
def test_versions_and_the_machine_count(owner, name, value, monkeypatch):
    tvmlite.compile(scaling(2))
    monkeypatch.setattr(owner, name, value)
    assert not is_hit(scaling(2))


def test_an_edit_of_tvmlite_counts(tmp_path, monkeypatch):
    def start_process():
        monkeypatch.setattr(tvmlite, "_IMPORTED_AT", (tmp_path / "code" / "a.py").stat().st_ctime + 1e-6)
        fingerprints._code_digest.cache_clear()

    (tmp_path / "code").mkdir()
    tvmlite.compile(scaling(2))
    monkeypatch.setattr(sys.modules["tvmlite"], "__path__", [str(tmp_path / "code")])
    for text in "a = 1", "a = 2":
        (tmp_path / "code" / "a.py").write_text(text)
        monkeypatch.setattr(tvmlite, "_IMPORTED_AT", 0)
        assert [is_hit(scaling(2)) for _ in range(2)] == [False, False]
        start_process()
        assert [is_hit(scaling(2)) for _ in range(2)] == [False, True]


def test_what_a_users_code_decides_is_not_kept(folder):
    relay.op.op.register("test_cache.twice")
    relay.op.op.register_compute("test_cache.twice", lambda attrs, inputs, kind: [inputs[0] * 2])
    tvmlite.compile(graph(relay.op.op.get("test_cache.twice")))
    unchanged = tvmlite.tir.transform.prim_func_pass(lambda function, module, context: function, opt_level=0)
    for context in PassContext(config={"tir.add_lower_pass": [(1, unchanged)]}), PassContext(instruments=[()]):
        with context:
            tvmlite.compile(scaling(2))
    assert not folder.exists()


@pytest.mark.parametrize("size", [0, 5, PIECE_BYTES, 2 * PIECE_BYTES + 5])
def test_bytes_have_one_digest_on_disk_and_in_memory_and_the_last_counts(size, tmp_path):
    data = np.random.default_rng(0).bytes(size + 4)
    (tmp_path / "file").write_bytes(data)
    contents = [fingerprints.FilePart(tmp_path / "file", 3, size), data[3:-1], data[3:]]
    on_disk, in_memory, longer = fingerprints.digests(contents)
    assert on_disk == in_memory != longer

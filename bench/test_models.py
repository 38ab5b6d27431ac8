"""Real models beside ONNX Runtime: running, compiling, loading, the cache on disk, and peak memory."""

import os
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import checkouts
from harness.formatting import threads_text
from support.onnx_models import floats, minilm_file, minilm_inputs, parse, resnet18_file, session

import tvmlite

TABLE = "Models"
FIRST_RELEASE = "57f50ed"
CALLS = {
    "MiniLM": {f"{batch}×{length}": minilm_inputs(batch, length) for batch, length in ((1, 16), (1, 128), (8, 64))},
    "ResNet-18": {"batch 1": {"input": floats(1, 3, 224, 224)}},
}

# Each side runs in a process of its own, which opens the model, resets its high-water mark, and makes its calls.
PEAK_MEMORY = """
import re, sys, numpy
side, model, *files = sys.argv[1:]
if side == "tvmlite":
    import tvmlite
    run = tvmlite.load(model)
else:
    import onnxruntime
    session = onnxruntime.InferenceSession(model)
    run = lambda **feeds: session.run(None, feeds)
open("/proc/self/clear_refs", "w").write("5")
for file in files * 3:
    run(**numpy.load(file))
print(1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
"""

# From a file to a model that can run. NumPy is loaded first, and the time covers all else that either side imports.
OPENING = """
import sys, time, numpy
side, path = sys.argv[1:]
start = time.perf_counter()
if side == "tvmlite":
    import tvmlite
    model = tvmlite.compile(path)
else:
    import onnxruntime
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
print(time.perf_counter() - start)
"""

# A model of one node loads the compiler first.
COMPILING = """
import sys, time, onnx
tree, path = sys.argv[1:]
sys.path.insert(0, tree)
import tvmlite
tvmlite.compile(onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 18]> g (float x) => (y) { y = Relu(x) }'))
start = time.perf_counter()
model = tvmlite.compile(path)
print(time.perf_counter() - start)
"""


@pytest.fixture(scope="module")
def files(pytestconfig):
    return {"MiniLM": minilm_file(), "ResNet-18": resnet18_file(pytestconfig.cache)}


@pytest.fixture(scope="module")
def models(files):
    return {name: tvmlite.compile(path) for name, path in files.items()}


@pytest.fixture(scope="module")
def saved(models, tmp_path_factory):
    paths = {name: tmp_path_factory.mktemp("saved") / f"{name}.tvmlite" for name in models}
    for name, model in models.items():
        model.save(paths[name])
    return paths


def test_running(compare, report, threads, files, models):
    suffix, rows = threads_text(threads), []
    for name, calls in CALLS.items():
        reference = session(files[name], threads)
        for label, feeds in calls.items():
            np.testing.assert_allclose(models[name](**feeds), reference.run(None, feeds)[0], atol=1e-3)
            peers = {"ONNX Runtime": partial(reference.run, None, feeds)}
            rows.append(compare(TABLE, f"{name} {label}, {suffix}", partial(models[name], **feeds), peers, floor=0.7))
    report.mean(TABLE, f"Geometric mean, {suffix}", rows, floor=1, goal=1.2)


def test_compiling(report, files):
    """Each sample has a process of its own, since a second compile would find our kernels in the cache."""
    script = "import sys, test_models; test_models.time_compiling(*sys.argv[1:])"
    times = _medians(script, ("tvmlite", "tvm"), files["ResNet-18"], rounds=3)
    report.record(TABLE, "Compiling ResNet-18", *times, "TVM", floor=2)


def time_compiling(side, path):
    """Print the time from the parsed model to code for batch 1. A model of one node loads each side's modules first."""

    def compile_with_tvm(model, shapes):
        import tvm
        from tvm.relax.frontend.onnx import from_onnx

        tvm.compile(from_onnx(model, shapes), target="llvm")

    compile_model, model = compile_with_tvm if side == "tvm" else tvmlite.compile, onnx.load(path)
    compile_model(parse("(float[4] x) => (float[4] y) { y = Relu (x) }"), shapes={"x": [4]})
    start = time.perf_counter()
    compile_model(model, shapes={"input": [1, 3, 224, 224]})
    print(time.perf_counter() - start)


@pytest.mark.parametrize("name", CALLS)
def test_compiling_beside_the_first_release(report, name, files):
    if not checkouts.git("rev-parse", "--revs-only", f"{FIRST_RELEASE}^{{commit}}"):
        pytest.skip("the clone lacks the first release")
    old = checkouts.build(checkouts.resolve(FIRST_RELEASE), Path("build/compare").resolve())
    times = _medians(COMPILING, (Path(tvmlite.__file__).parents[1], old), files[name], rounds=5)
    report.record(TABLE, f"From the file, {name}", *times, f"tvmlite {FIRST_RELEASE}", floor=1.5, goal=3)


@pytest.mark.parametrize("name", CALLS)
def test_the_cache(report, name, files, tmp_path):
    _python(OPENING, "tvmlite", files[name], cache=tmp_path)
    times = _medians(OPENING, ("tvmlite", "onnxruntime"), files[name], rounds=5, cache=tmp_path)
    report.record(TABLE, f"From the cache in a new process, {name}", *times, "ONNX Runtime", floor=0.5, goal=1)


@pytest.mark.parametrize("name", CALLS)
def test_loading(compare, name, files, saved):
    peers = {"ONNX Runtime": partial(session, files[name], 0)}
    floor = 1.5 if name == "ResNet-18" else 1
    compare(TABLE, f"Loading {name}", partial(tvmlite.load, saved[name]), peers, floor=floor, rounds=5)


@pytest.mark.parametrize("name", CALLS)
def test_peak_memory(report, name, files, saved, tmp_path):
    inputs = [tmp_path / f"{number}.npz" for number in range(len(CALLS[name]))]
    for path, feeds in zip(inputs, CALLS[name].values()):
        np.savez(path, **feeds)
    ours = int(_python(PEAK_MEMORY, "tvmlite", saved[name], *inputs))
    theirs = int(_python(PEAK_MEMORY, "onnxruntime", files[name], *inputs))
    report.record(TABLE, f"Peak memory, {name}", ours, theirs, "ONNX Runtime", unit="B", floor=1 / 1.25)


def _medians(script, sides, path, rounds, cache=""):
    """Return the median of the times that `script` prints for each side. The sides take turns."""
    samples = [[float(_python(script, side, path, cache=cache)) for side in sides] for _ in range(rounds)]
    return map(statistics.median, zip(*samples))


def _python(script, *arguments, cache=""):
    """Return the last line that `script` prints, in a new process that finds the same modules as this one."""
    prelude = f"import sys; sys.path[:0] = {[*sys.path, __file__.rpartition('/')[0]]!r}\n"
    command = [sys.executable, "-c", prelude + script, *map(str, arguments)]
    environment = os.environ | {"TVMLITE_CACHE_DIR": str(cache)}
    return subprocess.run(command, check=True, capture_output=True, text=True, env=environment).stdout.splitlines()[-1]

"""Real models beside ONNX Runtime: running, compiling, loading, and peak memory."""

import statistics
import subprocess
import sys
import time
from functools import partial

import numpy as np
import onnx
import pytest
from support.onnx_models import floats, minilm_file, minilm_inputs, parse, resnet18_file, session

import tvmlite

TABLE = "Models"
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
    suffix, rows = f"{threads} thread{'s' * (threads > 1)}", []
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
    samples = [[float(_python(script, side, files["ResNet-18"])) for side in ("tvmlite", "tvm")] for _ in range(3)]
    report.record(TABLE, "Compiling ResNet-18", *map(statistics.median, zip(*samples)), "TVM", floor=2)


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
def test_loading(compare, name, files, saved):
    peers = {"ONNX Runtime": partial(session, files[name], 0)}
    compare(TABLE, f"Loading {name}", partial(tvmlite.load, saved[name]), peers, floor=1, rounds=5)


@pytest.mark.parametrize("name", CALLS)
def test_peak_memory(report, name, files, saved, tmp_path):
    inputs = [tmp_path / f"{number}.npz" for number in range(len(CALLS[name]))]
    for path, feeds in zip(inputs, CALLS[name].values()):
        np.savez(path, **feeds)
    ours = int(_python(PEAK_MEMORY, "tvmlite", saved[name], *inputs))
    theirs = int(_python(PEAK_MEMORY, "onnxruntime", files[name], *inputs))
    report.record(TABLE, f"Peak memory, {name}", ours, theirs, "ONNX Runtime", unit="B", floor=1 / 1.25)


def _python(script, *arguments):
    """Return the last line that `script` prints, in a new process that finds the same modules as this one."""
    prelude = f"import sys; sys.path[:0] = {[*sys.path, __file__.rpartition('/')[0]]!r}\n"
    command = [sys.executable, "-c", prelude + script, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()[-1]

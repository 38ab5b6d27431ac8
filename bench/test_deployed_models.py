"""Models as people export, quantize and optimise them, beside ONNX Runtime."""

import re
import subprocess
import sys
import timeit
from collections import defaultdict
from functools import partial

import numpy as np
import onnx
import pytest
from harness.formatting import threads_text
from support.onnx_models import floats, parse, session
from support.peers import data_file

import tvmlite

TABLE = "Deployed models"
FLOAT_MODELS = (
    *("smollm2", "smollm2_4layers", "smollm2_4layers_opset23", "smollm2_4layers_fp16", "minilm", "minilm_fused"),
    *(
        "minilm_optimized",
        "whisper_encoder",
        "whisper_decoder",
        "piper",
        "mobilenet_v2",
        "mobilenet_v2_optimized",
        "lstm",
    ),
)
QUANTIZED_MODELS = (
    *("smollm2_4layers_int8", "smollm2_4layers_q4", "minilm_int8", "mobilenet_v2_qdq", "mobilenet_v2_qlinear"),
)  # fmt: skip
TOKENS = 16

# The script has no name for the whole decoder in 4 bits.
EXPORTING = """
import sys
from pathlib import Path
script, folder, name = sys.argv[1:]
sys.path.insert(0, str(Path(script).parent))
import export_models
export_models.MODELS["smollm2_q4"] = lambda path: export_models.with_4_bits("smollm2", path)
export_models.main(folder, name)
"""

COMPILING = """
import re, sys, tvmlite
model = tvmlite.compile(sys.argv[1])
print(1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
model.save(sys.argv[2])
"""


@pytest.fixture(scope="module")
def exported(pytestconfig):
    """Return a function from a model's name to its file. Each is exported once, into pytest's cache."""
    script, folder = data_file("export_models.py"), pytestconfig.cache.mkdir("deployed")

    def file_of(name):
        if not (folder / f"{name}.npz").exists():
            subprocess.run([sys.executable, "-c", EXPORTING, script, folder, name], check=True, capture_output=True)
        return folder / f"{name}.onnx"

    return file_of


@pytest.fixture(scope="module")
def compiled(exported, tmp_path_factory):
    """Return a function from a name to the saved model, and the peak memory of the process that compiled it."""
    folder, peaks = tmp_path_factory.mktemp("saved"), {}

    def saved(name):
        path = folder / f"{name}.tvmlite"
        if name not in peaks:
            peaks[name] = int(subprocess.check_output([sys.executable, "-c", COMPILING, exported(name), path]))
        return path, peaks[name]

    return saved


def decoder_inputs(sample, batch, new, past):
    rng = np.random.default_rng(0)
    caches = {name: array for name, array in sample.items() if name.startswith("past")}
    return {
        "input_ids": rng.integers(100, 20000, (batch, new)),
        "attention_mask": np.ones((batch, past + new), "int64"),
        "position_ids": np.tile(np.arange(past, past + new), (batch, 1)),
        **{name: rng.standard_normal((batch, x.shape[1], past, x.shape[3]), "float32") for name, x in caches.items()},
    }


def decode(run, start):
    """Make some tokens, each from the cache of the one before."""
    feeds, caches = dict(start), [name for name in start if name.startswith("past")]
    for _ in range(TOKENS):
        logits, *present = run(feeds)
        feeds.update(zip(caches, present), position_ids=feeds["position_ids"] + 1)
        feeds["attention_mask"] = np.ones(np.add(feeds["attention_mask"].shape, (0, 1)), "int64")
    return logits


def once(run, feeds):
    return run(feeds)[0]


def work_of(name, sample):
    """Return each way to use a model: a function of what runs it."""
    if not name.startswith("smollm2"):
        return {"": partial(once, feeds=sample)}
    return {
        ": prompt": partial(once, feeds=sample),
        ": tokens": partial(decode, start=decoder_inputs(sample, 1, 1, 32)),
        ": context of 1,024": partial(decode, start=decoder_inputs(sample, 1, 1, 1024)),
        ": batch 32": partial(once, feeds=decoder_inputs(sample, 32, 1, 32)),
    }


def runner(path):
    model = tvmlite.load(path)
    return lambda feeds: list(model.run(**feeds).values())


MEANS = defaultdict(dict)


@pytest.mark.parametrize("name", FLOAT_MODELS + QUANTIZED_MODELS)
def test_running(compare, report, threads, name, exported, compiled):
    path, rows = exported(name), []
    ours, theirs = runner(compiled(name)[0]), partial(session(path, threads).run, None)
    for label, work in work_of(name, dict(np.load(path.with_suffix(".npz")))).items():
        got, expected = work(ours), work(theirs)
        # Rounding to 8 or 16 bits between layers makes a difference in the last place a large one.
        bound = 0.1 if re.search("int8|q4|qdq|qlinear|fp16", name) else 1e-3
        assert np.linalg.norm(got - expected) <= bound * np.linalg.norm(expected)
        title, peers = f"{name}{label}, {threads_text(threads)}", {"ONNX Runtime": partial(work, theirs)}
        rows.append(compare(TABLE, title, partial(work, ours), peers, floor=0.8, rounds=5))
    mean = rows[0] if len(rows) == 1 else report.mean(TABLE, f"Mean of {name}, {threads_text(threads)}", rows)
    MEANS[threads][name] = mean


def test_means(report):
    for threads, means in MEANS.items():
        report.mean(TABLE, f"Mean of all, {threads_text(threads)}", list(means.values()), floor=1.15, goal=1.5)
        if quantized := [row for name, row in means.items() if name in QUANTIZED_MODELS]:
            report.mean(TABLE, f"Mean of the quantized, {threads_text(threads)}", quantized, floor=1, goal=1.3)


@pytest.mark.parametrize("name", FLOAT_MODELS + QUANTIZED_MODELS)
def test_sizes(report, name, exported, compiled):
    (saved, peak), size = compiled(name), exported(name).stat().st_size
    report.record(TABLE, f"Saved size of {name}", saved.stat().st_size, size, "its file", unit="B", floor=1 / 1.15)
    # Python, NumPy, ONNX and LLVM take about 160 MB for any model, so a small file cannot meet the floor.
    kind, floor = ("large", 1 / 2.2) if size > 100e6 else ("small", None)
    report.record(TABLE, f"Memory to compile the {kind} {name}", peak, size, "its file", unit="B", floor=floor)


@pytest.mark.parametrize("threads", [1], indirect=True)
def test_reading_weights(report, threads, exported, compiled):
    path = exported("smollm2_q4")
    graph = onnx.load(path).graph
    read = {name for node in graph.node if node.op_type == "MatMulNBits" for name in node.input}
    size = sum(onnx.numpy_helper.to_array(tensor).nbytes for tensor in graph.initializer if tensor.name in read)
    run, start = runner(compiled("smollm2_q4")[0]), decoder_inputs(np.load(path.with_suffix(".npz")), 1, 1, 32)
    far_beyond_the_caches = np.ones(2**28, "uint32")
    ours, machine = np.median(
        [
            (
                timeit.timeit(lambda: decode(run, start), number=1) / TOKENS,
                timeit.timeit(far_beyond_the_caches.max, number=1),
            )
            for _ in range(7)
        ],
        axis=0,
    )
    reading = machine * size / far_beyond_the_caches.nbytes
    report.record(TABLE, "A token of SmolLM2 in 4 bits", ours, reading, "reading its weights", floor=0.55, goal=0.8)


def suppression(boxes, classes, least, most):
    rng = np.random.default_rng(0)
    centres, halves = rng.uniform(0, 640, (1, boxes, 2)), rng.uniform(10, 60, (1, boxes, 2))
    text = "(float[1, n, 4] b, float[1, c, n] s) => (y) { y = NonMaxSuppression(b, s, most, overlap, least) }"
    model = parse(text, most=np.int64([most]), overlap=np.float32([0.45]), least=np.float32([least]))
    corners = np.float32(np.concatenate([centres - halves, centres + halves], -1))
    return model, {"b": corners, "s": rng.random((1, classes, boxes), "float32")}


def transform(length):
    return parse("(float[b, n, 1] x) => (y) { y = DFT(x) }", opset=20), {"x": floats(1, length, 1)}


def frames():
    text = "(float[b, n] x) => (y) { y = STFT(x, hop, window, width) }"
    model = parse(text, hop=np.int64(160), window=np.float32(np.hanning(400)), width=np.int64(400))
    return model, {"x": floats(1, 160_000)}


def trips():
    text = """(float[16] x, int64 n) => (y, all) { y, all = Loop(n, yes, x)
        <body = step (int64 i, bool go, float[16] h) => (bool on, float[16] g, float[16] row)
        { on = Identity(go) a = MatMul(h, w) g = Tanh(a) row = Identity(g) }> }"""
    return parse(text, yes=np.array(True), w=floats(16, 16) / 8), {"x": floats(16), "n": np.array(10_000)}


OPERATORS = {
    "Suppression of 8,400 boxes in 80 classes": partial(suppression, 8400, 80, 0.999, 100),
    "Suppression of 25,200 boxes, half above the threshold": partial(suppression, 25_200, 1, 0.5, 100),
    "DFT of 16,384 points": partial(transform, 16_384),
    "DFT of 10,007 points": partial(transform, 10_007),
    "STFT of 10 s in frames of 400": frames,
    "Loop of 10,000 trips": trips,
}


@pytest.mark.parametrize("name", OPERATORS)
def test_operators(compare, threads, name):
    proto, feeds = OPERATORS[name]()
    ours, theirs = partial(tvmlite.compile(proto).run, **feeds), partial(session(proto, threads).run, None, feeds)
    got, expected = next(iter(ours().values())), theirs()[0]
    # At a prime length ONNX Runtime's transform is off by a thousandth.
    assert np.linalg.norm(got - expected) <= 0.005 * np.linalg.norm(expected)
    compare(TABLE, f"{name}, {threads_text(threads)}", ours, {"ONNX Runtime": theirs}, floor=0.5, goal=1, rounds=5)

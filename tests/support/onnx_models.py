"""Small ONNX models, ONNX Runtime as their oracle, and the two real models."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import tvmlite
from support.peers import data_file, require

MINILM = "Xenova/all-MiniLM-L6-v2"


def parse(graph, opset=18, functions="", **weights):
    """Return a model from ONNX's text syntax for a graph, with `weights` as its initializers."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(f"{header} graph {graph} {functions}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in weights.items())
    return model


def floats(*shape):
    """Return random float32 values that depend only on the shape."""
    return np.random.default_rng([*shape, 0]).standard_normal(shape).astype("float32")


def session(model, threads=1):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def assert_same(results, expected, rtol=1e-4, atol=1e-5):
    results = results if isinstance(results, tuple) else (results,)
    assert len(results) == len(expected)
    for result, wanted in zip(results, expected):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.name == "bfloat16":
            # It has eight bits, and the reference rounds after each step.
            np.testing.assert_allclose(np.float32(result), np.float32(wanted), rtol=max(rtol, 2**-6), atol=atol)
        elif wanted.dtype.kind == "f":
            np.testing.assert_allclose(result, wanted, rtol=rtol, atol=atol)
        else:
            np.testing.assert_array_equal(result, wanted)


def assert_matches_runtime(model, *calls, **tolerances):
    """Compile `model` once, and compare it with ONNX Runtime on each of `calls`: a list of the inputs, in order."""
    compiled, reference = tvmlite.compile(model), session(model)
    for inputs in calls:
        feeds = {formal.name: np.asarray(value) for formal, value in zip(reference.get_inputs(), inputs)}
        assert_same(compiled(**feeds), reference.run(None, feeds), **tolerances)


def minilm_file(name="onnx/model.onnx"):
    """Return a file of MiniLM. Like every real model, it is used only where TVMLITE_TEST_DATA is set."""
    data_file(".")
    return Path(require("huggingface_hub").hf_hub_download(MINILM, name))


def minilm_inputs(batch, length):
    ids = np.random.default_rng(0).integers(1000, 20000, (batch, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def resnet18_file(cache):
    """Return ResNet-18 as ONNX. It is exported once, into pytest's `cache`."""
    script, path = data_file("export_resnet18.py"), cache.mkdir("models") / "resnet18.onnx"
    if not path.exists():
        require("torch")
        unfinished = path.with_suffix(".part")
        subprocess.run([sys.executable, script, unfinished], check=True, capture_output=True)
        unfinished.rename(path)
    return path

"""A saved model on a CPU that cannot run its code."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from support.graphs import module, tensor
from support.onnx_models import floats, parse
from support.shipped import build_lookup
from support.tflite_cases import residual_network

import tvmlite
from tvmlite import TVMError, relay, te, tir
from tvmlite._deploy.vm.executable import MODEL
from tvmlite._runtime.cpu import host_cpu

# Wider vectors and other dot products than most CPUs have, and an extension that hardly any has.
WIDE = "llvm -mtriple=x86_64-linux-gnu -mcpu=sapphirerapids -mattr=+tbm"
ARM = "llvm -mtriple=aarch64-linux-gnu -mcpu=neoverse-n1"
X, W = floats(19, 24), floats(24, 70)
LAYER = parse("(float[n, 24] x) => (float[] y) { p = MatMul (x, w)  y = Tanh (p) }", w=W)


def opened(path):
    """Return a saved model, and whether code was generated for it."""
    with tvmlite.testing.record_phases() as phases:
        model = tvmlite.load(path)
    return model, "emit" in phases


def moved(model, path):
    model.save(path)
    loaded, is_rebuilt = opened(path)
    assert is_rebuilt
    return loaded


def check_layer(model):
    np.testing.assert_allclose(model(X), np.tanh(X @ W), atol=1e-5)
    with pytest.raises(TVMError, match="'x' must be"):
        model(floats(2, 23))


@pytest.fixture(scope="module")
def foreign():
    return tvmlite.compile(LAYER, target=WIDE)


def test_a_file_and_a_pickle_are_rebuilt_and_can_then_be_saved_for_this_cpu(foreign, tmp_path):
    check_layer(pickle.loads(pickle.dumps(foreign)))
    moved(foreign, tmp_path / "theirs").save(tmp_path / "ours")
    model, is_rebuilt = opened(tmp_path / "ours")
    check_layer(model)
    assert not is_rebuilt and all(program.recipe for program in model._executable.programs)


@pytest.mark.skipif(host_cpu().architecture == "aarch64", reason="needs a CPU of another architecture")
def test_a_model_for_arm_is_rebuilt(tmp_path):
    check_layer(moved(tvmlite.compile(LAYER, target=ARM), tmp_path / "arm"))


def test_int8_layers_that_were_packed_for_another_instruction_stay_exact(tmp_path):
    network = residual_network("int8")
    model, inputs = moved(tvmlite.compile(network.to_bytes(), target=WIDE), tmp_path / "int8"), network.random_inputs()
    np.testing.assert_array_equal(model(*inputs), network.run_in_tflite_micro(*inputs))


def test_the_cache_keeps_rebuilt_code(foreign, tmp_path, monkeypatch):
    monkeypatch.setenv("TVMLITE_CACHE_DIR", str(tmp_path / "cache"))
    moved(foreign, tmp_path / "theirs").save(tmp_path / "first")
    model, is_rebuilt = opened(tmp_path / "theirs")
    check_layer(model)
    model.save(tmp_path / "second")
    assert not is_rebuilt and (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    other = parse("(float[n, 24] x) => (float[] y) { p = MatMul (x, w)  y = Relu (p) }", w=W)
    assert moved(tvmlite.compile(other, target=WIDE), tmp_path / "other")(X).max() > 1


def test_a_file_without_loop_ir_is_refused_with_the_cause(foreign, tmp_path):
    header, blobs = foreign._executable.to_archive()
    MODEL.save(tmp_path / "bare", header | {"entry": "main", "recipes": []}, blobs)
    with pytest.raises(TVMError, match="bare': the code is for .* no loop IR"):
        tvmlite.load(tmp_path / "bare")


def test_loop_ir_of_another_kernel_is_refused():
    model, recipe = tvmlite.compile(LAYER, target=WIDE), build_lookup()._program.recipe
    model._executable.programs = [replace(program, recipe=recipe) for program in model._executable.programs]
    with pytest.raises(TVMError, match="does not fit the parameters"):
        pickle.loads(pickle.dumps(model))


def test_a_users_intrinsic_that_this_cpu_lacks_is_named(tmp_path):
    def compute(attrs, inputs, kind):
        name, control = "llvm.x86.tbm.bextri.u32", tir.const(0x0404, "int32")
        return [te.compute((4,), lambda i: tir.call_llvm_pure_intrin("int32", name, 0, inputs[0][i], control))]

    relay.op.op.register("test_rebuild.bits")
    relay.op.op.register_compute("test_rebuild.bits", compute)
    x = tensor("x", 4, dtype="int32")
    tvmlite.compile(module([x], relay.op.op.get("test_rebuild.bits")(x)), target=WIDE).save(tmp_path / "bits")
    with pytest.raises(TVMError, match="cannot be rebuilt: .*calls llvm.x86.tbm.bextri"):
        tvmlite.load(tmp_path / "bits")

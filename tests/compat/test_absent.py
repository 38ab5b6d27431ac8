import importlib

import pytest

import tvmlite

IMPORTS = """
import tvm.meta_schedule
import tvm.relay.prelude as prelude
import topi.cuda.dense
from tvm import relax, te
from tvm.driver import tvmc
from tvm.relay import data_dep_optimization as ddo, quantize
from tvm.relay.frontend import from_keras
from tvm.relay.prelude import Prelude
from tvm.script import tir as T
from tvm.te import create_prim_func, gradient

table = {"cpu": topi.nn.dense, "gpu": topi.cuda.dense_small_batch, "mali": tvm.topi.mali.nn.dense}
"""


@pytest.fixture
def script(tvm):
    namespace = {}
    exec(IMPORTS, namespace)
    return namespace


def test_what_is_present_works_beside_what_is_absent(script):
    assert script["te"].compute is tvmlite.te.compute and script["table"]["cpu"] is tvmlite.topi.nn.dense


@pytest.mark.parametrize(
    "use, name, advice",
    [
        ("tvm.meta_schedule.tune_tir()", "tvm.meta_schedule", "tune=seconds"),
        ("@T.prim_func\ndef f(): pass", "tvm.script.tir.prim_func", "hybrid"),
        ("gradient(1, [2])", "tvm.te.gradient", "te.compute"),
        ("te.gradient", "tvm.te.gradient", "te.compute"),
        ("tvmc.load('m.onnx')", "tvm.driver.tvmc.load", "python -m tvmlite"),
        ("with quantize.qconfig(): pass", "tvm.relay.quantize.qconfig", "relay.qnn"),
        ("from_keras(None)", "tvm.relay.frontend.from_keras", "ONNX"),
        ("class Mine(Prelude): pass", "tvm.relay.prelude.Prelude", "algebraic"),
        ("isinstance(1, Prelude)", "tvm.relay.prelude.Prelude", "algebraic"),
        ("len(relax)", "tvm.relax", "relay"),
        ("2 * gradient", "tvm.te.gradient", "te.compute"),
        ("te.schedule.InferBound", "tvm.te.schedule.InferBound", "phase 0"),
        ("if relax: pass", "tvm.relax", "relay"),
        ("table['gpu'](1, 2)", "topi.cuda.dense_small_batch", "auto_schedule"),
    ],
)
def test_a_use_is_refused_by_name_with_advice(script, use, name, advice):
    with pytest.raises(tvmlite.TVMError, match=f"{name}.*{advice}.*porting.md"):
        exec(use, script)


@pytest.mark.parametrize("line", ["import tvm.relax", "from tvm import relax", "from tvm.te import gradient"])
def test_a_script_that_expects_an_import_to_fail_sees_it_fail(tvm, line):
    namespace = {}
    exec(f"try:\n    {line}\nexcept ImportError as error:\n    caught = error", namespace)
    assert isinstance(namespace["caught"], tvmlite.TVMError)


def test_a_script_that_asks_is_told_the_truth(script, tvm):
    assert not hasattr(tvm, "meta_schedule") and not hasattr(tvm.topi, "mali") and not hasattr(tvm.topi.nn, "no_such")
    with pytest.raises(ImportError, match="tvm.dlight"):
        importlib.import_module("tvm.dlight")

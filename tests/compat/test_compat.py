import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tvmlite
from tvmlite._compat import names

SCRIPTS = Path(__file__).parent / "scripts"


def python(*arguments, cwd):
    return subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)


def run_script(tmp_path, text, *arguments):
    (tmp_path / "script.py").write_text(text)
    return python("-m", "tvmlite.compat", tmp_path / "script.py", *arguments, cwd=tmp_path)


@pytest.mark.parametrize("name", ["tutorial_0_6.py", "models_0_6.py"])
def test_old_scripts(name, tmp_path):
    result = python("-m", "tvmlite.compat", SCRIPTS / name, cwd=tmp_path)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("runner", [[], ["-m", "pytest"]])
def test_old_tests(runner, tmp_path):
    (tmp_path / "test_old.py").write_text((SCRIPTS / "tests_0_10.py").read_text())
    result = python("-m", "tvmlite.compat", *runner, "test_old.py", "-q", cwd=tmp_path)
    assert "7 passed, 3 skipped" in result.stdout, result.stdout + result.stderr


SPAWNING = """
import multiprocessing, sys, neighbour, topi.util, tvm

def dtype():
    return tvm.placeholder((1,)).dtype

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply_async(dtype).get(30), *sys.argv[1:])
    sys.exit(3)
"""


def test_a_script_has_its_arguments_neighbours_children_and_status(tmp_path):
    (tmp_path / "neighbour.py").touch()
    result = run_script(tmp_path, SPAWNING, "--flag")
    assert (result.stdout, result.returncode) == ("float32 --flag\n", 3), result.stderr


def test_a_missing_script_is_named(tmp_path):
    assert "no script 'absent.py'" in python("-m", "tvmlite.compat", "absent.py", cwd=tmp_path).stderr


def test_another_tvm_is_not_shadowed_or_replaced(tmp_path):
    (tmp_path / "tvm.py").touch()
    code = "import tvmlite.compat, tvm; print(tvm.__file__); tvmlite.compat.install()"
    result = python("-c", code, cwd=tmp_path)
    assert str(tmp_path) in result.stdout and "must come before `import tvm`" in result.stderr


def test_every_listed_name_resolves(tvm):
    for module_name in [*names.ALIASES, *names.ADDITIONS]:
        module = importlib.import_module(module_name)
        assert all(getattr(module, name) is not None for name in module.__all__)


def test_a_module_named_after_a_function_does_not_hide_it(tvm):
    for name in names.NAMED_AFTER_A_FUNCTION:
        package, _, function = name.rpartition(".")
        inside = getattr(importlib.import_module(name), function)
        assert callable(inside) and getattr(importlib.import_module(package), function) is inside


def test_a_generic_function_follows_the_current_target(tvm):
    schedule = tvm.target.generic_func(lambda: "generic")
    schedule.register(["cpu"])(lambda: tvm.target.current_target().options)
    with tvm.target.Target("llvm -mcpu=haswell"):
        assert schedule() == ["-mcpu=haswell"]
    assert schedule() == "generic" and tvm.target.create("llvm").target_name == "llvm"


def test_loads_and_stores_have_their_old_fields(tvm):
    data, i = tvm.decl_buffer((8,)).data, tvm.var("i")
    store = tvm.make.Store(data, tvm.make.Load("float32", data, i + 1, 1), i, i < 4)
    assert store.buffer_var.same_as(data) and store.value.buffer_var.same_as(data)
    assert store.index.same_as(i) and store.value.index.same_as(i + 1)
    assert store.predicate.same_as(i < 4) and store.value.predicate is None


def test_old_operators_and_references(tvm):
    topi, X, x = tvm.topi, tvm.placeholder((1, 2, 4, 4)), np.float32([[[1, 2], [3, 5]]])
    Y = topi.nn.conv2d_transpose_nchw(X, tvm.placeholder((2, 3, 3, 3)), (2, 2), 1, "float32")
    Z = topi.take(topi.elemwise_sum([Y, Y, Y]), tvm.placeholder((5,), "int32"), 1, "wrap")
    assert topi.util.prod(Z.shape) == 5 * 7 * 7 and topi.generic.default_schedule(Z, True).outputs == [Z.op]
    assert topi.util.get_const_float(tvm.const(1.5) * 2) == 3
    assert topi.testing.batch_matmul(x, x).tolist() == [[[5, 13], [13, 34]]]
    np.testing.assert_allclose(np.log(topi.testing.softmax_python(x)), topi.testing.log_softmax_python(x), 1e-5)


def test_scripts_can_try_every_kind_of_device(tvm):
    kinds = ["llvm -device=arm_cpu", "opencl -device=mali", "sdaccel", "aocl_sw_emu", "opengl", "hexagon"]
    assert [kind for kind in kinds if tvm.context(kind, 0).exist] == kinds[:1]


def test_the_objects_are_tvmlites_and_its_modules_stay_as_they_are(tvm):
    assert tvm.compute is tvm.te.compute is tvmlite.te.compute and tvm.TVMError is tvmlite.TVMError
    assert not hasattr(tvmlite, "compute") and not hasattr(tvmlite.target, "create")


@pytest.mark.parametrize("letters", ["W", "DHW"])
def test_a_transposed_convolution_starts_its_weights_with_the_inputs(tvm, letters):
    ones, name, layout = (1,) * len(letters), f"conv{len(letters)}d_transpose", "OI" + letters
    x, w = np.float32([1, 10]), np.float32([[1, 2], [3, 4]])
    operands = [tvmlite.relay.const(array) for array in (x.reshape(1, 2, *ones), w.reshape(2, 2, *ones))]

    def result(nn, *args, **options):
        call = getattr(nn, name)(*operands, *args, **options)
        return tvmlite.compile(tvmlite.IRModule.from_expr(call))().ravel().tolist()

    by_position = result(tvm.relay.op.nn, 1, 0, 1, 1, None, None, "NC" + letters, layout)
    assert result(tvm.relay.nn, kernel_layout=layout) == by_position == result(tvm.relay.nn) == (x @ w).tolist()
    assert result(tvmlite.relay.nn, kernel_layout=layout) == (w @ x).tolist()

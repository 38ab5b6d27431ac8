import threading

import numpy as np
import pytest

import tvmlite as tvm
from tvmlite import te, tir, transform


def recorder(log, name, opt_level=0):
    return transform.module_pass(lambda mod, ctx: log.append(name) or mod, opt_level, name)


def empty_module():
    return tvm.IRModule.from_expr(tir.PrimFunc([], tir.Evaluate(0)))


def test_sequential_follows_the_context():
    log = []
    passes = transform.Sequential([recorder(log, name, level) for name, level in zip("abcd", (0, 1, 3, 3))])
    with transform.PassContext(opt_level=1, required_pass=["d"], disabled_pass=["a"]):
        passes(empty_module())
    assert log == ["b", "d"]


def test_contexts_nest_and_belong_to_one_thread():
    seen = []
    with transform.PassContext(opt_level=3):
        with transform.PassContext(opt_level=0):
            assert transform.PassContext.current().opt_level == 0
        thread = threading.Thread(target=lambda: seen.append(transform.PassContext.current().opt_level))
        thread.start()
        thread.join()
        assert transform.PassContext.current().opt_level == 3
    assert seen == [2]


def test_a_class_of_passes_leaves_its_input_alone():
    @tir.transform.prim_func_pass(opt_level=1)
    class Label:
        def __init__(self, text):
            self.text = text

        def transform_function(self, func, mod, ctx):
            return func.with_attr("label", self.text)

    module, label = empty_module(), Label("hello")
    assert (label.info.name, label.info.opt_level, label.text) == ("Label", 1, "hello")
    assert label(module)["main"].attrs["label"] == "hello"
    assert "label" not in module["main"].attrs


def test_instruments_watch_and_skip_passes():
    log = []

    @transform.pass_instrument
    class Watcher:
        def should_run(self, mod, info):
            return info.name != "skipped"

        def run_after_pass(self, mod, info):
            log.append(f"after {info.name}")

    with transform.PassContext(instruments=[Watcher()]):
        transform.Sequential([recorder(log, "skipped"), recorder(log, "kept")])(empty_module())
    assert log == ["kept", "after kept", "after sequential"]


@pytest.mark.parametrize("phase, rank, lanes", [(0, 2, 1), (1, 1, 1), (2, 1, 4), (3, 1, 4)])
def test_a_lowering_pass_sees_its_phase_and_changes_the_kernel(phase, rank, lanes):
    seen = set()

    def double(store):
        seen.add((len(store.indices), tvm.runtime.DataType(store.value.dtype).lanes))
        return tir.BufferStore(store.buffer, store.value * 2, store.indices)

    @tir.transform.prim_func_pass(opt_level=0)
    def double_stores(func, mod, ctx):
        return func.with_body(tir.stmt_functor.ir_transform(func.body, None, double, ["tir.BufferStore"]))

    A = te.placeholder((3, 4))
    B = te.compute(A.shape, lambda i, j: A[i, j] + 1)
    schedule = te.create_schedule(B.op)
    schedule[B].vectorize(B.op.axis[1])
    with transform.PassContext(config={"tir.add_lower_pass": [(phase, double_stores)]}):
        kernel = tvm.build(schedule, [A, B])
    a, b = np.arange(12, dtype="float32").reshape(3, 4), np.empty((3, 4), "float32")
    kernel(a, b)
    np.testing.assert_array_equal(b, (a + 1) * 2)
    assert seen == {(rank, lanes)}


@pytest.mark.parametrize(
    "mistake, words",
    [
        (lambda: transform.PassContext(config={"tir.add_lower_passes": []}), "tir.add_lower_passes"),
        (lambda: transform.PassContext(config={"tir.add_lower_pass": [(1, print)]}), "prim_func_pass"),
        (lambda: transform.PassContext(required_pass="name"), "list"),
        (lambda: transform.Sequential([print]), "passes"),
        (lambda: tir.transform.prim_func_pass(print), "opt_level"),
        (lambda: tir.transform.prim_func_pass(lambda f, m, c: f.body, 0)(empty_module()), "PrimFunc, got Evaluate"),
        (lambda: recorder([], "p")(3), "IRModule, got int"),
    ],
)
def test_mistakes_are_named(mistake, words):
    with pytest.raises(tvm.TVMError, match=words):
        mistake()

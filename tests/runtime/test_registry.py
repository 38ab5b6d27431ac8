import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.native import c_module

import tvmlite as tvm
from tvmlite import te, tir
from tvmlite._core.run.arena import reserved_bytes
from tvmlite._runtime.signature import ArrayArg, ArrayParam, Callback, Signature


def kernel_calling(function, *extra, parallel=False):
    """Return a kernel that hands A, B and `extra` to `function`, once, or from each iteration of a parallel loop."""
    name = f"test.{id(function)}"
    tvm.register_func(name, function, override=True)

    def body(ins, outs):
        builder = tir.ir_builder.create()
        with builder.for_range(0, 8 if parallel else 1, kind="parallel" if parallel else "serial") as i:
            builder.emit(tir.call_packed(name, ins[0], outs[0], *extra, *[i] * parallel))
        return builder.get()

    A = te.placeholder((te.var("n"), 2), name="A")
    B = te.extern(A.shape, [A], body, name="B")
    return tvm.build(te.create_schedule(B.op), [A, B])


def run(kernel, rows=8):
    a, b = np.arange(2 * rows, dtype="float32").reshape(rows, 2), np.zeros((rows, 2), "float32")
    kernel(a, b)
    return a, b


@pytest.mark.parametrize("rows", [0, 3])
def test_arrays_numbers_and_strings_reach_python(rows):
    seen = []

    def double(a, b, *rest):
        seen.append((type(a), a.shape, a.dtype, rest))
        return b.copyfrom(a.numpy() * 2)

    a, b = run(kernel_calling(double, -3, "text", 0.5, tir.const(True)), rows)
    assert seen == [(tvm.nd.NDArray, (rows, 2), "float32", (-3, "text", 0.5, True))]
    np.testing.assert_array_equal(b, a * 2)


def test_a_callback_on_a_worker_may_call_a_kernel():
    inner = kernel_calling(lambda a, b, i: np.asarray(b).fill(1), parallel=True)

    def fill_row(a, b, row):
        np.asarray(b)[row] = run(inner)[1].sum() + row

    assert run(kernel_calling(fill_row, parallel=True))[1][:, 0].tolist() == list(range(16, 24))


@pytest.mark.parametrize("parallel", [False, True])
@pytest.mark.parametrize("error", [KeyError("k"), KeyboardInterrupt(), tvm.TVMError("ours")], ids=repr)
def test_an_exception_comes_back_as_itself(error, parallel):
    def throw(*args):
        raise error

    with pytest.raises(type(error)) as caught:
        run(kernel_calling(throw, parallel=parallel))
    assert caught.value is error and caught.traceback[-1].name == "throw"


def test_an_array_that_python_keeps_becomes_a_copy():
    kept = []
    a, _ = run(kernel_calling(lambda a, b: kept.append(a)))
    assert not np.shares_memory(kept[0], a) and np.array_equal(kept[0], a)


def kernel_lending_scratch(function, size, target="llvm", parallel=False):
    """Return a kernel that hands `function` a temporary full of x[0] + 1, twice if in parallel."""
    tvm.register_func("test.scratch", function, override=True)

    def body(ins, _):
        builder = tir.ir_builder.create()
        with builder.for_range(0, 1 + parallel, kind="parallel" if parallel else "serial"):
            builder.emit(tir.call_packed("test.scratch", ins[0]))
        return builder.get()

    x = te.placeholder((1,))
    out = te.extern((1,), [te.compute((size,), lambda _: x[0] + 1)], body)
    kernel = tvm.build(te.create_schedule(out.op), [x, out], target)
    return lambda value: kernel(np.float32([value]), np.zeros(1, "float32"))


@pytest.mark.parametrize("view", [np.asarray, memoryview, np.from_dlpack, lambda a: tvm.nd.from_dlpack(a.to_dlpack())])
@pytest.mark.parametrize("size, parallel", [(5, False), (5, True), (300_000, True)])
def test_a_view_of_scratch_outlives_later_calls_and_its_thread(view, size, parallel):
    kept = []
    kernel = kernel_lending_scratch(lambda a: kept.append(view(a)), size, parallel=parallel)
    with ThreadPoolExecutor(1) as thread:
        list(thread.map(kernel, range(3)))
    assert [set(np.asarray(one).tolist()) for one in kept[:: 1 + parallel]] == [{1}, {2}, {3}]


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_callbacks_in_a_parallel_loop_share_their_scratch(target):
    kept = []
    kernel_lending_scratch(lambda a: kept.append(np.asarray(a)), 5, target, parallel=True)(0)
    assert np.shares_memory(*kept)


def test_no_later_stage_takes_over_what_a_callback_has_seen():
    kept = []
    tvm.register_func("test.chain", lambda a, b: kept.append(np.asarray(b.copyfrom(a.numpy() + 1))), override=True)
    x = y = te.placeholder((1000,))
    for _ in range(5):
        y = te.extern(x.shape, [y], lambda ins, outs: tir.call_packed("test.chain", ins[0], outs[0]))
    tvm.build(te.create_schedule(y.op), [x, y])(np.zeros(1000, "float32"), np.zeros(1000, "float32"))
    assert [set(view.tolist()) for view in kept] == [{1}, {2}, {3}, {4}, {5}]


def test_kept_scratch_costs_its_own_size_and_only_while_it_is_kept():
    kept = []
    kernel = kernel_lending_scratch(lambda a: kept.append(np.asarray(a)), 16)

    def scenario():
        for value in range(1000):
            kernel(value)
        first = kept[0].ctypes.data
        assert reserved_bytes() == 1 << 20 and [view[0] for view in kept] == list(range(1, 1001))
        kept.clear()
        kernel(0)
        assert kept[0].ctypes.data == first

    with ThreadPoolExecutor(1) as fresh_thread:
        fresh_thread.submit(scenario).result()


@pytest.mark.parametrize("step", [1, 2], ids=["in place", "staged"])
def test_a_view_of_an_argument_keeps_its_memory(step):
    kept = []
    kernel = kernel_calling(lambda a, b: kept.append(np.asarray(a)))
    source = np.full((100_000 * step, 2), 7, "float32")
    kernel(source[::step], np.empty((100_000, 2), "float32"))
    source = weakref.ref(source)
    assert (source() is not None) == (step == 1) and (kept[0] == 7).all()
    kept.clear()
    gc.collect()
    assert source() is None


def test_memory_on_the_stack_is_lent_as_a_copy_and_written_back():
    text = """
    int32_t f(Slot *a, Runtime *r) {
      int64_t local[2] = {*(int64_t *)a[0].p, 0};
      Slot slots[2] = {{.p = local}, {.i = 2}};
      int32_t status = r->callback(r, 0, slots);
      *(int64_t *)a[0].p = local[0] + local[1];
      return status;
    }"""
    callbacks = (Callback("test.stack", (ArrayArg("int64", 1),)),)
    kernel, kept = c_module(text, Signature("f", (ArrayParam("x", "int64", (1,), True),), callbacks=callbacks)), []

    @tvm.register_func("test.stack", override=True)
    def add_ten(local):
        kept.append(np.asarray(local))
        kept[-1][1] = 10

    total = np.int64([1])
    kernel(total)
    kernel(total)
    assert total == 21 and np.array(kept).tolist() == [[1, 10], [11, 10]]


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_a_result_that_is_used_must_fit(target):
    B = te.compute((1,), lambda _: tir.call_packed("test.result"))
    kernel, out = tvm.build(te.create_schedule(B.op), [B], target), np.zeros(1, "int32")
    for fitting in (-(2**31), 3.0, np.array(4), np.True_):
        tvm.register_func("test.result", lambda fitting=fitting: fitting, override=True)
        kernel(out)
        assert out == fitting
    for other in (2**31, 2**64 + 1, 0.5, np.float32("nan")):
        tvm.register_func("test.result", lambda other=other: other, override=True)
        with pytest.raises(tvm.TVMError, match="'test.result' returned a number that int32 cannot hold"):
            kernel(out)
        run(kernel_calling(lambda a, b, other=other: other))


def test_the_result_is_the_value_of_the_call_and_names_resolve_late():
    B = te.compute((3,), lambda i: tir.call_packed("test.late", i))
    kernel, out = tvm.build(te.create_schedule(B.op), [B]), np.zeros(3, "int32")
    with pytest.raises(tvm.TVMError, match="'test.late'.*register_func"):
        kernel(out)
    tvm.register_func("test.late")(lambda i: -i * i)
    kernel(out)
    assert out.tolist() == [0, -1, -4]


def test_registering():
    @tvm.register_func
    def registered_bare():
        return 1

    assert tvm.get_global_func("registered_bare")() == 1
    assert tvm.get_global_func("test.missing", allow_missing=True) is None
    for args, cause in [(("registered_bare", print), "override"), ((3, print), "string"), (("x", 3), "function")]:
        with pytest.raises(tvm.TVMError, match=cause):
            tvm.register_func(*args)

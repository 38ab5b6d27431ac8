"""Results depend neither on the thread that asks nor on the state of its process."""

import os

import numpy as np
import pytest
from support.graphs import module, tensor
from support.processes import float_mode, output_of

import tvmlite as tvm
from tvmlite import relay, te, tir

DEFINITIONS = """
    import atexit, os, resource, threading
    import numpy as np
    import tvmlite as tvm

    SMALL_STACK = max(32 << 10, os.sysconf("SC_THREAD_STACK_MIN"))

    def model_of(body, size=3):
        x = tvm.relay.var("x", shape=(size,))
        return tvm.compile(tvm.IRModule.from_expr(tvm.relay.Function([x], body(x))))

    def compile_and_print():
        print(*model_of(lambda x: tvm.relay.sort(-x) * x)(np.float32([1, 2, 3])))

    def on_small_stack(function):
        threading.stack_size(SMALL_STACK)
        thread = threading.Thread(target=function)
        thread.start()
        thread.join()

    def leave_room_for(size):
        with open("/proc/self/statm") as file:
            used = int(file.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + size, resource.RLIM_INFINITY))

    def kernel_with_a_large_frame(target="llvm"):
        x = tvm.te.placeholder((7000,))
        a = tvm.te.compute(x.shape, lambda i: x[i] + 1)
        b = tvm.te.compute(x.shape, lambda i: a[6999 - i] * 3)
        y = tvm.te.compute(x.shape, lambda i: b[6999 - i] - a[i])
        kernel = tvm.build(tvm.te.create_schedule(y.op), [x, y], target)
        data, out = np.ones(7000, "float32"), np.zeros(7000, "float32")
        return lambda: kernel(data, out) or print(*set(out.tolist()))
"""
RESULT = ["-3.0", "-4.0", "-3.0"]


@pytest.mark.parametrize(
    "script",
    [
        "threading.Thread(target=lambda: threading.main_thread().join() or compile_and_print()).start()",
        "atexit.register(compile_and_print)",
        "threading.stack_size(1 << 50); compile_and_print()",
        "threading.stack_size(SMALL_STACK); compile_and_print()",
        "on_small_stack(compile_and_print)",
    ],
    ids=["after the main thread", "at exit", "with no thread to be had", "with small workers", "on a small stack"],
)
def test_a_model_compiles(script):
    assert output_of(DEFINITIONS, script) == RESULT


def test_a_deep_graph_is_visited_at_exit():
    script = """
        deep = x = tvm.relay.var("x")
        for _ in range(2000):
            deep = deep + x
        atexit.register(lambda: print(tvm.relay.ExprMutator().visit(deep) is deep))
    """
    assert output_of(DEFINITIONS, script) == ["True"]


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_a_kernel_is_built_and_run_on_a_small_stack(target):
    assert output_of(DEFINITIONS, f"on_small_stack(lambda: kernel_with_a_large_frame({target!r})())") == ["4.0"]


def test_callbacks_nest_deeper_than_any_one_stack_holds():
    script = """
        import sys
        sys.setrecursionlimit(10_000)
        x = tvm.te.placeholder((7000,))
        a = tvm.te.compute(x.shape, lambda i: x[i] + 1)
        y = tvm.te.compute((1,), lambda _: a[tvm.tir.call_packed("deeper")] + a[6999])
        kernel, levels = tvm.build(tvm.te.create_schedule(y.op), [x, y]), []

        @tvm.register_func
        def deeper():
            levels.append(out := np.zeros(1, "float32"))
            if len(levels) <= 600:
                kernel(np.ones(7000, "float32"), out)

        on_small_stack(deeper)
        print(sum(levels).item())
    """
    assert output_of(DEFINITIONS, script) == ["2400.0"]


@pytest.mark.skipif("QEMU_LD_PREFIX" in os.environ, reason="QEMU ignores a limit on memory")
def test_a_small_stack_without_memory_for_another_is_an_error():
    script = """
        run = kernel_with_a_large_frame()

        def attempt():
            leave_room_for(2 << 20)
            try:
                run()
            except tvm.TVMError as error:
                print("stack is too small" in str(error))

        on_small_stack(attempt)
    """
    assert output_of(DEFINITIONS, script) == ["True"]


def test_results_fit_in_the_memory_that_they_need():
    script = """
        spread = lambda x, k: tvm.relay.repeat(x * tvm.relay.const(float(k)), (32 << 20) // 4 + 1, 0)
        model = model_of(lambda x: tvm.relay.Tuple([spread(x, k) for k in range(1, 6)]), 1)
        tvm.runtime.set_num_threads(1)
        leave_room_for(5 * 36 << 20)
        print(*[result[-1] for result in model(np.float32([1]))])
    """
    assert output_of(DEFINITIONS, script) == ["1.0", "2.0", "3.0", "4.0", "5.0"]


def test_idle_blocks_make_way_for_a_result():
    script = """
        model = model_of(lambda x: tvm.relay.sum(tvm.relay.cumsum(x)), tvm.relay.Any())
        tvm.runtime.set_num_threads(1)
        data = np.zeros(25 << 20, "float32")
        leave_room_for(120 << 20)
        print(*[model(data[: size << 20]) for size in (15, 25)])
    """
    assert output_of(DEFINITIONS, script) == ["0.0", "0.0"]


def test_scratch_fits_in_the_memory_that_it_needs():
    script = """
        x = tvm.te.placeholder((1,))
        large = tvm.te.compute((10 << 20,), lambda i: x[0] + 1)
        small = tvm.te.compute((1 << 20,), lambda i: large[i] + 1)
        y = tvm.te.compute((1,), lambda _: small[tvm.te.floor(x[0]).astype("int32")] + large[7])
        kernel, out = tvm.build(tvm.te.create_schedule(y.op), [x, y]), np.zeros(1, "float32")
        leave_room_for(50 << 20)
        kernel(np.float32([1]), out)
        print(*out)
    """
    assert output_of(DEFINITIONS, script) == ["5.0"]


@pytest.mark.parametrize("mode", ["flush", "upward"])
def test_constants_do_not_take_on_the_mode_that_they_are_compiled_in(mode):
    small, other = np.float32([2.0**-100, 1]), np.float32([2.0**-40, 2.0**-30])
    x, A = tensor("x", 2), te.placeholder((2,))
    a, b = relay.const(small), relay.const(other)
    with float_mode(mode):
        model = tvm.compile(module([x], relay.Tuple([x * (a * b), x * (a + b)])))
        folded = tir.const(2.0**-100, "float32") * 2.0**-40, tir.const(1, "float32") + 2.0**-30
        B = te.compute((2,), lambda i: A[i] * te.if_then_else(i == 0, *folded))
        kernel, whole = tvm.build(te.create_schedule(B.op), [A, B]), tir.const(2**24 + 1, "float32")
        narrowed = relay.const([2.0**-140, 1 + 2.0**-30])
        assert (small * other)[0] == 0 if mode == "flush" else (small + other)[1] > 1
    ones, out = np.ones(2, "float32"), np.zeros(2, "float32")
    kernel(ones, out)
    assert (out.tolist(), whole.value) == ([2.0**-140, 1], 2**24)
    assert narrowed.data.numpy().tolist() == [2.0**-140, 1]
    np.testing.assert_array_equal(model(ones), [small * other, small + other])

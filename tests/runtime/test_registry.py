import numpy as np
import pytest

import tvmlite as tvm
from tvmlite import te, tir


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

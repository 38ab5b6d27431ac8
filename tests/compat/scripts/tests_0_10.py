"""A test file in the style of TVM 0.10's own."""

import numpy as np
import tvm
import tvm.testing
import tvm.topi.testing
import tvm.topi.utils
from tvm import te, topi
from tvm._ffi.base import TVMError
from tvm.contrib.pickle_memoize import memoize
from tvm.ir.diagnostics import get_renderer
from tvm.te.hybrid import script  # noqa: F401
from tvm.tir import stmt_functor

RENDERER = get_renderer()
size = tvm.testing.parameter(3, 16)


@tvm.testing.fixture
def values(size):
    return memoize("values")(lambda n: np.arange(n, dtype="float32"))(size)


def check_exp(values, target, dev):
    A = te.placeholder(values.shape, name="A")
    B = topi.exp(A) + A
    with tvm.target.Target(target):
        f = tvm.build(topi.generic.schedule_injective(B), [A, B], target, name="exp")
    b = tvm.nd.empty(tvm.topi.utils.get_const_tuple(B.shape), B.dtype, dev)
    f(tvm.nd.array(values, dev), b)
    tvm.testing.assert_allclose(b.numpy(), np.exp(values) + values, rtol=1e-5)


def test_targets_from_the_plugin(values, target, dev):
    check_exp(values, target, dev)


@tvm.testing.parametrize_targets("llvm", "cuda")
def test_listed_targets(target, dev):
    check_exp(np.ones(4, "float32"), target, dev)


class TestConvolution:
    dtype = tvm.testing.parameter("float32")
    stride, padding = tvm.testing.parameters((1, "SAME"), ((2, 1), (0, 1, 2, 0)))

    @tvm.testing.exclude_targets("cuda")
    def test_against_numpy(self, stride, padding, dtype, target):
        x, w = np.random.rand(1, 5, 6, 2).astype(dtype), np.random.rand(2, 3, 2, 2).astype(dtype)
        X, W = te.placeholder(x.shape), te.placeholder(w.shape)
        operator = tvm.topi.testing.dispatch(target, {"generic": topi.nn.depthwise_conv2d_nhwc, "gpu": None})
        Y = operator(X, W, stride, padding, (2, 1))
        y = tvm.nd.empty(Y.shape)
        tvm.build(tvm.topi.testing.get_injective_schedule(target)(Y), [X, W, Y])(x, w, y)
        dilated = tvm.topi.testing.dilate_python(w, (2, 1, 1, 1))
        tvm.testing.assert_allclose(y, tvm.topi.testing.depthwise_conv2d_python_nhwc(x, dilated, stride, padding), 1e-5)


class Sizes:
    rows, columns = tvm.testing.parameters((1, 2))


class TestInheritedTables(Sizes):
    low, high = tvm.testing.parameters((3, 4))
    step = tvm.testing.parameter(by_dict={"five": 5})

    def test_each_keeps_its_values(self, rows, columns, low, high, step):
        assert (rows, columns, low, high, step) == (1, 2, 3, 4, 5)


@tvm.testing.requires_arm_dot
@tvm.testing.requires_cascadelake
def test_on_two_cpus_at_once():
    raise TVMError("no CPU has both")


@tvm.testing.requires_nvcc_version(11, 2)
@tvm.testing.requires_cuda
def test_on_a_gpu():
    raise TVMError("a test that needs a GPU must be skipped")


@tvm.testing.requires_llvm
def test_lowering():
    A = te.placeholder((4, 4), name="A")
    B = te.compute(A.shape, lambda i, j: A[j, i], name="B")
    mod = tvm.tir.transform.Simplify()(tvm.driver.lower(te.create_schedule(B.op), [A, B], simple_mode=True))
    assert isinstance(mod, tvm.IRModule) and isinstance(mod["main"].body, tvm.tir.For)
    assert isinstance(B.shape, tvm.ir.container.Array)
    loop, loads = mod["main"].body, []
    stmt_functor.post_order_visit(loop, lambda node: isinstance(node, tvm.tir.BufferLoad) and loads.append(node))
    tvm.testing.assert_prim_expr_equal(loads[0].indices[0], loop.loop_var + 4 * loop.body.loop_var)


if __name__ == "__main__":
    tvm.testing.main()

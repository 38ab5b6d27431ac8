"""Schedules, reductions, scans, externs and a lowering pass, in the style of TVM 0.6's tutorials."""

import numpy as np
import topi
import tvm
from topi.util import get_const_int, get_const_tuple
from tvm.contrib import cc, util

ctx = tvm.context("llvm", 0)
assert tvm.module.enabled("llvm") and not tvm.module.enabled("cuda") and not tvm.gpu(0).exist

n = tvm.var("n")
A = tvm.placeholder((n, 16), name="A", dtype=tvm.float32)
k = tvm.reduce_axis((0, 16), "k")
B = tvm.compute((n,), lambda i: tvm.sum(A[i, k], axis=k), name="B")
s = tvm.create_schedule(B.op)
s.rfactor(B, s[B].split(k, factor=4)[1])
stmt = tvm.lower(s, [A, B], simple_mode=True)
assert isinstance(stmt, tvm.stmt.Stmt) and "B.rf" in str(stmt)
loops = []
tvm.ir_pass.PostOrderVisit(stmt, lambda op: isinstance(op, tvm.stmt.For) and loops.append(op))
assert loops and all(loop.for_type == tvm.stmt.For.Serial for loop in loops)

f = tvm.build(s, [A, B], "llvm", "llvm", "row_sums")
a = tvm.nd.array(np.random.uniform(size=(5, 16)).astype(A.dtype), ctx)
b = tvm.nd.empty((5,), B.dtype, ctx=ctx)
assert f.time_evaluator("row_sums", ctx=ctx, number=1)(a, b).mean > 0
tvm.testing.assert_allclose(b.asnumpy(), a.asnumpy().sum(1), rtol=1e-5)

temp = util.tempdir()
f.save(temp.relpath("sums.o"))
cc.create_shared(temp.relpath("sums.so"), [temp.relpath("sums.o")])
tvm.module.load(temp.relpath("sums.so"))(a, b)

state = tvm.placeholder((n, 16))
first = tvm.compute((1, 16), lambda _, i: A[0, i])
running = tvm.scan(first, tvm.compute((n, 16), lambda t, i: state[t - 1, i] + A[t, i]), state, inputs=[A])
c = tvm.nd.empty((5, 16))
tvm.build(tvm.create_schedule(running.op), [A, running])(a, c)
tvm.testing.assert_allclose(c.asnumpy(), a.asnumpy().cumsum(0), rtol=1e-5)


def exponentials(ins, outs):
    ib = tvm.ir_builder.create()
    source, target = ib.buffer_ptr(ins[0]), ib.buffer_ptr(outs[0])
    with ib.for_range(0, n * 16, for_type="parallel") as i:
        call = tvm.call_pure_intrin("float32", "exp", source[i])
        assert isinstance(call, tvm.expr.Call) and call.name == "exp"
        target[i] = call
    return ib.get()


E = tvm.extern(A.shape, [A], exponentials)
tvm.build(tvm.create_schedule(E.op), [A, E])(a, c)
tvm.testing.assert_allclose(c.asnumpy(), np.exp(a.asnumpy()), rtol=1e-5)


def vectorize_by_8(op):
    outer, inner = tvm.var("outer"), tvm.var("inner")
    body = tvm.ir_pass.Substitute(op.body, {op.loop_var: outer * 8 + inner})
    body = tvm.make.For(inner, 0, 8, tvm.stmt.For.Vectorized, 0, body)
    return tvm.make.For(outer, 0, op.extent.value // 8, tvm.stmt.For.Serial, 0, body)


X = tvm.placeholder((tvm.const(32, "int32"),), name="X")
Y = tvm.compute(X.shape, lambda i: X[i] + 1, tag=topi.tag.ELEMWISE)
with tvm.build_config(add_lower_pass=[(1, lambda body: tvm.ir_pass.IRTransform(body, None, vectorize_by_8, ["For"]))]):
    stmt = tvm.lower(tvm.create_schedule(Y.op), [X, Y], simple_mode=True)
assert isinstance(stmt, tvm.stmt.For) and isinstance(stmt.body, tvm.stmt.Store) and stmt.body.value.dtype == "float32x8"

assert tvm.ir_pass.Equal(tvm.ir_pass.Simplify((n * 4 + 2) // 4), n)
assert get_const_int(topi.util.simplify(n + 3 - n)) == 3 and get_const_tuple(X.shape) == (32,)
assert isinstance(tvm.make.Block(stmt.body, stmt.body), tvm.stmt.Block) and isinstance(n, tvm.expr.Expr)


def increment_intrinsic():
    x = tvm.placeholder((8,), name="x")
    y = tvm.compute((8,), lambda i: x[i] + 1)
    with tvm.build_config(offset_factor=1):
        return tvm.decl_tensor_intrin(y.op, lambda ins, outs: outs[0].vstore(0, ins[0].vload(0, "float32x8") + 1))


s = tvm.create_schedule(Y.op)
s[Y].tensorize(s[Y].split(Y.op.axis[0], 8)[1], increment_intrinsic())
y = tvm.nd.empty((32,))
tvm.build(s, [X, Y])(tvm.nd.array(np.arange(32, dtype="float32")), y)
tvm.testing.assert_allclose(y.asnumpy(), np.arange(1, 33))


@tvm.hybrid.script
def reverse(values):
    out = output_tensor(values.shape, values.dtype)  # noqa: F821
    for i in range(values.shape[0]):
        out[i] = values[values.shape[0] - 1 - i]
    return out


assert isinstance(reverse(X), tvm.tensor.Tensor) and reverse(np.arange(3)).tolist() == [2, 1, 0]

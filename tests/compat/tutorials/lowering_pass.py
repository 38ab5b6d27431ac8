"""A pass of one's own, which vectorizes the loops whose length is a multiple of four."""

import numpy as np
import tvm
from tvm import te, tir

chosen = []


def choose(node):
    if isinstance(node, tir.For) and isinstance(node.extent, tir.IntImm) and node.extent.value % 4 == 0:
        chosen.append(node)


def in_fours(loop):
    if loop not in chosen:
        return None
    outer, inner = te.var(loop.loop_var.name + ".four"), te.var(loop.loop_var.name + ".lane")
    body = tir.stmt_functor.substitute(loop.body, {loop.loop_var: outer * 4 + inner})
    body = tir.For(inner, 0, 4, tir.ForKind.VECTORIZED, body)
    return tir.For(outer, 0, loop.extent.value // 4, tir.ForKind.SERIAL, body)


@tir.transform.prim_func_pass(opt_level=0)
def vectorize(function, module, context):
    tir.stmt_functor.post_order_visit(function.body, choose)
    return function.with_body(tir.stmt_functor.ir_transform(function.body, None, in_fours, ["tir.For"]))


size = tir.const(24, "int32")
A = te.placeholder((size,), name="A")
B = te.compute((size,), lambda i: A[i] * A[i], name="B")
s, b = te.create_schedule(B.op), tvm.nd.empty((24,))
with tvm.transform.PassContext(config={"tir.add_lower_pass": [(1, vectorize)]}):
    assert "i.four" in str(tvm.lower(s, [A, B]))
    tvm.build(s, [A, B])(tvm.nd.array(np.arange(24, dtype="float32")), b)
assert b.numpy().tolist() == [i * i for i in range(24)]

import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tvmlite as tvm
from tvmlite import te, tir

x, y, z = te.var("x"), te.var("y"), te.var("z")
A = te.placeholder((8, 8), name="A")
positions = te.placeholder((8,), "int8", "positions")
k = te.reduce_axis((2, 8), "k")


@pytest.mark.parametrize(
    "expr, text",
    [
        (x + y * z, "x + y * z"),
        ((x + y) * z, "(x + y) * z"),
        (x - (y - z), "x - (y - z)"),
        (x - y - z, "x - y - z"),
        (tir.truncdiv(x, y), "truncdiv(x, y)"),
        (tir.Not(tir.any(x < y, tir.all(y < z, z < 3))), "not (x < y or y < z and z < 3)"),
        ((x < y).equal(y < z), "(x < y) == (y < z)"),
        (~(x << 2 | y) & z, "~(x << 2 | y) & z"),
        (A[x, y] / 0.1, "A[x, y] / 0.1"),
        (A[positions[x], 0].astype("float64") * 0.5, "float64(A[positions[x], 0]) * float64(0.5)"),
        (tir.const(3, "uint8"), "uint8(3)"),
        (tir.const(True), "True"),
        (te.sum(A[x, k], axis=k, where=k < y), "sum(A[x, k], axis=[k in range(2, 8)], where=k < y)"),
        (tir.Ramp(x, 1, 4) + y, "ramp(x, 1, 4) + broadcast(y, 4)"),
        (tir.call_extern("int32", 'a"b', x), 'call_extern("int32", "a\\"b", x)'),
        (x + te.var("x") + te.var("x_1") + x, "x + x_1 + x_1_1 + x"),
        (te.var("a\nb") + te.var(""), '"a\\nb" + ""'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_expressions(expr, text):
    assert str(expr) == text


OPERATORS = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, operator.and_, operator.xor]
trees = st.recursive(
    st.sampled_from([x, y, z]),
    lambda smaller: st.builds(lambda op, a, b: op(a, b), st.sampled_from(OPERATORS), smaller, smaller),
    max_leaves=8,
)


@given(trees)
def test_python_reads_the_text_back_as_the_same_expression(expr):
    assert eval(str(expr), {"x": x, "y": y, "z": z}).same_as(expr)


def test_a_function():
    source, target = tir.decl_buffer((x, 4), name="source"), tir.decl_buffer((x,), "int32", "target")
    ib = tir.ir_builder.create()
    read, write = ib.buffer_ptr(source), ib.buffer_ptr(target)
    with ib.for_range(1, x, "n", kind="parallel") as n:
        count = ib.allocate("int32", 1, "count", scope="local")
        limit = ib.let("limit", n + y)
        with ib.while_loop(count[0] < limit):
            count[0] += 1
        with ib.if_scope(read[n, 0] > 0):
            write[n] = count[0]
        with ib.else_scope(), ib.if_scope(n > 2):
            write[n] = 0
    with ib.for_range(0, 2, "n") as n:
        write[n] = n
    assert str(tvm.IRModule({"f": tir.PrimFunc([source, target, y], ib.get())})).splitlines() == [
        "def f(source: float32[x, 4], target: int32[x], y: int32):",
        "    for n in parallel(1, x):",
        '        count = allocate(int32[1], "local")',
        "        limit = n + y",
        "        while count[0] < limit:",
        "            count[0] = count[0] + 1",
        "        if source[n, 0] > 0.0:",
        "            target[n] = count[0]",
        "        elif n > 2:",
        "            target[n] = 0",
        "    for n in range(2):",
        "        target[n] = n",
    ]


def test_shared_nodes_are_named_so_the_text_stays_short():
    expr = x
    for _ in range(200):
        expr = expr * expr + y
    text = str(expr)
    assert len(text) < 20_000
    *definitions, last = text.replace("$", "t").splitlines()
    names = {"x": x, "y": y}
    exec("\n".join(definitions), names)
    assert eval(last, names).same_as(expr)


def test_a_deep_nest_prints_in_linear_space():
    body = tir.Evaluate(0)
    for _ in range(20_000):
        body = tir.For(te.var("i"), 0, 2, tir.ForKind.SERIAL, body)
    lines = str(body).splitlines()
    assert len(set(lines)) == 20_001
    assert max(map(len, lines)) < 300

import pytest

import tvmlite as tvm
from tvmlite import te, tir
from tvmlite.tir.stmt_functor import ir_transform, post_order_visit, substitute

i, n = te.var("i"), te.var("n")
buffer = tir.decl_buffer((n,), "int32", "B")


def loop(body, variable=i):
    return tir.For(variable, 0, 4, tir.ForKind.SERIAL, body)


def test_a_visit_sees_each_use_once_and_no_declaration():
    seen = []
    post_order_visit(loop(buffer.vstore(1, buffer[2] * buffer[2])), seen.append)
    assert [str(node) for node in seen[:-1]] == ["0", "4", "2", "B[2]", "B[2] * B[2]", "1", "B[1] = B[2] * B[2]"]


def test_substitution_is_simultaneous_and_takes_numbers():
    v = te.var("v", "float64")
    assert substitute(i - n, {i: n, n: i}).same_as(n - i)
    assert str(substitute(v * i, {v: 0.1, i: 2})) == "float64(0.1) * float64(2)"
    with pytest.raises(tvm.TVMError, match="variables"):
        substitute(i, {i + 1: 2})


def test_a_result_from_preorder_stops_the_descent():
    def calls(*names):
        return tir.SeqStmt([tir.call_extern("int32", name, tir.call_extern("int32", "inner")) for name in names])

    def before(call):
        return call if call.args[0].value == "kept" else None

    def after(call):
        return 7 if call.args[0].value == "inner" else None

    result = ir_transform(calls("kept", "changed"), before, after, ["tir.Call"])
    assert [str(stmt.value.args[1]) for stmt in result] == ['call_extern("int32", "inner")', "7"]


def test_a_replacement_must_keep_the_dtype():
    with pytest.raises(tvm.TVMError, match="int32.*float32"):
        ir_transform(buffer.vstore(0, buffer[1]), None, lambda load: load.astype("float32"), ["tir.BufferLoad"])
    with pytest.raises(tvm.TVMError, match="tir.Loop"):
        ir_transform(loop(0), None, None, ["tir.Loop"])


def test_a_deep_nest():
    body = tir.Evaluate(0)
    for _ in range(5000):
        body = loop(body, te.var("i"))
    seen = []
    post_order_visit(body, seen.append)
    assert len(seen) > 5000
    assert isinstance(ir_transform(body, None, lambda stmt: stmt.body, ["tir.For"]), tir.Evaluate)


def test_sequences_flatten():
    a, b = buffer.vstore(0, 1), buffer.vstore(1, 1)
    assert tir.stmt_list(tir.SeqStmt([a, tir.SeqStmt([b, a])])) == [a, b, a] == tir.stmt_seq(a, b, a).seq

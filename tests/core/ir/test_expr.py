"""The constructors and fields of expressions and statements."""

import pytest

import tvmlite as tvm
from tvmlite import te, tir

x, y, v = te.var("x"), te.var("y"), te.var("v", "float32")
pointer, buffer, body = te.var("p", "handle"), tir.decl_buffer((8,)), tir.Evaluate(x)
test = x < y

BINARY = ["Add", "Sub", "Mul", "Div", "Mod", "FloorDiv", "FloorMod", "Min", "Max", "EQ", "LT"]
FIELDS = [
    *((getattr(tir, name), {"a": x, "b": y}) for name in BINARY),
    (tir.And, {"a": test, "b": test}),
    (tir.Not, {"a": test}),
    (tir.SizeVar, {"name": "n", "dtype": "int64"}),
    (tir.IntImm, {"dtype": "int8", "value": -3}),
    (tir.FloatImm, {"dtype": "float16", "value": 0.5}),
    (tir.StringImm, {"value": "text"}),
    (tir.Cast, {"dtype": "int8", "value": v}),
    (tir.Select, {"condition": test, "true_value": x, "false_value": y}),
    (tir.Let, {"var": x, "value": y, "body": v}),
    (tir.Ramp, {"base": x, "stride": y, "lanes": 4}),
    (tir.Broadcast, {"value": v, "lanes": 4}),
    (tir.Shuffle, {"vectors": [tir.Broadcast(v, 4)], "indices": [3, 0]}),
    (tir.BufferLoad, {"buffer": buffer, "indices": [x]}),
    (tir.ProducerLoad, {"producer": te.placeholder((8,)), "indices": [x]}),
    (tir.BufferStore, {"buffer": buffer, "value": v, "indices": [x]}),
    (tir.LetStmt, {"var": x, "value": y, "body": body}),
    (tir.While, {"condition": test, "body": body}),
    (tir.IfThenElse, {"condition": test, "then_case": body, "else_case": None}),
    (tir.SeqStmt, {"seq": [body, body]}),
    (tir.AssertStmt, {"condition": test, "message": "text", "body": body}),
    (tir.AttrStmt, {"node": x, "attr_key": "key", "value": y, "body": body}),
    (tir.Allocate, {"buffer_var": pointer, "dtype": "int8", "extents": [x, 2], "condition": test, "body": body}),
]


@pytest.mark.parametrize("cls, fields", FIELDS, ids=[cls.__name__ for cls, _ in FIELDS])
def test_arguments_become_fields(cls, fields):
    for node in cls(**fields), cls(*fields.values()), cls(**fields, span=None):
        assert type(node) is cls
        assert {name: getattr(node, name) for name in fields} == fields


def test_a_loop_and_a_call():
    loop, call = tir.For(x, 1, y, tir.ForKind.UNROLLED, body), tir.Call("float32", "tir.exp", [v])
    assert (loop.loop_var, loop.min, loop.extent, loop.kind, loop.body) == (x, 1, y, 3, body)
    assert (call.op.name, call.args) == ("tir.exp", [v])


def test_constructors_do_not_fold():
    assert isinstance(tir.Add(1, 2), tir.Add) and isinstance(tir.Cast("int8", 1), tir.Cast)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: tir.Add(x, v),
        lambda: tir.And(x, y),
        lambda: tir.Select(test, x, v),
        lambda: tir.IntImm("float32", 1),
        lambda: tir.Ramp(v, 1, 4),
        lambda: tir.Shuffle([tir.Broadcast(v, 4)], [4]),
        lambda: tir.Call("float32", "tir.exp", [v, v]),
        lambda: tir.Call("float32", "tir.unknown", [v]),
        lambda: tir.BufferLoad(buffer, [x, y]),
        lambda: tir.BufferLoad(buffer, [v]),
        lambda: tir.BufferLoad(None, [x]),
        lambda: tir.BufferStore(buffer, x, [x]),
        lambda: tir.ProducerLoad(buffer, [x]),
        lambda: tir.LetStmt(x, v, body),
        lambda: tir.Let(1, 1, x),
        lambda: tir.For(v, 0, 1, 0, body),
        lambda: tir.For(x, 0, 1, 4, body),
        lambda: tir.While(x, body),
        lambda: tir.SeqStmt([None]),
        lambda: tir.Allocate(x, "int8", [1], True, body),
        lambda: tir.Reduce(None, [v], [], True, 0),
        lambda: tir.PrimExpr(),
        lambda: tir.Stmt(),
        lambda: tir.Buffer(),
    ],
)
def test_a_malformed_node_is_refused(mistake):
    with pytest.raises(tvm.TVMError):
        mistake()


def test_a_shuffle_has_its_indices_as_integers_too():
    assert tir.Shuffle([tir.Ramp(x, 1, 4)], [3, 0]).positions == (3, 0)

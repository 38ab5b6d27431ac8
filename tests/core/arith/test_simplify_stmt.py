"""Statements simplify under their loops and conditions, and keep whatever has an effect."""

import pytest
from support.arithmetic import buffer_of, i, j, load, n, x, y

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.arith.simplify_stmt import simplify_stmt
from tvmlite._core.ir.buffer import decl_buffer
from tvmlite._core.ir.dtype import BOOL, INT32
from tvmlite._core.ir.expr import Broadcast, Call, Ramp, Var
from tvmlite._core.ir.intrinsics import call_extern, checked, likely, message
from tvmlite._core.ir.operators import const
from tvmlite._core.ir.stmt import (
    AssertStmt,
    BufferStore,
    Evaluate,
    For,
    ForKind,
    IfThenElse,
    LetStmt,
    SeqStmt,
    While,
    is_nothing,
)
from tvmlite._core.ir.structural import assert_structural_equal

A = buffer_of("int32")
t = Var("t", INT32)
EFFECT = call_extern("int32", "tick")


def store(index, value=1):
    return BufferStore(A, const(value) if isinstance(value, int) else value, [index])


def loop(var, extent, body, first=0):
    return For(var, first, extent, ForKind.SERIAL, body)


def guard(condition):
    return Call(BOOL, "tir.padding_guard", [condition])


def simplify(stmt):
    return simplify_stmt(stmt, Analyzer())


CHANGES = {
    "ranges": (loop(i, 4, loop(j, 8, store((i * 8 + j) // 8))), loop(i, 4, loop(j, 8, store(i)))),
    "exact split": (
        loop(i, n // 4, loop(j, 4, IfThenElse(likely(i * 4 + j < n), store(j)))),
        loop(i, n // 4, loop(j, 4, store(j))),
    ),
    "unit loop": (loop(i, 1, store(i + 1), first=x), store(x + 1)),
    "unit loop from a load": (loop(i, 1, store(i), first=load("int32")), LetStmt(i, load("int32"), store(i))),
    "pure let": (LetStmt(i, x * 2, store(i // 2)), store(x)),
    "dead branch": (loop(i, 4, IfThenElse(i > 7, store(0), store(i))), loop(i, 4, store(i))),
    "else": (
        loop(i, 8, IfThenElse(i < 4, store(i // 4), store(i // 4))),
        loop(i, 8, IfThenElse(i < 4, store(0), store(1))),
    ),
    "true assert": (AssertStmt(n >= 0, "size", store(0)), store(0)),
    "assumed assert": (
        AssertStmt(x > 0, "x", IfThenElse(x >= 0, store(0))),
        AssertStmt(x * 0 < x, "x", store(0)),
    ),
    "true predicate": (
        BufferStore(A, Broadcast(const(1), 4), [Ramp(x, 1, 4)], Ramp(n, 1, 4) >= 0),
        BufferStore(A, Broadcast(const(1), 4), [Ramp(x, 1, 4)]),
    ),
    "proved guard": (loop(i, 4, IfThenElse(guard(i < 4), store(i))), loop(i, 4, store(i))),
    "nested sequences": (SeqStmt([SeqStmt([store(0), Evaluate(x)]), store(1)]), SeqStmt([store(0), store(1)])),
    "hidden variable": (
        loop(i, 4, LetStmt(x, i + 1, loop(i, 8, store(x - i)))),
        loop(i, 4, loop(j, 8, store(i - j + 1))),
    ),
}
UNCHANGED = {
    "a load may change": IfThenElse(load("int32") < 4, SeqStmt([store(0, 9), IfThenElse(load("int32") < 4, store(1))])),
    "an extent may change": loop(i, load("int32"), IfThenElse(i < load("int32"), store(0, 0))),
    "a loaded let": LetStmt(t, load("int32"), SeqStmt([store(0), store(1, t)])),
    "padding guard": IfThenElse(guard(x < y), IfThenElse(guard(x < y), IfThenElse(x < y, store(0)))),
    "likely": IfThenElse(likely(x < y), store(0)),
    "effect": Evaluate(EFFECT),
    "effect in an extent": loop(i, EFFECT, Evaluate(0)),
    "check in a let": LetStmt(i, checked(x < y, message("x"), x), Evaluate(0)),
    "endless loop": While(x < y, Evaluate(0)),
}


@pytest.mark.parametrize("before, after", CHANGES.values(), ids=CHANGES)
def test_a_statement_is_simplified(before, after):
    assert_structural_equal(simplify(before), after)


@pytest.mark.parametrize("stmt", UNCHANGED.values(), ids=UNCHANGED)
def test_a_statement_stays(stmt):
    assert_structural_equal(simplify(stmt), stmt)


@pytest.mark.parametrize("stmt", [loop(i, 0, store(i)), loop(i, 0 - n, store(i)), loop(i, n, Evaluate(i))])
def test_an_idle_loop_is_dropped(stmt):
    assert is_nothing(simplify(stmt))


def test_an_inlined_variable_leaves_a_buffer_as_one_object():
    view = decl_buffer((4,), "int32", elem_offset=i + 0)
    result = simplify(LetStmt(i, x + 1, loop(j, 4, IfThenElse(j < n, BufferStore(view, view[0], [j])))))
    write = result.body.then_case
    assert write.buffer is write.value.buffer
    assert write.buffer.elem_offset is x + 1


def test_deep_nests_take_linear_time():
    names = [Var(f"v{depth}", "int32") for depth in range(20_000)]
    stmt = store(names[-1])
    for outer, inner in reversed(list(zip([x, *names], names))):
        stmt = LetStmt(inner, outer + 1, SeqStmt([store(inner), stmt]))
    result = simplify(stmt)
    assert len(result) == len(names) + 1
    assert result[-1].indices[0] is x + len(names)

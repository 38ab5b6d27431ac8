import gc
import sys
import tracemalloc

import pytest

from tvmlite import te, tir
from tvmlite._core.ir.node import NodeMap, has_effects, head_of, is_pure, reads_memory

x = te.var("x")


def test_equal_expressions_are_one_object_unless_they_have_effects():
    assert (x * 2 + 1) is (x * 2 + 1)
    assert te.var("x") is not x
    assert tir.call_pure_extern("int32", "f") is tir.call_pure_extern("int32", "f")
    assert tir.call_extern("int32", "f") is not tir.call_extern("int32", "f")


def test_a_head_tells_nodes_apart_by_all_but_their_children():
    assert head_of(x + 1) == head_of(x * 2 + x)
    real = x.astype("float32")
    different = [x + 1, x - 1, tir.const(1), tir.const(2), tir.exp(real), tir.log(real)]
    assert len(set(map(head_of, different))) == len(different)


@pytest.mark.parametrize("node, field", [(x + 1, "a"), (x, "name"), (tir.decl_buffer([1]), "dtype")])
def test_a_field_cannot_be_assigned_or_deleted(node, field):
    with pytest.raises(AttributeError):
        setattr(node, field, x)
    with pytest.raises(AttributeError):
        delattr(node, field)


def test_flags_cover_the_subtree():
    load, call = te.placeholder((4,), "int32")[x] + 1, tir.call_extern("int32", "f") + 1
    assert is_pure(x + 1) and not is_pure(load)
    assert reads_memory(load) and has_effects(call) and not has_effects(load)


@pytest.mark.parametrize(
    "start, wrap",
    [
        (x, lambda value: value + x),
        (x, lambda value: tir.Select(x > 0, x, value)),
        (tir.Evaluate(x), lambda body: tir.For(x, 0, 1, 0, body)),
        (x, lambda value: tir.decl_buffer((value,), "int32")[0]),
    ],
)
def test_a_deep_chain_is_freed_at_once(start, wrap):
    gc.collect()
    references, chain = sys.getrefcount(x), start
    for _ in range(30_000):
        chain = wrap(chain)
    chain = start
    assert sys.getrefcount(x) <= references + 1


def test_the_table_of_nodes_holds_none_alive():
    def churn():
        for n in range(5000):
            te.var("y") * n + x

    churn()
    tracemalloc.start()
    churn()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 10_000


def test_a_node_map_tells_equal_constants_apart():
    constants = [tir.const(n, dtype) for n in range(100) for dtype in ("int8", "int64")]
    positions = NodeMap()
    for position, constant in enumerate(constants):
        positions[constant] = position
    assert [positions[constant] for constant in constants] == list(range(200))
    assert x not in positions and positions.get(x, "absent") == "absent"

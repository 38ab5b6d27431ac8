"""A chain of stages that move elements becomes code that grows with its length, whoever inlines it."""

from functools import reduce
from itertools import pairwise

import numpy as np
import pytest
from support.kernels import integers, nodes, run

from tvmlite import te, tir, topi
from tvmlite._ops.tensor.padding import pad

END = 2**62


def rows(a, begin, end):
    return topi.strided_slice(a, [begin], [end], axes=[0])


def padding(mode):
    return lambda a: pad(a, [(1, 1), (0, 0)], 0, mode), lambda a: np.pad(a, [(1, 1), (0, 0)], mode)


def smoothed(a):
    wide = pad(a, [(1, 1), (0, 0)], 0, "reflect")
    return rows(wide, 0, -2) - rows(wide, 2, END)


LINKS = {
    **{mode: padding(mode) for mode in ("reflect", "symmetric", "edge", "wrap")},
    "roll": (
        lambda a: topi.transpose(topi.concatenate([topi.flip(rows(a, 2, END)), rows(a, 0, 2)])),
        lambda a: np.concatenate([a[2:][::-1], a[:2]]).T,
    ),
    "shuffle": (lambda a: topi.reshape(topi.transpose(a), (-1, 6)), lambda a: a.T.reshape(-1, 6)),
    "gather": (lambda a: topi.take(a, a, mode="wrap"), lambda a: a.take(a, mode="wrap")),
    "stencil": (smoothed, lambda a: (wide := np.pad(a, [(1, 1), (0, 0)], "reflect"))[:-2] - wide[2:]),
}


def by_hand(result):
    schedule = te.create_schedule(result.op)
    te.schedule.AutoInlineInjective(schedule)
    return schedule


def chained(link, length, height):
    tensors = [te.placeholder((height, 6), "int32")]
    for _ in range(length):
        tensors.append(link(tensors[-1]))
    return tensors


@pytest.mark.parametrize("height", [5, te.size_var("n")], ids=["constant", "symbolic"])
@pytest.mark.parametrize("schedule_of", [by_hand, te.auto_schedule])
@pytest.mark.parametrize("name", LINKS)
def test_a_long_chain_stays_small(name, schedule_of, height):
    (link, oracle), length = LINKS[name], 16
    A, *_, B = chained(link, length, height)
    expected = a = integers(5, 6)
    for _ in range(length):
        expected = oracle(expected)
    run(schedule_of(B), [A, B], [a], expected)
    assert len(nodes(schedule_of(B), [A, B], tir.PrimExpr)) < 600 * length


def test_a_short_chain_is_inlined_whole():
    A, *_, B = chained(LINKS["reflect"][0], 2, 5)
    assert not nodes(te.auto_schedule(B), [A, B], tir.Allocate) and not nodes(by_hand(B), [A, B], tir.Allocate)


def test_a_stage_leaves_its_loop_to_feed_a_link_that_is_stored():
    A = te.placeholder((5, 6), "int32")
    B = C = A + 1
    for _ in range(12):
        C = LINKS["reflect"][0](C)
    schedule = by_hand(C)
    schedule[B].compute_at(schedule[C], C.op.axis[1])
    a = integers(5, 6)
    expected = a + 1
    for _ in range(12):
        expected = LINKS["reflect"][1](expected)
    run(schedule, [A, C], [a], expected)


@pytest.mark.parametrize("height", [5, te.size_var("n")], ids=["constant", "symbolic"])
def test_a_long_chain_of_attached_stages_stays_small(height):
    (link, oracle), length = LINKS["reflect"], 24
    A, *stages = chained(link, length, height)
    schedule, a = te.create_schedule(stages[-1].op), integers(5, 6)
    for producer, reader in pairwise(stages):
        schedule[producer].compute_at(schedule[reader], reader.op.axis[0])
    run(schedule, [A, stages[-1]], [a], reduce(lambda x, _: oracle(x), stages, a))
    assert len(nodes(schedule, [A, stages[-1]], tir.PrimExpr)) < 600 * length

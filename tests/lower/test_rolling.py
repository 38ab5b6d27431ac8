"""The pragma "rolling" keeps the rows that the next iteration needs again."""

import numpy as np
import pytest
from support.kernels import integers, nodes, run

import tvmlite
from tvmlite import te, tir

COLUMNS = 12


def two_stages(rows, row_of, strip=None):
    """`C[y]` sums three rows of `B` from `row_of(y)` on."""
    A = te.placeholder((rows, COLUMNS), "int32", "A")
    B = te.compute(A.shape, lambda y, x: A[y, x] * A[y, x], name="B")
    C = te.compute((9, COLUMNS), lambda y, x: sum(B[row_of(y) + d, x] * (d + 1) for d in range(3)), name="C")
    s = te.create_schedule(C.op)
    row = s[C].split(C.op.axis[0], strip)[1] if strip else C.op.axis[0]
    s[B].compute_at(s[C], row)
    s[C].pragma(row, "rolling")
    return s, [A, C]


@pytest.mark.parametrize("strip", [None, 4])
@pytest.mark.parametrize(
    "row_of", [lambda y: y, lambda y: 2 * y, lambda y: 20 - y, lambda y: y // 2, lambda y: y * 5 % 7]
)
def test_the_ring_is_right_however_its_region_moves(row_of, strip):
    a = integers(23, COLUMNS)
    expected = [sum((a * a)[row_of(y) + d] * (d + 1) for d in range(3)) for y in range(9)]
    run(*two_stages(23, row_of, strip), [a], [np.array(expected)])


def test_the_ring_lies_outside_the_loop_and_has_the_rows_of_one_iteration():
    (ring,) = nodes(*two_stages(11, lambda y: y), tir.Allocate)
    assert int(ring.extents[0]) == 3 * COLUMNS and "for y" in str(ring.body)


def test_each_row_is_computed_once():
    calls = []
    tvmlite.register_func("test_rolling.note", lambda row: calls.append(row) or row, override=True)
    B = te.compute((11,), lambda y: tir.call_packed("test_rolling.note", y), name="B")
    C = te.compute((9,), lambda y: B[y] + B[y + 2], name="C")
    s = te.create_schedule(C.op)
    s[B].compute_at(s[C], C.op.axis[0])
    s[C].pragma(C.op.axis[0], "rolling")
    run(s, [C], [], np.arange(9) * 2 + 2)
    assert calls == list(range(11))

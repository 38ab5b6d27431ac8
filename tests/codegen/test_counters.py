"""The counters that the emitter gives a loop, for each stride of its addresses."""

import numpy as np
import pytest
from support.back_ends import as_written, before_a_guard_page

import tvmlite
from tvmlite import TVMError, tir
from tvmlite._core.ir.intrinsics import checked, message

i, first, count, step = (tir.Var(name, "int64") for name in ("i", "first", "count", "step"))
A, B = tir.decl_buffer((4096,), "int32", "A"), tir.decl_buffer((1,), "int32", "B")
DATA = np.random.default_rng(0).integers(-1000, 1000, 4096).astype("int32")


def summing(indices):
    """Return a function that adds up A at `indices`, for `count` values of i. The optimiser stays out of it."""
    total = sum((tir.BufferLoad(A, [index]) for index in indices), B[0])
    body = tir.For(i, first, count, tir.ForKind.SERIAL, B.vstore(0, total))
    kernel = tvmlite.build(as_written([first, count, step, A, B], body), target="llvm -opt-level=1")

    def run(*scalars):
        out = np.zeros(1, "int32")
        kernel(*scalars, before_a_guard_page(DATA), out)
        return out[0]

    return run


@pytest.mark.parametrize(
    "indices",
    [
        lambda i, step: [2000 + i * 8],
        lambda i, step: [2000 + i * 3, 2000 + i * 6, 2001 + i * 24, 2000 + i],
        lambda i, step: [2000 - i * 5, 2000 - i],
        lambda i, step: [2000 + i * step, 2000 + step * i * 3, 2000 + i * step * step + i * 7],
        lambda i, step: [2000 + i * i, 2000 + i // 2 * 9],
        lambda i, step: [2000 + i * stride for stride in range(3, 30, 2)],
    ],
    ids=["one", "multiples", "backwards", "symbolic", "not linear", "more than registers"],
)
def test_a_loop_reads_the_elements_that_its_indices_name(indices):
    run = summing(indices(i, step))
    for start, length, stride in (0, 1, 2), (0, 0, 2), (-7, 20, 3), (5, 9, -4), (3, 4, 0):
        expected = sum(DATA[indices(position, stride)].sum() for position in range(start, start + length))
        assert run(start, length, stride) == expected


def test_a_loop_of_absurd_length_gets_as_far_as_its_check():
    run = summing([i * 8 + checked(i < 100, message("too far"), i % 2)])
    with pytest.raises(TVMError, match="too far"):
        run(0, 2**59 + 1, 0)

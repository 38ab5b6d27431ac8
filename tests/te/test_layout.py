import numpy as np
import pytest
from support.kernels import chain, integers, run

from tvmlite import te

MAPS = {
    "transposed": (lambda i, j: [j, i], [12, 10]),
    "panels": (lambda i, j: [j // 5, i, j % 5], [3, 10, 5]),
    "tiles": (lambda i, j: [i // 4, j // 4, i % 4, j % 4], [3, 3, 4, 4]),
    "three digits": (lambda i, j: [j // 8, i, j // 2 % 4, j % 2], [2, 10, 4, 2]),
    "flat": (lambda i, j: [i * 12 + j], [120]),
    "flat with gaps": (lambda i, j: [j * 16 + i + 3], [189]),
    "flat, then cut": (lambda i, j: [(i * 12 + j) // 7, (i * 12 + j) % 7], [18, 7]),
    "reversed": (lambda i, j: [9 - i, te.AXIS_SEPARATOR, j], [10, 12]),
}


@pytest.mark.parametrize("name", MAPS)
@pytest.mark.parametrize("is_attached", [False, True])
def test_a_layout_keeps_the_result(name, is_attached):
    A, B, C = chain((10, 12), 2, lambda T, i, j: T[i, j] * 2 + j)
    s = te.create_schedule(C.op)
    loops = s[B].transform_layout(MAPS[name][0])
    assert [loop.dom.extent for loop in loops] == MAPS[name][1]
    s[B].vectorize(loops[-1])
    if is_attached:
        s[B].compute_at(s[C], s[C].split(C.op.axis[0], 3)[0])
    a = integers(10, 12)
    run(s, [A, C], [a], a * 4 + np.arange(12) * 3)


def test_arguments_are_passed_in_their_new_layouts():
    A, B = chain((2, 8), 1, lambda T, i, j: T[i, j] + j)
    s = te.create_schedule(B.op)
    s[A].transform_layout(lambda i, j: [j, i])
    s[B].transform_layout(lambda i, j: [j // 4, i, j % 4])
    a = integers(2, 8)
    run(s, [A, B], [a.T.copy()], (a + np.arange(8)).reshape(2, 2, 4).swapaxes(0, 1))

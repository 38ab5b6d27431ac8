import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.operators import Kernel, assert_same, axis_of, check, few, refused, refused_when_called, sample, shapes

from tvmlite import te, topi

AWKWARD = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, -1e-45, 1, -1, 2.5]


def descending_order(x, axis):
    """Return the stable order from the greatest value down, which is not the ascending one reversed."""
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


@few
@given(st.data(), shapes(1, max_size=12), st.booleans(), st.booleans())
def test_sort_and_argsort_on_any_axis(data, shape, ascend, symbolic):
    axis, x = data.draw(axis_of(len(shape))), sample(shape, "int32")
    order = np.argsort(x, axis, kind="stable") if ascend else descending_order(x, axis)
    expected = [np.take_along_axis(x, order, axis), order.astype("float32")]
    check(lambda a: [topi.sort(a, axis, ascend), topi.argsort(a, None, axis, ascend)], expected, x, symbolic=symbolic)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "bool", "int8", "uint32", "int64", "uint64"])
def test_every_dtype_sorts_as_in_numpy(dtype):
    rng, kind = np.random.default_rng(0), np.dtype(dtype).kind
    limits = [np.iinfo(dtype).min, np.iinfo(dtype).max] if kind in "iu" else []
    x = rng.choice(np.array(AWKWARD if kind == "f" else [0, 1, 2, *limits], dtype), (3, 70))
    check(lambda a: topi.argsort(a, dtype="int64"), np.argsort(x, kind="stable"), x)


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_one_kernel_sorts_every_length_and_keeps_the_bits(target):
    kernel = Kernel(topi.sort, [sample((1, 1))], symbolic=True, target=target)
    for length in (*range(70), 1000, 4097):
        x = np.random.default_rng(length).choice(np.float32([*AWKWARD, *sample((length,))]), (5, length))
        assert_same(kernel(x).view("uint32"), np.sort(x, kind="stable").view("uint32"))


def test_argsort_leaves_the_elements_past_valid_count_in_place():
    x, expected = np.float32([[1, np.nan, 5, 9], [3, 4, 9, 0]]), np.int32([[1, 2, 0, 3], [0, 1, 2, 3]])
    check(lambda a, n: topi.argsort(a, n, is_ascend=0, dtype="int32"), expected, x, np.int32([3, 0]))


def test_sort_by_several_keys_of_several_dtypes():
    major, minor, payload = (
        sample((50, 3), "int8", spread=2),
        sample((50, 3), "int64", spread=2),
        sample((50, 3), "bool"),
    )
    order = np.lexsort((-minor, major), 0)

    def before(a, b):
        return te.any(a[0] < b[0], te.all(a[0] == b[0], a[2] > b[2]))

    expected = [np.take_along_axis(x, order, 0) for x in (major, payload, minor)]
    check(lambda *xs: topi.sort_by(xs, before, 0), expected, major, payload, minor, symbolic=True)


def test_a_comparator_may_read_a_table_and_is_checked_there():
    def op(keys, table):
        return topi.sort_by([keys], lambda a, b: table[a[0]] < table[b[0]], 0)

    keys, table = sample((30,), "uint8"), sample((10,))
    check(op, keys[np.argsort(table[keys], kind="stable")], keys, table)
    refused_when_called("placeholder", op, keys, table[:5])


@pytest.mark.parametrize(
    "before",
    [
        lambda a, b: True,
        lambda a, b: False,
        lambda a, b: a[0] <= b[0],
        lambda a, b: a[0] != b[0],
        lambda a, b: (a[0] * 7 + b[0] * 13 + a[1]) % 3 == 0,
    ],
)
def test_a_comparator_that_is_no_order_gives_a_permutation(before):
    kernel = Kernel(lambda *xs: topi.sort_by(xs, before, 0), [sample((1,), "int32")] * 2, symbolic=True)
    for length in (*range(40), 777):
        keys = sample((length,), "int32")
        moved, places = kernel(keys, np.arange(length, dtype="int32"))
        assert sorted(places) == list(range(length)) and np.array_equal(moved, keys[places])


def test_bad_input():
    refused("sort: axis 2 is out of range", lambda a: topi.sort(a, 2), (2, 3))
    refused("argsort: float32 cannot hold the position 19999999", topi.argsort, (20_000_000,))
    refused("sort: axis -1 is out of range", topi.sort, ())
    refused("sort_by: every operand must have shape", lambda *xs: topi.sort_by(xs, lambda a, b: True, 0), (2,), (3,))
    refused("sort_by: a condition must be bool", lambda x: topi.sort_by([x], lambda a, b: a[0] - b[0], 0), (2,))
    refused("sort_by: the comparator must be a function", lambda x: topi.sort_by([x], 0, 0), (2,))


def test_argsort_takes_a_scalar_for_a_vector_as_numpy_does():
    check(lambda a: topi.argsort(a, dtype="int64"), np.argsort(sample(())), sample(()))

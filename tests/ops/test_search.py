import numpy as np
import pytest
from support.operators import Kernel, assert_same, check, refused, sample

from tvmlite import topi

POOL = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1, 2, 3, -1.5])


def drawn(length, seed=0):
    return np.random.default_rng([seed, length]).choice(POOL, length)


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted_at_every_length(side):
    kernel = Kernel(lambda a, v: topi.searchsorted(a, v, side == "right"), [POOL, POOL], symbolic=True)
    for length in range(35):
        sequence, values = np.sort(drawn(length)), drawn(2000, seed=1)
        assert_same(kernel(sequence, values), np.searchsorted(sequence, values, side))


def test_searchsorted_row_by_row_and_for_a_scalar():
    rows, values = np.sort(sample((2, 3, 9), "int32")), sample((2, 3, 4)) * 5
    expected = np.int32([[np.searchsorted(*pair) for pair in zip(*planes)] for planes in zip(rows, values)])
    check(lambda a, v: topi.searchsorted(a, v, out_dtype="int32"), expected, rows, values)
    check(topi.searchsorted, np.int64(2), np.int8([1, 2, 3]), np.array(3, "int8"))


@pytest.mark.parametrize("is_sorted", [True, False])
def test_unique(is_sorted):
    kernel = Kernel(lambda a: topi.unique(a, is_sorted, return_counts=True), [POOL], symbolic=True)
    for x in (*map(drawn, (0, 1, 2, 7, 100)), np.round(sample((5000,)) * 300)):
        values, firsts, inverse, counts = np.unique(x, True, True, True)
        order = np.arange(len(values)) if is_sorted else np.argsort(firsts)
        padded = [np.pad(a[order], (0, len(x) - len(values))) for a in (values, np.int32(firsts), np.int32(counts))]
        assert_same(kernel(x), [*padded[:2], np.int32(np.argsort(order)[inverse]), np.int32([len(values)]), padded[2]])


@pytest.mark.parametrize("is_sorted", [True, False])
def test_unique_values_alone_are_the_first_of_their_equals(is_sorted):
    x = np.float32([-0.0, 0, 2, -np.nan, np.nan] * 100)
    values, number = Kernel(lambda a: topi.unique(a, is_sorted)[::3], [x])(x)
    assert number == 3 and values.tobytes() == np.pad(x[[0, 2, 3]], (0, 497)).tobytes()


def test_unique_without_counts():
    expected = [np.int64([1, 4, 0]), np.int32([1, 0, 0]), np.int32([1, 0, 1]), np.int32([2])]
    check(topi.unique, expected, np.int64([4, 1, 4]))


def test_bad_input():
    refused("unique: data must have rank 1", topi.unique, (2, 3))
    refused("searchsorted: values must have shape", topi.searchsorted, (2, 3), (3, 3))
    refused("searchsorted: sorted_sequence needs at least one axis", topi.searchsorted, (), (3,))

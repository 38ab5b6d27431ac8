import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.exported import run_self_test
from support.operators import Kernel, assert_same, axis_of, check, few, refused, refused_when_called, sample, shapes

from tvmlite import IRModule, aot, relay, te, topi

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


def awkward(shape, dtype):
    """Return random bits, and among them many of the values at which keys could go wrong."""
    rng, dtype = np.random.default_rng(shape), np.dtype(dtype)
    if dtype.kind == "b":
        return sample(shape, "bool")
    noise = rng.integers(0, 256, (*shape, dtype.itemsize), "uint8").view(dtype)[..., 0]
    special = AWKWARD if dtype.kind == "f" else [0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max]
    return np.where(rng.random(shape) < 0.3, rng.choice(np.array(special, dtype), shape), noise)


def assert_sorted(result, x, axis=-1, ascend=True):
    order = np.argsort(x, axis, kind="stable") if ascend else descending_order(x, axis)
    assert result.tobytes() == np.take_along_axis(x, order, axis).tobytes()


# Rows that share a tile or are cut into runs, on both sides of each limit, and a row that threads share.
SHAPES = [(0, 9), (9, 0), (1, 1), (300, 3), (37, 8), (9, 65), (3, 129), (1, 1000), (5, 1024), (4, 1025), (1, 40_001)]


@pytest.mark.parametrize("ascend", [True, False])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "bool", "int8", "uint16", "uint32", "uint64"])
def test_sorted_values_keep_every_bit_and_the_order_of_equals(dtype, ascend):
    kernel = Kernel(lambda a: topi.sort(a, -1, ascend), [sample((1, 1), dtype)], symbolic=True)
    for shape in SHAPES:
        x = awkward(shape, dtype)
        assert_sorted(kernel(x), x, ascend=ascend)


@pytest.mark.parametrize(("dtype", "ascend"), [("float32", False), ("uint32", True), ("int16", False)])
def test_positions_of_equal_values_stay_in_order(dtype, ascend):
    kernel = Kernel(lambda a: topi.argsort(a, None, -1, ascend, "int64"), [sample((1, 1), dtype)], symbolic=True)
    for shape in SHAPES:
        x = awkward(shape, dtype)
        assert_same(kernel(x), np.argsort(x, kind="stable") if ascend else descending_order(x, -1))


@pytest.mark.parametrize(
    ("shape", "axis", "dtype", "symbolic", "target"),
    [
        ((20_000,), 0, "float64", False, "llvm"),
        ((41, 13), 1, "float32", False, "llvm"),
        ((3, 70, 11), 1, "int64", False, "llvm"),
        ((2, 1500, 3), 1, "float32", True, "llvm"),
        ((9000,), 0, "float32", False, "c"),
    ],
)
def test_large_tensors_on_any_axis(shape, axis, dtype, symbolic, target):
    x = awkward(shape, dtype)
    assert_sorted(Kernel(lambda a: topi.sort(a, axis), [x], symbolic, target)(x), x, axis)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_long_rows_of_every_pattern(dtype):
    kernel = Kernel(topi.sort, [sample((1,), dtype)], symbolic=True)
    for length in 8192, 8193, 300_007:
        rising, greatest = np.arange(length, dtype=dtype), np.iinfo(dtype).max
        pipe, mostly_greatest = np.minimum(rising, rising[::-1]), np.where(rising % 97, greatest, rising)
        for x in rising, -rising, pipe, rising % 3, rising * 0, mostly_greatest, awkward((length,), dtype):
            assert_same(kernel(x), np.sort(x))


def test_firmware_sorts_large_tensors_under_the_sanitizers(tmp_path):
    row, rows = relay.var("row", shape=(2100,)), relay.var("rows", shape=(21, 13))
    function = relay.Function([row, rows], relay.Tuple([relay.argsort(row), relay.sort(rows), relay.unique(row)[2]]))
    samples = [awkward((1, 2100), "float32"), awkward((1, 21, 13), "float32")]
    aot.export(IRModule.from_expr(function), tmp_path, sample_inputs=samples)
    assert run_self_test(tmp_path).stdout == "net: 1 of 1 samples match\n"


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

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.operators import axis_of, both_ways, check, few, refused, refused_when_called, sample, shapes

from tvmlite import topi


@few
@given(st.data(), shapes(1, min_size=1), shapes(0, 2), st.sampled_from(["int8", "int64", "uint64"]), st.booleans())
def test_take(data, shape, index_shape, dtype, symbolic):
    axis, x, indices = data.draw(st.none() | axis_of(len(shape))), sample(shape), sample(index_shape, dtype)
    expected = [np.take(x, indices.astype("int64"), axis, mode=mode) for mode in ("clip", "wrap")]
    check(
        lambda a, i: [topi.take(a, i, axis, mode=m) for m in ("clip", "wrap")], expected, x, indices, symbolic=symbolic
    )


def test_take_with_batch_dims():
    x, indices = sample((2, 3, 10, 4)), sample((2, 5), "uint8")
    expected = np.stack([np.take(item, places, 1) for item, places in zip(x, indices)])
    check(lambda a, i: topi.take(a, i, 2, batch_dims=1, mode="fast"), expected, x, indices)


@both_ways
@pytest.mark.parametrize("axis, shape", [(0, (7, 10)), (-1, (10, 33)), (1, (10, 0))])
def test_gather(axis, shape, symbolic):
    x, indices = sample((10, 10)), sample(shape, "uint32")
    check(lambda a, i: topi.gather(a, axis, i), np.take_along_axis(x, indices, axis), x, indices, symbolic=symbolic)


@pytest.mark.parametrize("shape", [(1,), (2, 4), (3, 2, 5), (1, 0)])
def test_gather_nd_and_scatter_nd(shape):
    x, indices = sample((4, 4, 4), "int32"), abs(sample(shape, "int32", spread=3))
    updates = sample(x[tuple(indices)].shape, "int32", seed=1)
    written, added = x.copy(), x.copy()
    written[tuple(indices)] = updates
    np.add.at(added, tuple(indices), updates)
    check(
        lambda a, i, u: [topi.gather_nd(a, i), topi.scatter_nd(a, i, u, "update"), topi.scatter_nd(a, i, u, "add")],
        [x[tuple(indices)], written, added],
        x,
        indices,
        updates,
        symbolic=[True, False, True],
    )


def test_gather_nd_takes_float_coordinates():
    x = sample((4, 3))
    check(topi.gather_nd, x[[2, 0]], x, np.float32([[2, 0]]))


@pytest.mark.parametrize("index", [-1, 3, 2**32])
@pytest.mark.parametrize(
    "name, op",
    [
        ("take", lambda a, i: topi.take(a, i, mode="fast")),
        ("gather", lambda a, i: topi.gather(a, 0, i)),
        ("gather_nd", topi.gather_nd),
        ("scatter_nd", lambda a, i: topi.scatter_nd(a, i, topi.sum(a), "add")),
    ],
)
def test_an_index_out_of_range_raises(name, op, index):
    pattern = f"{name}: the index {index} is out of range for axis 0 of size 3"
    refused_when_called(pattern, op, sample((3,)), np.int64([index]), symbolic=False)


def test_bad_input():
    refused("take: mode must be one of", lambda a, i: topi.take(a, i, mode="raise"), (3,), (2,), dtype="int32")
    refused("take: indices must be integers", topi.take, (3,), (2,))
    refused("take: axis 0 is empty", topi.take, (0,), (2,), dtype="int32")
    refused("gather: on axis 1", lambda a, i: topi.gather(a, 0, i), (3, 2), (3, 3), dtype="int32")
    refused("gather_nd: the first axis of indices", topi.gather_nd, (3,), (2, 4), dtype="int32")
    refused("updates must have shape", lambda *xs: topi.scatter_nd(*xs, "add"), (3, 2), (1, 4), (4, 3), dtype="int32")

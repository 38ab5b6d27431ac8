import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.operators import (
    Kernel,
    assert_same,
    axis_of,
    both_ways,
    check,
    few,
    refused,
    refused_when_called,
    sample,
    shapes,
)

from tvmlite import TVMError, topi

bounds = st.integers(-7, 7) | st.sampled_from([None, 2**63 - 1, -(2**63), 2**31 - 1])


@few
@given(st.data(), shapes(1), st.booleans())
def test_moving_and_repeating(data, shape, symbolic):
    x, rank = sample(shape), len(shape)
    order, axis = data.draw(st.permutations(range(rank))), data.draw(axis_of(rank))
    reps, count = data.draw(shapes(0, 4, max_size=3)), data.draw(st.integers(0, 3))
    expected = [x.transpose(order), x.T, np.flip(x, axis), np.tile(x, reps), np.repeat(x, count, axis), np.repeat(x, 2)]
    check(
        lambda a: [
            topi.transpose(a, order),
            topi.transpose(a),
            topi.flip(a, axis),
            topi.tile(a, reps),
            topi.repeat(a, count, axis),
            topi.repeat(a, 2, None),
        ],
        expected,
        x,
        symbolic=symbolic,
    )


@few
@given(st.data(), shapes(1), shapes(1, 5, max_size=20), st.booleans())
def test_concatenate_and_stack(data, shape, lengths, symbolic):
    axis = data.draw(st.integers(0, len(shape) - 1))
    parts = [sample((*shape[:axis], length, *shape[axis + 1 :]), seed=n) for n, length in enumerate(lengths)]
    check(lambda *xs: topi.concatenate(xs, axis), np.concatenate(parts, axis), *parts, symbolic=symbolic)
    equal = [sample(shape[1:], seed=n) for n in range(len(lengths))]
    check(lambda *xs: topi.stack(xs, axis), np.stack(equal, axis), *equal, symbolic=symbolic)


@both_ways
@pytest.mark.parametrize("where", [1, 3, [2, 2, 5], [4, 9], np.array([-2])])
def test_split(where, symbolic):
    x = sample((2, 6))
    check(lambda a: topi.split(a, where, -1), np.split(x, where, -1), x, symbolic=symbolic)


@settings(max_examples=25)
@given(bounds, bounds, st.sampled_from([1, 1, 2, 3, -1, -2, 2**63 - 1]))
def test_strided_slice_clamps_as_python_does(begin, end, step):
    def op(a):
        return topi.strided_slice(a, [begin], [end], [step], axes=[-1])

    kernel = Kernel(op, [sample((2, 1))], symbolic=True)
    for x in map(sample, [(2, 0), (2, 1), (2, 5), (2, 40)]):
        assert_same(kernel(x), x[:, begin:end:step])
    check(op, sample((2, 5))[:, begin:end:step], sample((2, 5)))


@both_ways
def test_strided_slice_with_short_lists_and_with_sizes(symbolic):
    x = sample((4, 5, 6))
    check(
        lambda a: [
            topi.strided_slice(a, [1, 2], [3]),
            topi.strided_slice(a, [-2, 1, 3], [2, -1, 9], slice_mode="size"),
        ],
        [x[1:3, 2:], x[2:, 1:, 3:]],
        x,
        symbolic=symbolic,
    )


@both_ways
@pytest.mark.parametrize("shape", [(), (1,), (3, 1), (3, 20)])
def test_broadcast_to(shape, symbolic):
    x = sample(shape)
    check(lambda a: topi.broadcast_to(a, (2, 3, 20)), np.broadcast_to(x, (2, 3, 20)), x, symbolic=symbolic)


def test_bad_input():
    refused("transpose: the axes .* must name all", lambda a: topi.transpose(a, [0]), (2, 3))
    refused("concatenate: the sizes of axis 1 must be equal", lambda *xs: topi.concatenate(xs), (2, 3), (2, 4))
    refused("concatenate: .* one rank", lambda *xs: topi.concatenate(xs), (2, 3), (2,))
    refused("concatenate: .* one dtype", lambda a: topi.concatenate([a, a.astype("int32")]), (2,))
    refused("stack: every tensor must have shape", lambda *xs: topi.stack(xs, 0), (2,), (3,))
    refused("split: the size 5 does not split into 2", lambda a: topi.split(a, 2), (5,))
    refused("split: the size 5 does not split into 0", lambda a: topi.split(a, 0), (5,))
    refused("strided_slice: the stride of axis 0", lambda a: topi.strided_slice(a, [0], [1], [0]), (5,))
    refused("bounds for 2 axes", lambda a: topi.strided_slice(a, [0, 0], [1, 1]), (5,))
    refused("tile: reps must not be negative", lambda a: topi.tile(a, [-1]), (5,))
    refused("broadcast_to: the shape", lambda a: topi.broadcast_to(a, (1,)), (5,))
    refused_when_called("broadcast_to: the shape", lambda a: topi.broadcast_to(a, (4,)), sample((2,)))
    refused_when_called("concatenate: the sizes", lambda *xs: topi.concatenate(xs), sample((1, 2)), sample((1, 3)))


def test_repeat_takes_a_scalar_for_a_vector_as_numpy_does():
    check(lambda a: topi.repeat(a, 2, 0), np.repeat(sample(()), 2, 0), sample(()))


@both_ways
@pytest.mark.parametrize("target", ["llvm", "c"])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_many_pieces_are_joined_and_cut(axis, target, symbolic):
    def run(op, *arrays):
        return Kernel(op, arrays, symbolic, target)(*arrays)

    shape, lengths = (19, 2, 21), [n % 4 for n in range(30)]
    parts = [sample((*shape[:axis], length, *shape[axis + 1 :]), "int16", n) for n, length in enumerate(lengths)]
    whole, cuts = np.concatenate(parts, axis), [*range(20), 7, 99, -3]
    joined = run(lambda *xs: topi.concatenate([*xs, xs[1], -xs[1]], axis), *parts)
    assert_same(joined, np.concatenate([whole, parts[1], -parts[1]], axis))
    assert_same(run(lambda a: topi.split(a, cuts, axis), whole), np.split(whole, cuts, axis))
    equal = [sample((19, 3), "bool", n) for n in range(20)]
    assert_same(run(lambda *xs: topi.stack(xs, axis), *equal), np.stack(equal, axis))


@pytest.mark.parametrize("count", [6, 40])
def test_a_concatenation_may_have_many_unknown_sizes(count):
    parts = [sample((1, 2, 3, 3), seed=n) for n in range(count)]
    kernel = Kernel(lambda *xs: topi.concatenate(xs, 1), parts, symbolic=True)
    assert_same(kernel(*parts), np.concatenate(parts, 1))
    with pytest.raises(TVMError, match=r"axis 2 must be equal, got 3 and 5; the inputs have shapes \(1, 2, 3, 3\)"):
        kernel(*parts[:4], sample((1, 2, 5, 3)), *parts[5:])


@both_ways
@pytest.mark.parametrize("indexing", ["ij", "xy"])
def test_meshgrid(indexing, symbolic):
    arrays = sample((2,)), sample((3,), "int8"), sample(())
    check(lambda *t: topi.meshgrid(t, indexing), np.meshgrid(*arrays, indexing=indexing), *arrays, symbolic=symbolic)


@both_ways
def test_sliding_window(symbolic):
    x = sample((2, 7, 6))
    expected = np.lib.stride_tricks.sliding_window_view(x, (3, 2), (1, 2))[:, ::2, ::3]
    check(lambda a: topi.sliding_window(a, -2, (3, 2), (2, 3)), expected, x, symbolic=symbolic)
    refused("does not fit", lambda a: topi.sliding_window(a, 0, [4], [1]), (3,))
    refused("strides must be positive", lambda a: topi.sliding_window(a, 0, [2], [0]), (3,))


@both_ways
def test_expand_like(symbolic):
    x, like = sample((2, 4)), sample((2, 3, 4))
    check(lambda a, b: topi.expand_like(a, b, [1]), x[:, None] + 0 * like, x, like, symbolic=symbolic)

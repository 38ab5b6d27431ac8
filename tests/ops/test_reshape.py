import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.operators import both_ways, check, few, refused, refused_when_called, sample

from tvmlite import te, topi
from tvmlite._ops.tensor.reshape import reshape


def regrouped(factors):
    cuts = st.lists(st.integers(0, len(factors)), max_size=3).map(sorted)
    return cuts.map(lambda at: tuple(int(np.prod(part)) for part in np.split(factors, at)))


@few
@given(st.data(), st.lists(st.sampled_from([1, 2, 2, 3, 5]), max_size=5), st.booleans())
def test_reshape_keeps_the_order_of_elements(data, factors, symbolic):
    old, new = data.draw(regrouped(factors)), data.draw(regrouped(data.draw(st.permutations(factors))))
    x = sample(old)
    check(lambda a: topi.reshape(a, new), x.reshape(new), x, symbolic=symbolic)


@both_ways
@pytest.mark.parametrize(
    "old, codes, new",
    [
        ((5, 6, 7), (0, 42), (5, 42)),
        ((5, 6, 7), (-1, 0, 5), (7, 6, 5)),
        ((5, 6, 7), (5, -2, 1), (5, 6, 7, 1)),
        ((5, 6, 7), (-3, 0), (30, 7)),
        ((5, 6, 7), (0, -4, -1, 2, 0), (5, 3, 2, 7)),
        ((0, 3, 4), (0, -1), (0, 12)),
        ((0, 3, 4), (-1, 4), (0, 4)),
        ((), (1, -1), (1, 1)),
        ((1, 1), (), ()),
    ],
)
def test_reshape_codes(old, codes, new, symbolic):
    x = sample(old)
    check(lambda a: reshape(a, codes), x.reshape(new), x, symbolic=symbolic)


@both_ways
def test_in_topi_zero_is_a_size(symbolic):
    check(lambda a: topi.reshape(a, (3, 0, 2)), sample((3, 0, 2)), sample((0, 3)), symbolic=symbolic)


def test_axes_that_do_not_mix_keep_their_own_index():
    n, m = te.size_var("n"), te.size_var("m")
    result = topi.reshape(te.placeholder((n, m, 384)), (n, m, 12, -1))
    assert result.shape[3].value == 32 and not result.op.requirements
    assert all(index is axis.var for index, axis in zip(result.op.body[0].indices[:2], result.op.axis))


def test_squeeze_expand_dims_and_flatten():
    x = sample((1, 3, 1, 2))
    expected = [x.squeeze(), x.squeeze(2), x[..., None, None], x[:, None], x.reshape(1, 6)]
    check(
        lambda a: [
            topi.squeeze(a),
            topi.squeeze(a, -2),
            topi.expand_dims(a, -1, 2),
            topi.expand_dims(a, 1),
            topi.nn.flatten(a),
        ],
        expected,
        x,
    )
    check(lambda a: topi.squeeze(a, [0, 2]), x.squeeze(), x, symbolic=True)


def test_bad_input():
    refused(r"reshape: the new shape \(4, 2\) does not hold 6", lambda a: topi.reshape(a, (4, 2)), (2, 3))
    refused("reshape: .* do not divide", lambda a: topi.reshape(a, (4, -1)), (2, 3))
    refused("only one size can be inferred", lambda a: topi.reshape(a, (-1, -1)), (2, 3))
    refused("more than 2 axes", lambda a: reshape(a, (0, -3)), (2, 3))
    refused("-4 must be followed", lambda a: topi.reshape(a, (-4, -1, -1, 0)), (2, 3))
    refused("does not split", lambda a: topi.reshape(a, (-4, 3, 2)), (2, 3))
    refused("negative size", lambda a: topi.reshape(a, (-6, -1)), (2, 3))
    refused("squeeze: axis 1 must have length 1", lambda a: topi.squeeze(a, 1), (2, 3))
    refused_when_called("reshape: .* do not divide", lambda a: topi.reshape(a, (4, -1)), sample((2, 3)))

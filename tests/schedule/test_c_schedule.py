"""What the schedules for exported C keep in memory, and that they keep the result."""

import numpy as np
import pytest

import tvmlite
from tvmlite import te, tir, topi
from tvmlite._lower.pipeline import lower_to_function
from tvmlite._schedule.firmware import schedule_for_c

X = te.placeholder((1, 6, 10, 10))
W = te.placeholder((8, 6, 3, 3))


def convolution(data):
    return topi.nn.conv2d_nchw(data, W, 1, 1, 1)


@pytest.mark.parametrize(
    ("define", "sizes"),
    [
        pytest.param(lambda: topi.nn.relu(convolution(X)), [2], id="a block of sums and no padded copy"),
        pytest.param(lambda: convolution(topi.transpose(X, (0, 1, 3, 2))), [2], id="a cheap producer is inlined"),
        pytest.param(lambda: convolution(topi.exp(X)), [2, 600], id="a costly one is computed once"),
        pytest.param(lambda: topi.transpose(convolution(X), (0, 2, 3, 1)), [1, 4], id="axes in another order"),
        pytest.param(lambda: topi.reshape(topi.nn.relu(convolution(X)), (1, 800)), [1], id="a flattened result"),
        pytest.param(lambda: topi.sum(topi.exp(X), axis=2), [2], id="a producer that is read once"),
        pytest.param(lambda: topi.nn.softmax(X), [1, 1, 10], id="one row at a time"),
        pytest.param(lambda: topi.max(X), [1], id="rank 0"),
        pytest.param(lambda: topi.sum(X), [1, 1, 1, 1], id="a long sum and the totals of its blocks"),
    ],
)
def test_scratch_and_result(define, sizes):
    output = define()
    schedule, found = schedule_for_c([output]), []

    def visit(node):
        if isinstance(node, tir.Allocate):
            found.append(int(np.prod([int(extent) for extent in node.extents])))

    tir.stmt_functor.post_order_visit(lower_to_function(schedule, [X, W, output], lanes=1).body, visit)
    assert sorted(found) == sizes
    rng = np.random.default_rng(0)
    x, w = (rng.random(topi.utils.get_const_tuple(tensor.shape), "float32") for tensor in (X, W))
    results = [np.empty(topi.utils.get_const_tuple(output.shape), "float32") for _ in range(2)]
    for one, result in zip([schedule, te.create_schedule(output.op)], results):
        tvmlite.build(one, [X, W, output])(x, w, result)
    np.testing.assert_allclose(*results, rtol=1e-5)

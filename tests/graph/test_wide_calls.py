import numpy as np
import pytest
from support.graphs import ANY, module, numbers, tensor

import tvmlite
from tvmlite import relay

COUNT = 300


@pytest.mark.parametrize("shape", [(2, 3), (ANY, ANY)])
@pytest.mark.parametrize("name", ["concatenate", "stack"])
def test_a_wide_join_takes_few_kernels(name, shape):
    xs, arrays = [tensor(f"x{n}", *shape) for n in range(COUNT)], list(numbers(COUNT, 2, 3))
    graph = module(xs, -getattr(relay, name)(xs, -1))
    np.testing.assert_array_equal(tvmlite.compile(graph)(*arrays), -getattr(np, name)(arrays, -1))
    assert len(relay.vm.compile(graph).primitive_ops) < 10


@pytest.mark.parametrize("length", [2 * COUNT, ANY])
@pytest.mark.parametrize("cuts", [COUNT, [n * n // 100 for n in range(COUNT)], [*range(COUNT), 5]])
def test_a_wide_split_gives_numpys_parts(cuts, length):
    x, array = tensor("x", 3, length), numbers(3, 2 * COUNT)
    parts = tvmlite.compile(module([x], relay.split(x, cuts, -1)))(array)
    for part, expected in zip(parts, np.split(array, cuts, -1), strict=True):
        np.testing.assert_array_equal(part, expected, strict=True)


def test_a_wide_split_is_joined_again():
    x, array = tensor("x", ANY), numbers(2 * COUNT)
    model = tvmlite.compile(module([x], relay.stack(relay.split(x, COUNT), 1)))
    np.testing.assert_array_equal(model(array), array.reshape(COUNT, 2).T)
    with pytest.raises(tvmlite.TVMError, match="601"):
        model(numbers(2 * COUNT + 1))


def test_parts_that_differ_only_in_a_scalar_share_a_few_kernels():
    x, data = tensor("x", 3), numbers(3)
    model = tvmlite.compile(module([x], relay.concatenate([x + relay.const(float(k)) for k in range(400)], 0)))
    np.testing.assert_array_equal(model(data), np.concatenate([data + k for k in range(400)]))
    assert len(model.profile(data).kernels) < 15

import numpy as np
import pytest
from support.operators import check, sample

import tvmlite as tvm
from tvmlite import te, topi


def test_constants_are_unwrapped_and_symbols_pass_through():
    n = te.var("n")
    shape = topi.utils.get_const_tuple(te.placeholder((3, n, n + 2 - n)).shape)
    assert shape[0] == 3 and type(shape[0]) is int and shape[1] is n and shape[2] == 2
    assert topi.utils.equal_const_int(n - n, 0) and not topi.utils.equal_const_int(n, 0)
    with pytest.raises(ValueError, match="expected a constant integer"):
        topi.utils.get_const_int(n)


def test_traverse_inline_stops_at_the_first_stage_that_is_not_injective():
    x = te.placeholder((2, 4))
    product = topi.nn.dense(topi.exp(x), x)
    out = topi.nn.relu(product + 1)
    s, seen = te.create_schedule(out.op), []
    topi.utils.traverse_inline(s, out.op, lambda op: seen.append(op.tag))
    assert seen == ["dense", topi.tag.ELEMWISE, topi.tag.ELEMWISE]
    assert "T_add" not in str(tvm.lower(s, [x, out]))


@pytest.mark.parametrize("module", [topi.generic, topi.x86])
def test_every_schedule_is_the_automatic_one(module):
    x = te.placeholder((1, 2, 4, 4))
    out = topi.nn.global_pool(x, "max")
    a, result = sample((1, 2, 4, 4)), np.empty((1, 2, 1, 1), "float32")
    tvm.build(module.schedule_pool([out], "NCHW"), [x, out])(a, result)
    np.testing.assert_array_equal(result, a.max((2, 3), keepdims=True))
    schedules = [name for name in module.__all__ if name.startswith("schedule_")]
    assert {getattr(module, name) for name in schedules} == {module.schedule_anything_else}
    assert not hasattr(module, "conv2d")


def test_layouts_by_name():
    utils, layouts = topi.utils, ["NCHW", "NCHW16c", "NCHW4n4c", "NCW8c", "NCW1n16c"]
    for test, expected in zip(
        (utils.nchw_xc_layout, utils.nchw_pack_layout, utils.ncw_xc_layout, utils.ncw_pack_layout), layouts[1:]
    ):
        assert list(filter(test, layouts)) == [expected]
    assert utils.get_shape((3, 2, 5, 6, 16), "NCHW16c", "NC8cWH") == (3, 4, 8, 6, 5)
    assert utils.is_empty_shape((te.var("n"), 0)) and not utils.is_empty_shape(())


def test_constant_matrices():
    x, matrix = sample((2, 3)), sample((2, 3), seed=1)
    check(lambda a: a * topi.utils.const_matrix(matrix) + topi.utils.const_vector(matrix[0]) * 0, x * matrix, x)


def test_the_sum_of_one_tensor_is_a_new_one():
    x = sample((2, 3), "int32")
    check(lambda a: [topi.elemwise_sum([a]), topi.elemwise_sum([a, a, a])], [x, 3 * x], x, symbolic=True)


def test_a_scan_with_any_function():
    x = sample((2, 5))
    check(lambda a: topi.scanop(a, te.max, -np.inf, "peak", axis=1), np.maximum.accumulate(x, 1), x)

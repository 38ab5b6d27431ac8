"""Folding never widens a weight."""

import numpy as np
import pytest

import tvmlite
from tvmlite import relay

rng = np.random.default_rng(0)


def constant_bytes(function):
    folded, found = relay.transform.FoldConstant()(tvmlite.IRModule.from_expr(function)), []
    relay.analysis.post_order_visit(folded["main"], found.append)
    return sum(node.data.numpy().nbytes for node in found if isinstance(node, relay.Constant))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float16"])
def test_a_widened_matrix_stays_narrow(dtype):
    weight, x = rng.integers(0, 100, (64, 96)).astype(dtype), relay.var("x", shape=(3, 96))
    product = relay.nn.dense(x, relay.const(weight).astype("float32") * relay.const(0.5))
    assert constant_bytes(product) < 1.1 * weight.nbytes
    data = rng.standard_normal((3, 96), "float32")
    got = tvmlite.compile(tvmlite.IRModule.from_expr(product))(data)
    np.testing.assert_allclose(got, data @ weight.T.astype("float32") / 2, atol=1e-3)


def test_what_only_rearranges_halves_is_folded_before_they_are_widened():
    weight, x = rng.standard_normal((2, 64, 96)).astype("float16"), relay.var("x", shape=(96, 64))
    first, _ = relay.split(relay.const(weight).astype("float32"), 2)
    total = x + relay.transpose(relay.squeeze(first))
    assert constant_bytes(total) == weight.nbytes // 2
    got = tvmlite.compile(tvmlite.IRModule.from_expr(total))(np.zeros((96, 64), "float32"))
    np.testing.assert_array_equal(got, weight[0].T.astype("float32"))


def test_a_vector_is_folded_whatever_its_type():
    bias, x = rng.standard_normal(4096).astype("float16"), relay.var("x", shape=(4096,))
    assert constant_bytes(x + relay.const(bias).astype("float32")) == 2 * bias.nbytes


def test_each_reader_widens_for_itself():
    x, values = relay.var("x", shape=(5, 8), dtype="int8"), np.arange(-20, 20, dtype="int8").reshape(5, 8)
    wide = relay.cast(relay.nn.dense(x, relay.const(np.eye(8, dtype="int8"))), "int32")
    model = tvmlite.compile(tvmlite.IRModule.from_expr(relay.Tuple([relay.sum(wide, 0), relay.sum(wide, 1)])))
    assert [sums.tolist() for sums in model(values)] == [values.sum(axis).tolist() for axis in (0, 1)]
    assert not any("(5, 8), int32" in kernel.result for kernel in model.profile(values).kernels)


def test_what_looks_at_widened_halves_sees_them_wide():
    weight, x = rng.standard_normal((64, 96)).astype("float16"), relay.var("x", shape=(64, 96), dtype="int32")
    bits = x + relay.reinterpret(relay.const(weight).astype("float32"), "int32")
    got = tvmlite.compile(tvmlite.IRModule.from_expr(bits))(np.zeros((64, 96), "int32"))
    np.testing.assert_array_equal(got, weight.astype("float32").view("int32"))

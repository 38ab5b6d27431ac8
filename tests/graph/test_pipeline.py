import numpy as np
import pytest
from support.graphs import ANY, module, numbers, operator_names, runner, tensor

import tvmlite
from tvmlite import relay
from tvmlite._graph.passes import fold_constants
from tvmlite._graph.passes.pipeline import optimize
from tvmlite.relay import transform


def after(step, params, body):
    return step(module(params, body))["main"]


def test_folding_computes_small_and_large_constants():
    x, small, large = tensor("x", 40, 40), numbers(2), numbers(40, 40)
    body = x + relay.transpose(relay.exp(relay.const(large))) + relay.sum(relay.const(small) * relay.const(small))
    folded = after(transform.FoldConstant(), [x], body).body
    assert operator_names(folded) == ["add", "add"]
    assert folded.args[1].data.numpy() == small @ small
    np.testing.assert_allclose(folded.args[0].args[1].data.numpy(), np.exp(large).T, rtol=1e-6)


def test_folding_follows_lets_branches_shapes_and_sizes_from_values():
    x, v = tensor("x", 2, 3), relay.Var("v")
    chosen = relay.If(v > relay.const(5), relay.argwhere(relay.const([0, 1, 1])), relay.const([[0]]))
    folded = after(transform.FoldConstant(), [x], relay.Let(v, relay.prod(relay.shape_of(x)), -chosen))
    assert folded.body.data.numpy().tolist() == [[-1], [-2]]


def test_weights_of_one_shape_share_a_folding_kernel(monkeypatch):
    compiled, compile_all = [], fold_constants.compile_all
    monkeypatch.setattr(fold_constants, "compile_all", lambda ks, t: compiled.extend(ks) or compile_all(ks, t))
    weights = [relay.transpose(relay.const(numbers(20, 20) + i) * relay.const(float(i))) for i in range(10)]
    assert operator_names(after(transform.FoldConstant(), [], relay.Tuple(weights))) == []
    assert len(compiled) == 1


def test_folding_leaves_a_large_fill_and_a_failure_in_a_branch():
    flag = relay.var("c", "bool")
    assert operator_names(after(transform.FoldConstant(), [], relay.ones((1000, 1000), "float32"))) == ["ones"]
    bad = relay.gather(relay.const([1, 2]), 0, relay.const([7]))
    run = runner("vm", module([flag], relay.If(flag, bad, relay.const([3]))))
    assert run(False).tolist() == [3]
    with pytest.raises(tvmlite.TVMError, match="7"):
        run(True)


def test_common_subexpressions_merge_only_when_equal_and_in_one_branch():
    x, flag = tensor("x", 2, 2), relay.var("c", "bool")
    step = transform.EliminateCommonSubexpr()
    body = relay.Tuple([x * relay.const(2.0), x * relay.const(2.0), relay.sum(x, 0), relay.sum(x, 1)])
    assert operator_names(after(step, [x], body)) == ["multiply", "sum", "sum"]
    assert len(operator_names(after(step, [x], (x + relay.const(0.0)) * (x + relay.const(-0.0))))) == 3
    guarded = relay.If(flag, -x, x) + relay.If(flag, -x, x)
    assert operator_names(after(step, [x, flag], guarded)).count("negative") == 2


def test_dead_lets_go_in_chains():
    x, a, b, c = tensor("x", 2), relay.Var("a"), relay.Var("b"), relay.Var("c")
    body = relay.Let(a, -x, relay.Let(b, relay.exp(a), relay.Let(c, x + x, c)))
    assert operator_names(after(transform.DeadCodeElimination(), [x], body)) == ["add"]


def test_batch_norm_ends_up_in_the_kernel_of_the_convolution():
    x, weight = tensor("x", ANY, 3, 4, 4), relay.const(numbers(5, 3, 1, 1))
    statistics = [relay.const(abs(numbers(5)) + i) for i in range(4)]
    y = relay.nn.bias_add(relay.nn.conv2d(x, weight), statistics[0])
    mod = module([x], relay.nn.dropout(relay.nn.batch_norm(y, *statistics)[0]))
    assert not {"nn.batch_norm", "nn.dropout"} & set(operator_names(transform.SimplifyInference()(mod)["main"]))
    fused = transform.FuseOps()(optimize(mod, None, "llvm", layouts=False))["main"].body
    assert fused.args[0].name_hint == "x" and operator_names(fused.op)[0] == "nn.conv2d"
    data = numbers(2, 3, 4, 4)
    np.testing.assert_array_equal(runner("vm", mod)(data), runner("debug", mod)(data))


def test_batch_norm_keeps_the_digits_of_data_far_from_zero():
    x, offsets = tensor("x", 3, 2), np.float32([[-1], [0.5], [2]])
    gamma, beta, mean, variance = np.float32([[0.3, 0.7], [0.01, 0.02], [3e6, -5e6], [3, 7]])
    y = relay.nn.batch_norm(x, *map(relay.const, (gamma, beta, mean, variance)), epsilon=0.0)[0]
    expected = offsets / np.sqrt(variance) * gamma + beta
    np.testing.assert_allclose(tvmlite.compile(module([x], y))(mean + offsets), expected, rtol=1e-6)


@pytest.mark.parametrize("is_asked_for", [False, True])
def test_a_scale_after_a_product_applies_to_its_rounded_result(is_asked_for):
    x, weight = tensor("x", 2, 4, 1, 1), np.ones((4, 3, 1, 1), "float32")
    bias, scale, shift = np.random.default_rng(0).standard_normal((3, 12, 1, 1), "float32")
    bias, shift = bias - 1e6, shift + 1e3
    y = relay.nn.conv2d(x, relay.const(weight), groups=4, channels=12, kernel_size=(1, 1))
    mod = module([x], (y + relay.const(bias)) * relay.const(scale) + relay.const(shift))
    data = numbers(2, 4, 1, 1) + 1e6
    model = tvmlite.compile(transform.FoldScaleAxis()(mod) if is_asked_for else mod)
    np.testing.assert_array_equal(model(data), (data.repeat(3, 1) + bias) * scale + shift)


def size_as(dtype, x):
    return relay.take(relay.shape_of(x, "int64"), relay.const(0)).astype(dtype)


WRAPPING = {
    "product": lambda n, c: n * c(1_103_515_245),
    "square": lambda n, c: n * n * n * n,
    "sum": lambda n, c: n + c(2**31 - 5),
    "difference": lambda n, c: c(-(2**31) + 5) - n,
    "twice": lambda n, c: n * c(2**31 - 1) * c(2**31 - 1) * n,
}


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("formula", WRAPPING)
def test_arithmetic_on_a_size_wraps_as_data_does(formula, dtype):
    x, table = tensor("x", ANY, dtype="int8"), np.arange(11, dtype="float32")
    value = WRAPPING[formula](size_as(dtype, x), lambda number: relay.const(number, dtype))
    count = relay.reshape(relay.floor_mod(value, relay.const(11, dtype)), [1])
    signs = value > relay.const(-1, dtype), value.astype("int32").astype("int64") < relay.const(0, "int64")
    model = tvmlite.compile(module([x], relay.Tuple([*signs, relay.strided_slice(relay.const(table), [0], count)])))
    for length in 0, 3, 7, 60_000, 70_001:
        wanted = WRAPPING[formula](np.array([length], dtype), lambda number: np.array([number], dtype))[0]
        is_not_negative, is_negative_in_int32, part = model(np.zeros(length, "int8"))
        assert (is_not_negative, is_negative_in_int32) == (wanted > -1, wanted.astype("int32") < 0)
        np.testing.assert_array_equal(part, table[: wanted % 11])


def test_known_tensor_arguments_become_attributes():
    x, y = tensor("x", ANY, 3), tensor("y", 2, 3)
    body = relay.tile(relay.reshape(x, relay.shape_of(y)), relay.const([1, 1]) + relay.const([0, 1]))
    static = after(transform.DynamicToStatic(), [x, y], body).body
    assert operator_names(static) == ["reshape", "tile"] and static.checked_type.concrete_shape == (2, 6)


def test_a_sequence_skips_the_passes_above_the_level():
    passes = tvmlite.transform.Sequential([transform.FoldConstant(), transform.EliminateCommonSubexpr()])
    x = tensor("x", 2)
    counts = []
    for level in 1, 2, 3:
        with tvmlite.transform.PassContext(opt_level=level):
            counts.append(len(operator_names(after(passes, [x], relay.Tuple([-x, -x, -relay.const(1)])))))
    assert counts == [3, 2, 1]


def test_a_users_function_pass_runs():
    @transform.function_pass(opt_level=1)
    def negate(function, mod, context):
        return relay.Function(function.params, -function.body)

    assert operator_names(after(negate, [x := tensor("x", 2)], x)) == ["negative"]


def test_params_must_fit_and_are_copied():
    x, w, array = tensor("x", 2), tensor("w", 2), np.float32([1, 2])
    model = tvmlite.compile(module([x, w], x + w), {"w": array})
    array[:] = 0
    assert model(np.float32([1, 1])).tolist() == [2, 3]
    with pytest.raises(tvmlite.TVMError, match="'w'"):
        tvmlite.compile(module([x, w], x + w), {"w": numbers(3)})

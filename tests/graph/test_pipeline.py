import numpy as np
import pytest
from support.graphs import ANY, module, numbers, operator_names, runner, tensor

import tvmlite
from tvmlite import relay
from tvmlite._graph import fold_constants
from tvmlite._graph.pipeline import optimize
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


def test_batch_norm_ends_up_in_the_weights():
    x, weight = tensor("x", ANY, 3, 4, 4), relay.const(numbers(5, 3, 1, 1))
    statistics = [relay.const(abs(numbers(5)) + i) for i in range(4)]
    y = relay.nn.bias_add(relay.nn.conv2d(x, weight), statistics[0])
    mod = module([x], relay.nn.dropout(relay.nn.batch_norm(y, *statistics)[0]))
    assert not {"nn.batch_norm", "nn.dropout"} & set(operator_names(transform.SimplifyInference()(mod)["main"]))
    assert operator_names(optimize(mod, None, "llvm", layouts=False)["main"]) == ["nn.conv2d", "add"]
    data = numbers(2, 3, 4, 4)
    np.testing.assert_allclose(runner("vm", mod)(data), runner("debug", mod)(data), rtol=1e-5, atol=1e-5)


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

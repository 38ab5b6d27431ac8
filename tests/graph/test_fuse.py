import numpy as np
import pytest
from support.graphs import ANY, numbers, operator_names, runner, tensor

import tvmlite
from tvmlite import relay, te
from tvmlite._graph.ir.traverse import graph_nodes

n = te.size_var("n")
x, w, b = tensor("x", n, 8), tensor("w", 8, 8), tensor("b", 8)
ids = tensor("ids", n, dtype="int32")


def fused(body, level=2):
    return relay.transform.FuseOps(level)(tvmlite.IRModule.from_expr(body))


def groups(body, level=2):
    calls = [node for node in graph_nodes(fused(body, level)["main"]) if isinstance(node, relay.Call)]
    return [" ".join(operator_names(call.op)) for call in calls if isinstance(call.op, relay.Function)]


def layer(data):
    return relay.nn.dense(data, w) + b


def gelu(data):
    return data * (relay.erf(data) + relay.const(1.0))


def standardize(data):
    centred = data - relay.mean(data, -1, True)
    return centred / relay.sqrt(relay.mean(centred * centred, -1, True)) * b


def attention_scores():
    heads = relay.transpose(relay.reshape(layer(x), (0, 2, 4)), (1, 0, 2))
    return relay.nn.batch_matmul(heads, heads)


@pytest.mark.parametrize(
    "build, expected",
    [
        (lambda: relay.exp(x) + relay.tanh(x), ["exp tanh add"]),
        (lambda: relay.nn.relu(layer(-x) + x), ["negative nn.dense add add nn.relu"]),
        (lambda: layer(gelu(layer(x))), ["nn.dense add erf add multiply", "nn.dense add"]),
        (lambda: relay.nn.softmax(x + b) * b, ["add nn.softmax multiply"]),
        (
            lambda: layer(standardize(layer(x))),
            ["nn.dense add", "mean subtract multiply mean sqrt divide multiply", "nn.dense add"],
        ),
        (lambda: relay.nn.softmax(relay.take(w, ids, 0) + b), ["take add", "nn.softmax"]),
        (lambda: relay.sum(relay.take(w, ids, 0) + b, 1), ["take add sum"]),
        (attention_scores, ["nn.dense add reshape", "transpose nn.batch_matmul"]),
        (lambda: relay.reshape(relay.transpose(layer(x)), [-1]), ["nn.dense add transpose reshape"]),
        (lambda: relay.squeeze(relay.exp(relay.expand_dims(x, 0))), ["expand_dims exp squeeze"]),
        (lambda: relay.Tuple([shared := layer(x), -shared]), ["nn.dense add", "negative"]),
        (lambda: -relay.sort(-x), ["negative", "sort", "negative"]),
        (lambda: -relay.tile(-x, -tensor("r", 2, dtype="int32")), ["negative", "negative", "dyn.tile negative"]),
    ],
)
def test_which_calls_share_a_kernel(build, expected):
    assert groups(build()) == expected


def test_level_0_fuses_nothing():
    assert groups(-layer(x), level=0) == ["nn.dense", "add", "negative"]


def test_nothing_fuses_across_a_branch():
    shared = relay.exp(x)
    assert groups(relay.If(relay.var("c", "bool"), -shared, shared + shared)) == ["exp", "negative", "add"]


@pytest.mark.parametrize("kind", ["debug", "vm"])
def test_a_fused_module_runs(kind):
    parts = relay.split(layer(x), 2, axis=1)
    mod = fused(relay.Function([x, w, b], relay.concatenate([-parts[1], parts[0]], 1)))
    data, weight, bias = numbers(3, 8), numbers(8, 8), numbers(8)
    left, right = np.split(data @ weight.T + bias, 2, axis=1)
    np.testing.assert_array_equal(runner(kind, mod)(data, weight, bias), np.hstack([-right, left]))


def test_equal_groups_are_one_kernel_and_reshapes_none():
    y, z = tensor("y", ANY, 4), tensor("z", ANY, 4)
    body = relay.Tuple([relay.expand_dims(-relay.exp(y), 0), -relay.exp(z)])
    assert relay.vm.compile(relay.Function([y, z], body)).primitive_ops == ["exp_negative"]


def test_a_long_chain_of_unknown_broadcasts_compiles():
    terms = [tensor(f"x{place}", ANY) for place in range(24)]
    total = sum(terms[1:], terms[0])
    arrays = [numbers(3 if place % 5 == 4 else 1) for place in range(24)]
    np.testing.assert_array_equal(runner("vm", tvmlite.IRModule.from_expr(total))(*arrays), sum(arrays))


def test_a_fused_function_equals_the_one_written_by_hand():
    data, inner = tensor("data", 2, 3), tensor("inner", 2, 3)
    primitive = relay.Function([inner], relay.exp(-inner)).with_attr("Primitive", 1)
    tvmlite.ir.assert_structural_equal(fused(relay.exp(-data))["main"], relay.Function([data], primitive(data)))

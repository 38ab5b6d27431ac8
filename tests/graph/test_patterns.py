import numpy as np
import pytest
from support.graphs import module, numbers, operator_names, runner, tensor

import tvmlite
from tvmlite import relay
from tvmlite.relay.dataflow_pattern import (
    DFPatternCallback,
    is_constant,
    is_op,
    is_tuple,
    is_tuple_get_item,
    is_var,
    rewrite,
    wildcard,
)

x, y, one = tensor("x", 2, 2), tensor("y", 2, 2), relay.const(1.0)
twice = wildcard()


@pytest.mark.parametrize(
    "pattern, fits, does_not",
    [
        (is_op("add")(wildcard(), wildcard()), x + y, x - y),
        (is_op("add")(is_var(), is_constant()), one + x, x + y),
        (is_op("subtract")(is_var("x"), is_constant()), x - one, one - x),
        (twice * twice, x * x, x * y),
        ((is_op("exp") | is_op("log"))(wildcard()), relay.log(x), -x),
        (is_op("sum")(None).has_attr({"axis": [1]}), relay.sum(x, 1), relay.sum(x, [0])),
        (wildcard().has_dtype("int32"), x.astype("int32"), x),
        (wildcard().has_shape((2,)), relay.sum(x, 0), x),
        (is_op("exp")(wildcard()).optional(is_op("negative")), -relay.exp(x), -x),
        (is_tuple([is_var(), is_constant()]), relay.Tuple([x, one]), relay.Tuple([x])),
        (is_tuple_get_item(wildcard(), 1), relay.split(x, 2)[1], relay.split(x, 2)[0]),
    ],
)
def test_matching(pattern, fits, does_not):
    assert pattern.match(fits) and not pattern.match(does_not)


class Rule(DFPatternCallback):
    def __init__(self, outer, inner, replace, **options):
        super().__init__(**options)
        self.operand, self.replace = wildcard(), replace
        self.pattern = is_op(outer)(is_op(inner)(self.operand))

    def callback(self, pre, post, node_map):
        return self.replace(node_map[self.operand][0])


def test_rules_apply_until_nothing_changes():
    rules = [Rule("negative", "negative", lambda e: e), Rule("log", "exp", lambda e: e)]
    assert rewrite(rules, relay.log(relay.negative(-relay.exp(relay.negative(-x))))) is x


def test_a_rule_that_never_ends_is_reported_unless_it_runs_once():
    def grow(operand):
        return relay.negative(-relay.exp(operand))

    assert len(operator_names(rewrite(Rule("negative", "negative", grow, rewrite_once=True), relay.negative(-x)))) == 3
    with pytest.raises(tvmlite.TVMError, match="still changes"):
        rewrite(Rule("negative", "negative", grow), relay.negative(-x))


def test_partition_lifts_matches_into_functions_that_still_run():
    pattern = is_op("nn.relu")(is_op("subtract")(wildcard(), wildcard()))
    lifted = pattern.partition(relay.nn.relu(y - relay.nn.relu(x - y)), {"Composite": "step"})
    assert lifted.op.attrs["PartitionedFromPattern"] == "subtract_nn.relu_" and lifted.op.attrs["Composite"] == "step"
    assert lifted.args[0] is y and lifted.args[1].args == [x, y]
    assert pattern.partition(lifted) is lifted
    a, b = numbers(2, 2), -numbers(2, 2).T.copy()
    for kind in "debug", "vm":
        np.testing.assert_array_equal(runner(kind, module([x, y], lifted))(a, b), (b - (a - b).clip(0)).clip(0))


def test_partition_leaves_a_match_whose_inside_is_used_elsewhere():
    inner = x - y
    body = relay.nn.relu(inner) + inner
    assert is_op("nn.relu")(is_op("subtract")(wildcard(), wildcard())).partition(body) is body

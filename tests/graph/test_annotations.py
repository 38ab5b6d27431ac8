import numpy as np
import pytest
from support.graphs import ANY, module, numbers, operator_names, runner, tensor

import tvmlite
from tvmlite import relay
from tvmlite._graph.ir.traverse import graph_nodes


def test_stop_fusion_parts_two_kernels():
    body = relay.tanh(relay.annotation.stop_fusion(relay.exp(tensor("x", 4))))
    fused = relay.transform.FuseOps(2)(tvmlite.IRModule.from_expr(body))["main"]
    calls = [node for node in graph_nodes(fused) if isinstance(node, relay.Call)]
    groups = [operator_names(call.op) for call in calls if isinstance(call.op, relay.Function)]
    assert groups == [["exp"], ["annotation.stop_fusion"], ["tanh"]]


@pytest.mark.parametrize("kind, size", [("vm", ANY), ("graph", 4), ("debug", 4)])
def test_stop_fusion_keeps_the_values(kind, size):
    x, data = tensor("x", size), numbers(4)
    body = relay.annotation.stop_fusion(relay.exp(x)) + relay.annotation.stop_fusion(x)
    np.testing.assert_allclose(runner(kind, module([x], body))(data), np.exp(data) + data, rtol=1e-6)

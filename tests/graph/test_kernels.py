from support.graphs import tensor

from tvmlite import relay
from tvmlite._graph.ir.dataflow import Dataflow, Port
from tvmlite._graph.passes.kernels import StraightLine


def test_a_straight_line_has_a_launch_for_each_group_and_none_for_a_view():
    x = tensor("x", 2, 3)
    flat = relay.reshape(x, (6,))
    ordered = relay.sort(flat)
    result = relay.exp(-ordered)
    views = relay.reshape(relay.reshape(result, (3, 2)), (1, 6))
    line = StraightLine(Dataflow(relay.Tuple([result, views])), fuse=True)
    assert [(launch.kernel.name, launch.inputs, launch.outputs) for launch in line.launches] == [
        ("sort", [Port(flat, 0)], [Port(ordered, 0)]),
        ("negative_exp", [Port(ordered, 0)], [Port(result, 0)]),
    ]
    assert [line.owner(Port(node, 0)).node for node in (flat, ordered, views)] == [x, ordered, result]


def test_kernels_are_equal_unless_their_scalars_differ_in_a_bit():
    def kernel(scalar):
        return StraightLine(Dataflow(tensor("x", 4) * relay.const(scalar)), fuse=True).launches[0].kernel

    assert kernel(0.0) == kernel(0.0) != kernel(-0.0)

import numpy as np
import pytest
from support.graphs import ANY, as_arrays, module, numbers, tensor

import tvmlite
from tvmlite import relay
from tvmlite.contrib import graph_executor
from tvmlite.runtime.container import ADT
from tvmlite.runtime.vm import VirtualMachine

KINDS = ["debug", "vm", "graph"]
x, w = tensor("x", ANY, 2), tensor("w", 2)
scaled = module([x, w], relay.Tuple([x * w, relay.Tuple([relay.shape_of(x)])]))
data, weight = numbers(3, 2), np.float32([2, 3])


@pytest.mark.parametrize("kind", KINDS)
def test_evaluate_gives_functions_and_values(kind):
    executor = relay.create_executor(kind, scaled, tvmlite.cpu(), "llvm", {"w": weight})
    for function in executor.evaluate(), executor.evaluate(scaled.get_global_var("main")):
        result = function(x=data)
        assert isinstance(result, list if kind == "graph" else ADT) and len(result) == 2
        np.testing.assert_array_equal(result[0].numpy(), data * weight)
    assert executor.evaluate(relay.const(2) + relay.const(3)).numpy() == 5
    assert executor.evaluate(relay.Function([w], -w))(relay.const(weight)).numpy().tolist() == [-2, -3]


@pytest.mark.parametrize("kind", KINDS)
def test_arguments_may_be_strided_lists_or_ndarrays(kind):
    function = relay.create_executor(kind, scaled).evaluate()
    wide = numbers(3, 4)
    np.testing.assert_array_equal(function(wide[:, ::2], [2, 3])[0].numpy(), wide[:, ::2] * weight)
    np.testing.assert_array_equal(function(tvmlite.nd.array(weight), x=data)[0].numpy(), data * weight)


@pytest.mark.parametrize("kind", ["debug", "vm"])
@pytest.mark.parametrize(
    "args, named, message",
    [
        ([data], {}, "missing input 'w'"),
        ([data, weight, weight], {}, "expected 2 inputs, got 3"),
        ([data], {"v": weight}, "no input named 'v'"),
        ([data.astype("float64"), weight], {}, "'x' must have the dtype float32, got float64"),
        ([weight, weight], {}, "'x' must have rank 2"),
        ([numbers(3, 3), weight], {}, r"'x' must be Tensor\[\(\?, 2\), float32\]"),
        ([data, "text"], {}, "w: float32"),
    ],
)
def test_a_wrong_input_says_what_is_expected(kind, args, named, message):
    with pytest.raises(tvmlite.TVMError, match=message):
        relay.create_executor(kind, scaled).evaluate()(*args, **named)


def test_the_virtual_machine_invokes_any_function():
    mod = tvmlite.IRModule({"main": scaled["main"], "negate": relay.Function([v := tensor("v", ANY)], -v)})
    machine = VirtualMachine(relay.vm.compile(mod, "llvm", params={"w": weight}), tvmlite.cpu())
    assert as_arrays(machine.run(data))[1][0].tolist() == [3, 2]
    machine.set_input("negate", v=weight)
    assert machine.invoke("negate").numpy().tolist() == [-2, -3]
    with pytest.raises(tvmlite.TVMError, match="no function 'other'"):
        machine.invoke("other")


def test_the_graph_module_flattens_tuples_and_takes_any_shape():
    graph = graph_executor.GraphModule(relay.build(scaled, "llvm", params={"w": weight})["default"](tvmlite.cpu()))
    with pytest.raises(tvmlite.TVMError, match="missing input x"):
        graph.run()
    graph.set_input("x", data.astype("float64"))
    graph.run()
    assert graph.get_num_outputs() == 2 and graph.get_output(1).numpy().tolist() == [3, 2]
    graph.run(x=data[:1], w=weight)
    out = tvmlite.nd.empty((1, 2))
    assert graph.get_output(0, out) is out and out.numpy().tolist() == (data[:1] * weight).tolist()
    assert len(graph.benchmark(tvmlite.cpu(), repeat=2, number=1).results) == 2
    with pytest.raises(tvmlite.TVMError, match="no input 'y'"):
        graph.set_input("y", data)
    with pytest.raises(tvmlite.TVMError, match="2 outputs"):
        graph.get_output("y")


def test_build_unpacks_as_it_did_in_old_tvm():
    description, lib, params = relay.build(scaled, "llvm", params={"w": weight})
    graph = graph_executor.create(description, lib, tvmlite.cpu())
    graph.set_input(0, data, **params)
    graph.run()
    np.testing.assert_array_equal(graph.get_output(0).numpy(), data * weight)

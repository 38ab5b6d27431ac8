import sys

import numpy as np
import pytest
from support.graphs import ANY, as_arrays, module, numbers, tensor

import tvmlite
from tvmlite import relay, te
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


def graph_module(mod, params=None):
    return graph_executor.GraphModule(relay.build(mod, "llvm", params=params)["default"](tvmlite.cpu()))


def test_a_built_in_weight_may_be_set_only_to_the_value_that_it_has():
    params = {"w": weight.copy(), "unused": None}
    graph = graph_module(scaled, params)
    graph.set_input("x", data, **params)
    graph.set_input("w", [2, 3])
    params["w"][0] = 5
    for change in (lambda: graph.set_input("w", weight[None]), lambda: graph.run(x=-data, **params)):
        with pytest.raises(tvmlite.TVMError, match="'w' is built into the model"):
            change()
    graph.run()
    np.testing.assert_array_equal(graph.get_output(0).numpy(), data * weight)
    machine = VirtualMachine(relay.vm.compile(scaled, params={"w": weight}), tvmlite.cpu())
    with pytest.raises(tvmlite.TVMError, match="no input named 'w'"):
        machine.set_input("main", x=data, w=weight)


def test_inputs_may_be_named_key_and_value():
    key, value = tensor("key", 2), tensor("value", 2)
    graph = graph_module(module([key, value], key - value))
    graph.set_input(key=[5, 5], value=[1, 2])
    graph.run(value=[3, 4])
    assert graph.get_output(0).numpy().tolist() == [2, 1]
    with pytest.raises(tvmlite.TVMError, match="no input 'value'"):
        graph_module(scaled).set_input(value=data)


@pytest.mark.parametrize("value", [[128], [0.5], [2**64], np.int64([-129]), np.float32([np.nan]), np.float32([1.5])])
def test_an_input_must_fit_its_integer_type(value):
    n = relay.var("n", shape=(1,), dtype="int8")
    mod = module([n], -n)
    graph, model = graph_module(mod), tvmlite.compile(mod)
    graph.run(n=np.float64([-127]))
    assert graph.get_output(0).numpy() == 127
    for call in (lambda: graph.set_input("n", value), lambda: model(list(value))):
        with pytest.raises(tvmlite.TVMError, match=r"the input n: int8\[1\] cannot hold"):
            call()


def test_numbers_are_never_taken_for_the_bits_of_a_bfloat16(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    half = relay.var("half", shape=(1,), dtype="bfloat16")
    mod, two = module([half], relay.cast(half, "float32")), tvmlite.nd.empty((1,), "bfloat16")
    graph = graph_module(mod)
    graph.run(half=two.copyfrom(np.uint16([0x4000])))
    assert graph.get_output(0).numpy() == 2
    casts = [lambda: tvmlite.compile(mod)([2.0]), lambda: graph.run(half=weight[:1])]
    for cast in (*casts, lambda: graph_module(scaled).set_input("w", two)):
        with pytest.raises(tvmlite.TVMError, match="ml_dtypes"):
            cast()


def test_no_door_drops_a_mask(tmp_path):
    A, scale = te.placeholder((2,)), te.var("scale", "float32")
    B = te.compute((2,), lambda i: A[i] * scale)
    kernel, mod = tvmlite.build(te.create_schedule(B.op), [A, scale, B]), module([w], -w)
    doors = [
        lambda array: kernel(array, 1, weight.copy()),
        lambda array: kernel(weight, 1, array),
        lambda array: kernel(weight, array[1:].reshape(()), weight.copy()),
        tvmlite.nd.array,
        lambda array: tvmlite.nd.array([array, array]),
        tvmlite.nd.from_dlpack,
        tvmlite.nd.empty((2,)).copyfrom,
        tvmlite.compile(mod),
        *(relay.create_executor(kind, mod).evaluate() for kind in KINDS),
        lambda array: graph_module(mod).set_input("w", array),
        lambda array: VirtualMachine(relay.vm.compile(mod), tvmlite.cpu()).set_input("main", array),
        lambda array: tvmlite.compile(mod, {"w": array}),
        lambda array: relay.build(mod, params={"w": array}),
        lambda array: tvmlite.aot.export(mod, tmp_path, sample_inputs=[array]),
        relay.const,
    ]
    for door in doors:
        with pytest.raises(tvmlite.TVMError, match="masked elements"):
            door(np.ma.array(weight, mask=[False, True], copy=True))
        door(np.ma.array(weight, mask=False, copy=True))


@pytest.mark.parametrize("kind", KINDS)
def test_evaluate_converts_what_tvm_did(kind):
    n, executor = tensor("n", dtype="int32"), relay.create_executor(kind)
    function = executor.evaluate(relay.Function([w, n], w * n.astype("float32")))
    given = weight.astype("float64") if kind == "graph" else weight
    assert function(given, np.int64(2)).numpy().tolist() == [4, 6]
    assert executor.evaluate(-w, {w: weight}).numpy().tolist() == [-2, -3]

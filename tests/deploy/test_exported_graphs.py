"""What scripts do with the results of `relay.build` and `relay.vm.compile`: export, load, time and share them."""

import json
import tarfile

import numpy as np
import pytest
from support.graphs import ANY, module, numbers, tensor

import tvmlite
from tvmlite import TVMError, relay, runtime, te
from tvmlite.contrib import cc, graph_executor
from tvmlite.runtime.vm import Executable, VirtualMachine

CPU = tvmlite.cpu()
x, w, b = tensor("x", 2, 4), tensor("w", 3, 4), tensor("b", 3)
layer = module([x, w, b], relay.nn.dense(x, w) + b)
data, weight, bias = numbers(2, 4), numbers(3, 4), numbers(3)
expected = data @ weight.T + bias


@pytest.fixture(scope="module")
def lib():
    return relay.build(layer, "llvm", params={"w": weight}, mod_name="layer")


def instance(lib):
    return graph_executor.GraphModule(lib["layer"](CPU))


def result_of(graph, **inputs):
    graph.run(**inputs)
    return graph.get_output(0).numpy()


@pytest.mark.parametrize(
    "name, settings", [("net.so", {}), ("net.tar", {}), ("net.so", {"fcompile": cc.create_shared, "options": ["-O0"]})]
)
def test_an_export_holds_code_graph_and_weights(lib, tmp_path, name, settings):
    lib.export_library(tmp_path / name, **settings)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert tarfile.is_tarfile(tmp_path / name) == name.endswith(".tar")
    loaded = runtime.load_module(tmp_path / name)
    graph = instance(loaded)
    np.testing.assert_array_equal(result_of(graph, x=data, w=weight, b=bias), expected)
    with pytest.raises(TVMError, match="'w' is built into the model"):
        graph.load_params(relay.save_param_dict({"w": weight + 1}))
    with pytest.raises(AttributeError, match="no function 'default'.*'layer'"):
        loaded["default"]
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: len(whole) // 2])
    with pytest.raises(TVMError, match=name):
        runtime.load_module(tmp_path / name)


def test_a_saved_model_loads_as_a_graph(tmp_path):
    tvmlite.compile(layer, {"w": weight, "b": bias}).save(tmp_path / "net")
    graph = graph_executor.GraphModule(runtime.load_module(tmp_path / "net")["default"](CPU))
    np.testing.assert_array_equal(result_of(graph, x=data), expected)


def test_the_three_files_of_old_tvm(lib, tmp_path):
    text, code, params = lib
    assert (text, code, params) == (lib.graph_json, lib.lib, lib.params) and "define" in code.get_source()
    described = json.loads(text)
    assert [described["nodes"][i]["name"] for i in described["arg_nodes"]] == ["x", "b"]
    assert described["attrs"]["shape"][1] == [[2, 4], [3], [2, 3]]
    code.export_library(tmp_path / "net.tar")
    loaded = runtime.load_module(tmp_path / "net.tar")
    graph = graph_executor.create(json.dumps(described, indent=1), loaded, [CPU])
    graph.load_params(relay.save_param_dict(params | {"b": bias}))
    np.testing.assert_array_equal(result_of(graph, x=data), expected)
    with pytest.raises(TVMError, match="no input 'p0'"):
        graph.load_params(relay.save_param_dict({"p0": weight}))
    for wrong, cause in (text[:-1], "expected the JSON text"), (text.replace("[3]", "[4]"), "not the graph of this"):
        with pytest.raises(TVMError, match=cause):
            graph_executor.create(wrong, loaded, CPU)


def test_a_weight_that_was_bound_before_the_build_cannot_change_either():
    bound = relay.build_module.bind_params_by_name(layer["main"], {"w": weight})
    graph = instance(relay.build(bound, params={"w": weight}, mod_name="layer"))
    graph.set_input(w=weight)
    with pytest.raises(TVMError, match="'w' is built into the model"):
        graph.set_input(w=-weight)


def test_inputs_exist_from_the_start_and_stay_in_place(lib):
    graph = instance(lib)
    assert graph.get_input_info() == ({"x": (2, 4), "b": (3,)}, {"x": "float32", "b": "float32"})
    assert len(graph.module.time_evaluator("run", CPU, number=2, repeat=3)().results) == 3
    first, held = graph.get_output(0), graph.get_input("x")
    graph.module["set_input"]("x", -data)
    held.copyfrom(data)
    graph["set_input"](b=bias)
    graph["run"]()
    np.testing.assert_array_equal(graph.module["get_output"](0).numpy(), expected)
    assert not first.numpy().any() and not result_of(instance(lib)).any()


def test_shared_parameters_are_the_same_memory(lib):
    first, second = instance(lib), instance(lib)
    names = relay.save_param_dict({"w": weight, "b": 0 * bias})
    second.share_params(first, names)
    first.set_input(b=bias)
    np.testing.assert_array_equal(result_of(second, x=data), expected)
    with pytest.raises(TVMError, match="no input 'w'"):
        instance(relay.build(layer, params={"w": -weight}, mod_name="layer")).share_params(first, names)


def test_an_executable_is_saved_and_exported(tmp_path):
    v = tensor("v", ANY)
    compiler = relay.vm.VMCompiler()
    compiler.set_params({"w": weight})
    compiler.lower(tvmlite.IRModule({"negate": relay.Function([v], -v), "main": layer["main"]}), "llvm")
    compiler.codegen()
    code, saved = compiler.get_exec().save()
    saved.export_library(tmp_path / "vm.so")
    loaded = runtime.load_module(tmp_path / "vm.so")
    for executable in loaded, Executable.load_exec(code, loaded):
        machine = VirtualMachine(executable, CPU)
        np.testing.assert_array_equal(machine.run(data, bias).numpy(), expected)
        assert machine.invoke("negate", [1, 2]).numpy().tolist() == [-1, -2]
    code[len(code) // 2] ^= 1
    with pytest.raises(TVMError, match="altered or corrupt"):
        Executable.load_exec(code, loaded)


def test_a_machine_takes_its_inputs_one_by_one():
    executable = relay.vm.compile(layer, params={"w": weight})
    machine, changing = VirtualMachine(executable.mod, CPU), data.copy()
    assert executable.get_function_params("main") == ["x", "b"]
    assert [machine.get_input_index(name) for name in "xbw"] == [0, 1, -1]
    machine.set_one_input("main", "x", changing)
    changing[:] = 0
    with pytest.raises(TVMError, match="missing input 'b'"):
        machine.run()
    with pytest.raises(TVMError, match="2 inputs, got the position 2"):
        machine.set_one_input("main", 2, bias)
    machine.set_one_input("main", b=bias)
    machine.invoke_stateful("main")
    np.testing.assert_array_equal(machine.get_outputs()[0].numpy(), expected)
    assert len(machine.module.time_evaluator("invoke", CPU, number=1, repeat=2)("main").results) == 2


@pytest.mark.parametrize("target, member", [("llvm", "lib0.o"), ("c", "lib0.c")])
def test_kernels_travel_in_a_tar(tmp_path, target, member):
    A = te.placeholder((3,))
    B = te.compute((3,), lambda i: A[i] * 3)
    tvmlite.build(te.create_schedule(B.op), [A, B], target).export_library(tmp_path / "first.tar")
    with tarfile.open(tmp_path / "first.tar") as archive:
        assert archive.getnames() == [member]
    runtime.load_module(tmp_path / "first.tar").export_library(tmp_path / "second.tar")
    runtime.load_module(tmp_path / "second.tar")(bias, out := np.empty(3, "float32"))
    np.testing.assert_array_equal(out, 3 * bias)


@pytest.mark.parametrize(
    "member, cause", [("../lib0.o", "in no folder"), ("lib0.o", "net.tar/lib0.o' holds no tvmlite")]
)
def test_a_foreign_tar_is_refused(tmp_path, member, cause):
    with tarfile.open(tmp_path / "net.tar", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo(member))
    with pytest.raises(TVMError, match=cause):
        runtime.load_module(tmp_path / "net.tar")

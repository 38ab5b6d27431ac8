"""`tvm.testing.aot`: exports a model as C, builds it with the host's compiler, runs it and compares its outputs."""

import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tvmlite._compat.uma.lowering import offload_partition
from tvmlite._core.array_types import exact_array
from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._core.transform.passes import PassContext
from tvmlite._deploy.c_sources import check_name, write_sources
from tvmlite._deploy.firmware.export import c_program, static_module
from tvmlite._deploy.firmware.header import Argument
from tvmlite._deploy.firmware.self_test import main_text, tolerance_for
from tvmlite._deploy.vm.compile import compile_executable
from tvmlite._frontends.tflite.entry import read_tflite
from tvmlite._graph.ir.infer_types import infer_types, require_function, type_of
from tvmlite._graph.ir.nodes import Constant, Function, Var
from tvmlite._graph.ir.traverse import as_function, graph_nodes, replace_nodes
from tvmlite._graph.passes.pipeline import Params, bind_params_by_name
from tvmlite._runtime.disk import AnyPath, read_file
from tvmlite._runtime.ndarray import NDArray
from tvmlite._runtime.toolchain import run_compiler
from tvmlite._targets.target import Target, TargetLike
from tvmlite._te.tensor import as_list

_Arrays = Mapping[str, Any]
# TVM's bound on the error of a float.
_FLOAT_TOLERANCE = 0.001


class AOTTestModel(NamedTuple):
    """A module with inputs by name, and the `outputs` that it must give, in order."""

    module: IRModule
    inputs: _Arrays
    outputs: _Arrays
    output_tolerance: float | None = None
    name: str = "default"
    params: Params | None = None
    extra_memory_in_bytes: int = 0


class AOTTestRunner(NamedTuple):
    """How to run a model. main.c has the `includes`, and the C statements `prologue` and `epilogue` around the run."""

    makefile: str = "default"
    prologue: str = ""
    epilogue: str = ""
    includes: Sequence[str] = []
    parameters: Mapping[str, str] = {}
    pass_config: Mapping[str, Any] = {}


AOT_DEFAULT_RUNNER = AOTTestRunner()


def _bound(mod: IRModule | Function, params: Params | None) -> IRModule:
    module = copy(mod) if isinstance(mod, IRModule) else IRModule.from_expr(as_function(mod))
    require_function(module, "main")
    module["main"] = bind_params_by_name(module["main"], params or {})
    return module


def _input_named(name: str, inputs: _Arrays) -> Any:
    if name not in inputs:
        raise TVMValueError(f"the model's input {name!r} is neither in params nor among the inputs {list(inputs)}")
    return inputs[name]


def generate_ref_data(
    mod: IRModule | Function, input_data: _Arrays, params: Params | None = None, target: TargetLike = "llvm"
) -> dict[str, np.ndarray]:
    """Return the outputs that the JIT gives, as "output" or as "output0", "output1" and so on. It calls no driver."""
    module = _bound(mod, params)
    arguments = tuple(_input_named(param.name_hint, input_data) for param in module["main"].params)
    results = compile_executable(module, None, target, ["main"]).routine("main")(arguments, {})
    return {"output": results[0]} if len(results) == 1 else {f"output{n}": array for n, array in enumerate(results)}


def compile_and_run(
    models: AOTTestModel | Sequence[AOTTestModel],
    runner: AOTTestRunner,
    interface_api: str,
    use_unpacked_api: bool,
    target: TargetLike | Sequence[TargetLike] = "c",
    test_dir: AnyPath | None = None,
    workspace_byte_alignment: int = 8,
    debug_calculated_workspaces: bool = False,
    constant_byte_alignment: int = 8,
    enable_op_fusion: bool = True,
    use_runtime_executor: bool = True,
    verbose: bool = False,
) -> None:
    """Raise unless the C of each model gives its outputs. The files stay in a folder of `test_dir`, if that is given.

    There is one calling convention and one planner of memory, so the arguments that chose among TVM's change nothing.
    """
    listed = [models] if isinstance(models, AOTTestModel) else models
    if not isinstance(listed, Sequence) or not all(isinstance(model, AOTTestModel) for model in listed):
        raise TVMTypeError(f"compile_and_run takes an AOTTestModel or a list of them, got {type(models).__name__}")
    if interface_api not in ("c", "packed"):
        raise TVMValueError(f'interface_api is "c" or "packed", got {interface_api!r}')
    if runner.makefile != "default":
        raise TVMValueError(f'only the makefile "default" runs here, got {runner.makefile!r}: see tvmlite.aot.export')
    with tempfile.TemporaryDirectory() as scratch:
        for model in listed:
            with PassContext(3, disabled_pass=[] if enable_op_fusion else ["FuseOps"], config=runner.pass_config):
                texts = _sources(model, runner, as_list(target))
            _build_and_run(model.name, Path(test_dir or scratch).absolute() / model.name, texts)


def _sources(model: AOTTestModel, runner: AOTTestRunner, targets: list[TargetLike]) -> dict[str, str]:
    check_name(name := f"tvmgen_{model.name}")
    mod, drivers = offload_partition(_bound(model.module, model.params), list(map(Target, targets)))
    program = c_program(static_module(mod)["main"], name, list(model.outputs), drivers)
    header = program.header
    if len(model.outputs) != len(header.outputs):
        raise TVMValueError(f"the model has {len(header.outputs)} outputs, got {list(model.outputs)}")
    samples = [_sample(argument, _input_named(argument.label, model.inputs)) for argument in header.inputs]
    expected = list(map(_sample, header.outputs, model.outputs.values()))
    tolerances = [model.output_tolerance or _default_tolerance(array) for array in expected]
    includes = "".join(f'#include "{path}"\n' for path in runner.includes)
    main = main_text(header, samples, expected, tolerances, includes, f"{runner.prologue}\n", f"{runner.epilogue}\n")
    return program.texts() | {"main.c": main}


def _sample(argument: Argument, given: object) -> np.ndarray:
    array = exact_array(given.numpy() if isinstance(given, NDArray) else given, argument.dtype, repr(argument.label))
    if array.size != argument.size:
        raise TVMValueError(f"{argument.label!r} must have the shape {argument.port.type.sizes}, got {array.shape}")
    return array.reshape(1, -1)


def _default_tolerance(expected: np.ndarray) -> float:
    return 0 if expected.dtype.kind in "biu" else max(_FLOAT_TOLERANCE, tolerance_for(expected))


def _build_and_run(name: str, folder: Path, texts: Mapping[str, str]) -> None:
    sources = [path for path in write_sources(folder, texts) if path.suffix == ".c"]
    program = folder / "aot_test_runner"
    run_compiler(["-O2", "-fno-strict-aliasing", "-ffp-contract=off", *sources, "-o", program, "-lm"])
    run = subprocess.run([program], stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    output = run.stdout + run.stderr
    # A driver could end the program before it compares anything.
    if run.returncode or "1 of 1 samples match" not in output:
        raise TVMError(f"the model {name!r} did not give its outputs, and ended with {run.returncode}:\n{output}")
    print(output, end="")


def create_relay_module_and_inputs_from_tflite_file(
    tflite_model_file: AnyPath, bind_params_by_name: bool = True
) -> tuple[IRModule, dict[str, np.ndarray], dict[str, NDArray]]:
    """Return a module, a value for each parameter of its "main", and its weights. Those that are no weight are random.

    Without `bind_params_by_name`, the weights are further parameters of "main".
    """
    main = read_tflite(bytes(read_file(tflite_model_file)))["main"]
    inputs = {param.name_hint: _random(type_of(param)) for param in main.params}
    constants = [node for node in graph_nodes(main) if isinstance(node, Constant) and node.array.ndim]
    weights = {node: Var(f"_param_{n}", type_of(node)) for n, node in enumerate(constants, 1)}
    if not bind_params_by_name:
        main = Function([*main.params, *weights.values()], replace_nodes(main.body, weights), attrs=main.attrs)
        inputs |= {param.name_hint: node.array for node, param in weights.items()}
    params = {param.name_hint: node.data for node, param in weights.items()}
    return infer_types(IRModule.from_expr(main)), inputs, params


def _random(kind: Any) -> np.ndarray:
    """Draw from NumPy's global generator, which scripts seed."""
    if np.dtype(kind.dtype).kind not in "iu":
        return np.random.uniform(-1, 1, kind.sizes).astype(kind.dtype)
    limits = np.iinfo(kind.dtype)
    return np.random.randint(limits.min, limits.max + 1, kind.sizes, kind.dtype)

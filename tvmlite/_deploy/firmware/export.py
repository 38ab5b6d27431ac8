"""Exports a static graph as C: its kernels, one function that calls them, and one workspace for all."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.ir_module import GlobalVar, IRModule
from tvmlite._core.portable import Portable
from tvmlite._core.transform.passes import PassContext
from tvmlite._deploy.c_sources import check_name, require_replaceable, write_sources
from tvmlite._deploy.firmware.header import Header
from tvmlite._deploy.firmware.offload import Accelerator, Offload, offload
from tvmlite._deploy.firmware.program import CProgram, Drivers
from tvmlite._deploy.firmware.self_test import self_test
from tvmlite._graph.ir.dataflow import Dataflow
from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.nodes import Function, If, Let, is_operator_call
from tvmlite._graph.ir.traverse import graph_nodes
from tvmlite._graph.ir.types import is_dynamic
from tvmlite._graph.passes.call_seeds import seed_sources
from tvmlite._graph.passes.canonicalize_qnn import canonicalize_qnn
from tvmlite._graph.passes.fuse import is_sized_by_values
from tvmlite._graph.passes.kernels import StraightLine
from tvmlite._graph.passes.layouts.quantized import prepare_quantized
from tvmlite._graph.passes.pipeline import is_fusion_on, optimize
from tvmlite._runtime.disk import AnyPath
from tvmlite._targets.target import as_target


@dataclass(frozen=True)
class ExportReport(Portable):
    """What an export wrote and what it needs. Each of `offloaded` has an accelerator, a handler and operators."""

    files: tuple[Path, ...]
    workspace_bytes: int
    constant_bytes: int
    offloaded: tuple[Offload, ...]

    def __str__(self) -> str:
        places = [f"{' + '.join(place.operators)} to {place.accelerator} ({place.handler})" for place in self.offloaded]
        counted = [f"{places.count(place)} x {place}" for place in dict.fromkeys(places)]
        rows = {
            "files": ", ".join(map(str, self.files)),
            "workspace": f"{self.workspace_bytes:,} bytes",
            "constants": f"{self.constant_bytes:,} bytes",
            "offloaded": ", ".join(counted) or "nothing",
        }
        return "\n".join(f"{label:<10} {text}" for label, text in rows.items())


def export_module(
    mod: IRModule,
    folder: AnyPath,
    name: str = "net",
    accelerators: Sequence[Accelerator] = (),
    *,
    output_names: Sequence[str] | None = None,
    sample_inputs: object = None,
) -> ExportReport:
    """Write `name`.c and `name`.h, and with `sample_inputs` a main.c that checks them. On an error, write nothing."""
    check_name(name)
    if not isinstance(folder, str | os.PathLike):
        raise TVMTypeError(f"the folder of an export must be a path, got {type(folder).__name__}")
    if not isinstance(accelerators, Sequence) or not all(isinstance(item, Accelerator) for item in accelerators):
        raise TVMTypeError(f"accelerators must be a list of uma.Accelerator, got {accelerators!r}")
    # Writing checks this too, but only after the long work.
    require_replaceable(Path(folder), [f"{name}.h", f"{name}.c", *([] if sample_inputs is None else ["main.c"])])
    plain = static_module(mod)
    function, offloads = offload(plain["main"], accelerators)
    program = c_program(function, name, output_names, Drivers([item.source for item in accelerators], offloads))
    texts = program.texts()
    if sample_inputs is not None:
        texts["main.c"] = self_test(program.header, plain, sample_inputs)
    files = write_sources(Path(folder), texts)
    return ExportReport(files, program.workspace_bytes, program.constant_bytes, tuple(offloads.values()))


def static_module(mod: IRModule) -> IRModule:
    """Return "main" as one static graph, in which patterns see the operators and the weights that the model has."""
    with PassContext(disabled_pass=["SimplifyInference"]):
        plain = optimize(mod, None, as_target("c"), layouts=False)
    _require_static(plain["main"])
    return plain


def c_program(function: Function, name: str, output_names: Sequence[str] | None, drivers: Drivers) -> CProgram:
    """Return the C of a static graph, after offloading."""
    target = as_target("c")
    function = prepare_quantized(canonicalize_qnn(function), target)
    function = optimize(IRModule.from_expr(function), None, target, layouts=False)["main"]
    _require_static(function)
    flow = Dataflow(function)
    return CProgram(Header(name, function, flow, output_names), StraightLine(flow, is_fusion_on()), drivers)


def _require_static(function: Function) -> None:
    """Refuse a typed function unless all its shapes and all its steps are known before it runs."""
    if seed_sources(function):
        raise TVMValueError("firmware has no source of seeds, but the model draws random numbers: make them an input")
    for param in function.params:
        if is_dynamic(kind := type_of(param)):
            raise TVMValueError(f"expected static shapes, but the input {param.name_hint!r} is dynamic: {kind}")
    for node in graph_nodes(function.body):
        if isinstance(node, If | Let | Function | GlobalVar):
            raise TVMValueError("expected a graph without control flow, got one with an If, a loop or a recursion")
        if is_operator_call(node) and is_sized_by_values(node):
            raise TVMValueError(f"expected static shapes, but that of {node.op.name} is dynamic: it depends on values")

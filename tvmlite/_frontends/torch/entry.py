"""Turn an `ExportedProgram`, or the contents of a .pt2 file, into a graph function."""

import copy
import io
import warnings
from functools import partial
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.building import as_result
from tvmlite._frontends.common.imported import Imported, Options, abridged
from tvmlite._frontends.torch.decompositions import decompositions
from tvmlite._frontends.torch.guards import assumptions
from tvmlite._frontends.torch.importer import import_graph
from tvmlite._frontends.torch.inputs import require_dense
from tvmlite._frontends.torch.tensors import copied, dense
from tvmlite._graph.ir.build import fields_of
from tvmlite._graph.ir.nodes import Function, Tuple

_RETURNED = (OutputKind.USER_OUTPUT, OutputKind.LOSS_OUTPUT)
_UPDATED = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)


def load_program(data: memoryview) -> ExportedProgram:
    """Return the program in a .pt2 file. This can run code from the file."""
    try:
        return torch.export.load(io.BytesIO(data))
    except Exception as error:
        raise TVMValueError(f"torch.export.load cannot read the file: {error}") from None


def serialize_program(program: ExportedProgram) -> list[object]:
    """Return text and arrays that say all that decides what a program computes."""
    code = program.graph_module.print_readable(print_output=False, include_stride=True, include_device=True)
    weights = {name: dense(weight) for name, weight in weights_of(program).items() if isinstance(weight, torch.Tensor)}
    # Decomposing traces the program again, under the default dtype of the moment.
    facts = program.graph_signature, program.range_constraints, program._guards_code, torch.get_default_dtype()
    return [code, *map(str, facts), weights]


def import_program(program: ExportedProgram, options: Options) -> Imported:
    """Return the graph of a program. The weights that it updates are its state, and the others constants."""
    # Decomposing drops the guards of a program that was loaded.
    guards, program = program._guards_code, decomposed(program)
    specs = [spec for spec in program.graph_signature.output_specs if getattr(spec.arg, "value", True) is not None]
    if writes := [spec.target for spec in specs if spec.kind not in _RETURNED + _UPDATED]:
        raise TVMValueError(f"the program writes to its input {abridged(writes)}: write to a clone, and return that")
    weights, names = weights_of(program), {spec.target: spec.arg.name for spec in program.graph_signature.input_specs}
    initial = {names[spec.target]: weights.pop(names[spec.target]) for spec in specs if spec.kind in _UPDATED}
    if fixed := [name for name in options.params or () if name in initial]:
        raise TVMValueError(f"params names {fixed[0]!r}, which the program updates")
    main = import_graph(program.graph_module, weights, options.shapes, partial(assumptions, program, guards))
    outputs = list(zip(specs, fields_of(main.body), strict=True))
    results, updates = ([value for spec, value in outputs if spec.kind in kinds] for kinds in (_RETURNED, _UPDATED))
    inputs = {param.name_hint: param for param in main.params}
    state = [inputs.pop(name) for name in initial]
    main = Function([*inputs.values(), *state], Tuple(results + updates) if state else as_result(results))
    return Imported(options.bind(main), state=[copied(weight).array for weight in initial.values()])


def decomposed(program: ExportedProgram) -> ExportedProgram:
    """Return the program without writes in place, and in the operators of our table as far as torch can."""
    fakes = {node.name: node.meta.get("val") for node in program.graph.find_nodes(op="placeholder") if node.users}
    require_dense({name: fake for name, fake in fakes.items() if isinstance(fake, torch.Tensor)})
    with warnings.catch_warnings():
        # These are about torch's use of itself.
        warnings.simplefilter("ignore", FutureWarning)
        try:
            return _untied(program).run_decompositions(decompositions())
        except Exception as error:
            raise TVMValueError(f"torch cannot decompose the program: {error}") from error


def _untied(program: ExportedProgram) -> ExportedProgram:
    """Give the unread names of buffers their own memory. torch cannot decompose a write to a buffer with two names."""
    unread = {node.name for node in program.graph.find_nodes(op="placeholder") if not node.users}
    buffers = {target for name, target in program.graph_signature.inputs_to_buffers.items() if name in unread}
    untied = copy.copy(program)
    untied._state_dict, untied._constants = (
        {target: value.clone() if target in buffers else value for target, value in stored.items()}
        for stored in (program.state_dict, program.constants)
    )
    return untied


def weights_of(program: ExportedProgram) -> dict[str, Any]:
    """Return the parameters, buffers and constants of a program, by the names of their placeholders."""
    stored = {**program.state_dict, **program.constants}
    specs = [spec for spec in program.graph_signature.input_specs if spec.kind is not InputKind.USER_INPUT]
    return {spec.arg.name: stored.get(spec.target) for spec in specs}

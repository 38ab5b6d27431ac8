"""Turn an ONNX model into a graph function: its opsets, its inputs and its outputs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral

import onnx

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._frontends.common.building import as_result
from tvmlite._frontends.common.idioms import recognise_idioms
from tvmlite._frontends.common.imported import (
    Imported,
    Options,
    Shapes,
    UnsupportedOperators,
    input_shapes,
    require_tensor,
)
from tvmlite._frontends.onnx.importer import Importer
from tvmlite._frontends.onnx.pairs import compute_on_integers
from tvmlite._frontends.onnx.parsing import ParsedFile
from tvmlite._frontends.onnx.reading import Unsupported, declared_shape, element_type
from tvmlite._frontends.onnx.schemas import Opsets, opsets_of
from tvmlite._frontends.onnx.structure import all_nodes, nodes_giving
from tvmlite._frontends.onnx.values import Unavailable, Value
from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.nodes import Constant, Expr, Function, Var
from tvmlite._graph.ir.types import TensorType, may_fit
from tvmlite._runtime.ndarray import NDArray, array


def import_onnx(source: onnx.ModelProto | ParsedFile, options: Options) -> Imported:
    """Return the graph of a model. `params` replace inputs and initializers."""
    model, raw_data = source if isinstance(source, ParsedFile) else (source, {})
    importer = Importer(model, options.file, _opsets(model))
    values = importer.initializers(model.graph, raw_data)
    inputs = _inputs(model.graph, values, options.shapes, {})
    values |= inputs
    # Binding these before conversion lets them decide shapes and axes.
    for name, given in (options.params or {}).items():
        old, new = values.get(name), Constant(Constant(given).array.copy())
        if not isinstance(old, Expr):
            raise TVMValueError(f"params names {name!r}, which is neither an input nor an initializer of the model")
        if not may_fit(type_of(new), type_of(old)):
            raise TVMTypeError(f"params gives {type_of(new)} for {name!r}, which is {type_of(old)}")
        values[name] = new
    return _imported(model.graph, importer, values, list(inputs), options.outputs)


def import_with_params(
    model: object, shapes: Shapes | None, dtypes: Mapping[str, str], opset: int | None, freeze_params: bool
) -> tuple[IRModule, dict[str, NDArray]]:
    """Return what `relay.frontend.from_onnx` does."""
    if not isinstance(model, onnx.ModelProto):
        raise TVMTypeError(f"from_onnx takes an onnx.ModelProto, as onnx.load returns, got {type(model).__name__}")
    importer = Importer(model, None, _opsets(model, opset))
    values = importer.initializers(model.graph)
    inputs, weights = _inputs(model.graph, values, shapes, dtypes), {}
    for name, value in values.items():
        if isinstance(value, Constant) and not freeze_params:
            decides_shapes = value.array.dtype == "int64" and value.array.ndim <= 1 and value.array.size <= 64
            if not decides_shapes:
                inputs[name], weights[name] = Var(name, type_of(value)), array(value.array)
    return _imported(model.graph, importer, values | inputs, list(inputs)).module, weights


def _opsets(model: onnx.ModelProto, override: int | None = None) -> Opsets:
    if not model.graph.output:
        raise TVMValueError(f"the ONNX model {'has no outputs' if model.HasField('graph') else 'is empty'}")
    # The list of opsets follows the graph in a file, and only the first two versions of the format lack it.
    if not model.opset_import and model.ir_version not in (1, 2):
        raise TVMValueError("the ONNX model names no opset: the file may be cut short")
    opsets, newest = opsets_of(model.opset_import) or {"": 1}, onnx.defs.onnx_opset_version()
    if override is not None:
        if not isinstance(override, Integral):
            raise TVMTypeError(f"opset must be an integer or None, got {override!r}")
        opsets[""] = int(override)
    if opsets.get("", 0) > newest:
        raise TVMValueError(f"the model has opset {opsets['']}, but onnx {onnx.__version__} knows those up to {newest}")
    return opsets


def _inputs(
    graph: onnx.GraphProto, initializers: dict[str, Value], shapes: Shapes | None, dtypes: Mapping[str, str]
) -> dict[str, Value]:
    """Return a variable for each input that has no initializer."""
    declared = {value.name: value for value in graph.input if value.name not in initializers}
    if isinstance(shapes, Mapping):
        # Old models list their weights as inputs, and so do the dicts of shapes that scripts make from them.
        shapes = {name: shape for name, shape in shapes.items() if name not in initializers}
    known = {name: declared_shape(value) if _is_tensor(value) else () for name, value in declared.items()}
    inputs: dict[str, Value] = {}
    for name, sizes in input_shapes(known, shapes).items():
        try:
            inputs[name] = Var(name, TensorType(sizes, dtypes.get(name) or _element_type(declared[name])))
        except Unsupported as reason:
            inputs[name] = Unavailable(str(reason))
    return inputs


def _is_tensor(value: onnx.ValueInfoProto) -> bool:
    return value.type.WhichOneof("value") in ("tensor_type", None)


def _element_type(value: onnx.ValueInfoProto) -> str:
    if not _is_tensor(value):
        raise Unsupported(f"on an input of {value.type.WhichOneof('value').replace('_', ' ')}")
    if not value.type.tensor_type.elem_type:
        raise TVMValueError(f"the model does not state the element type of the input {value.name!r}")
    return element_type(value.type.tensor_type.elem_type)


def _nodes_for(chosen: Sequence[str], graph: onnx.GraphProto, given: Iterable[str]) -> list[onnx.NodeProto]:
    """Return the nodes that the outputs which a user has chosen need. The others may be of any operator."""
    known = dict.fromkeys(map(str, [*(name for node in graph.node for name in node.output if name), *given]))
    for name in chosen:
        if name not in known and any(name in node.output for node in all_nodes(graph.node) if name):
            raise TVMValueError(f"outputs names {name!r}, which has a value only inside a branch or a loop")
        require_tensor(name, known)
    return nodes_giving(chosen, graph.node)


def _imported(
    graph: onnx.GraphProto,
    importer: Importer,
    values: dict[str, Value],
    inputs: list[str],
    chosen: Sequence[str] | None = None,
) -> Imported:
    names = chosen or [output.name for output in graph.output]
    outputs = importer.convert(_nodes_for(chosen, graph, values) if chosen else graph.node, names, values)
    unsupported = defaultdict(list)
    for role, named in ("Input", zip(inputs, map(values.get, inputs))), ("Output", zip(names, outputs)):
        for name, value in named:
            if not isinstance(value, Expr):
                reason = value.reason if isinstance(value, Unavailable) else "on a sequence"
                unsupported[f"{role} {reason}"].append(repr(name))
    if unsupported:
        raise UnsupportedOperators(unsupported)
    params = [value for value in map(values.get, inputs) if isinstance(value, Var)]
    body = recognise_idioms(compute_on_integers(as_result([value for value in outputs if isinstance(value, Expr)])))
    return Imported(IRModule.from_expr(Function(params, body)), tuple(map(str, names)))

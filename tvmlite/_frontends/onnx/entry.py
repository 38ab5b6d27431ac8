"""Turn an ONNX model into a graph function: its opsets, its inputs and its outputs."""

from collections import Counter
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import onnx

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.expr import SizeVar
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._frontends.common.idioms import recognise_idioms
from tvmlite._frontends.common.imported import (
    Imported,
    Options,
    Shapes,
    Summary,
    UnsupportedOperators,
    apply_shapes,
    shape_text,
    tensor_type,
)
from tvmlite._frontends.onnx.importer import Importer, Unavailable, operator_name
from tvmlite._frontends.onnx.ordering import all_nodes
from tvmlite._frontends.onnx.reading import Unsupported, declared_shape, element_type, type_name
from tvmlite._frontends.onnx.schemas import Opsets, opsets_of
from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.nodes import Constant, Expr, Function, Tuple, Var
from tvmlite._graph.ir.types import may_fit
from tvmlite._runtime.ndarray import NDArray, array


def import_onnx(model: onnx.ModelProto, options: Options) -> Imported:
    """Return the graph of `model`. `params` replace inputs and initializers."""
    importer = Importer(model, options.path, _opsets(model))
    values = importer.initializers(model.graph)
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
    return _imported(model.graph, importer, values, list(inputs))


def import_with_params(
    model: Any, shapes: Shapes | None, dtypes: Mapping[str, str], opset: int | None, freeze_params: bool
) -> tuple[IRModule, dict[str, NDArray]]:
    """Return what `relay.frontend.from_onnx` does."""
    if not isinstance(model, onnx.ModelProto):
        raise TVMTypeError(f"from_onnx takes an onnx.ModelProto, as onnx.load returns, got {type(model).__name__}")
    importer = Importer(model, None, _opsets(model, opset))
    values = importer.initializers(model.graph)
    inputs = _inputs(model.graph, values, shapes, dtypes)
    weights = {} if freeze_params else {name: value for name, value in values.items() if _is_weight(value)}
    inputs |= {name: Var(name, type_of(value)) for name, value in weights.items()}
    module = _imported(model.graph, importer, values | inputs, list(inputs)).module
    return module, {name: array(value.array) for name, value in weights.items()}


def _is_weight(value: Any) -> bool:
    return isinstance(value, Constant) and (
        value.array.dtype != "int64" or value.array.ndim > 1 or value.array.size > 64
    )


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
    graph: onnx.GraphProto, initializers: dict[str, Any], shapes: Shapes | None, dtypes: Mapping[str, str]
) -> dict[str, Any]:
    """Return a variable for each input that has no initializer. Sizes of one name share a symbol."""
    declared = {value.name: value for value in graph.input if value.name not in initializers}
    if isinstance(shapes, Mapping):
        # Old models list their weights as inputs, and so do the dicts of shapes that scripts make from them.
        shapes = {name: shape for name, shape in shapes.items() if name not in initializers}
    known = {name: declared_shape(value) if _is_tensor(value) else () for name, value in declared.items()}
    symbols: dict[str, SizeVar] = {}
    inputs: dict[str, Any] = {}
    for name, shape in apply_shapes(known, shapes).items():
        try:
            element = dtypes.get(name) or _element_type(declared[name])
            inputs[name] = Var(name, tensor_type(shape, element, symbols))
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


def _imported(graph: onnx.GraphProto, importer: Importer, values: dict[str, Any], input_names: list[str]) -> Imported:
    names = tuple(str(output.name) for output in graph.output)
    inputs = {name: values[name] for name in input_names if not isinstance(values[name], Constant)}
    outputs = importer.convert(values)
    unsupported: dict[str, list[str]] = {}
    for role, named in ("Input", inputs.items()), ("Output", zip(names, outputs)):
        for name, value in named:
            if not isinstance(value, Expr):
                unsupported.setdefault(f"{role} {getattr(value, 'reason', 'on a sequence')}", []).append(repr(name))
    if unsupported:
        raise UnsupportedOperators(unsupported)
    body = recognise_idioms(outputs[0] if len(outputs) == 1 else Tuple(outputs))
    return Imported(IRModule.from_expr(Function(list(inputs.values()), body)), names)


def summarize_onnx(model: onnx.ModelProto) -> Summary:
    """Return the declared inputs and outputs of `model`, and how often it uses each operator."""
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    opsets = [f"{domain or 'opset'} {version}" for domain, version in sorted(opsets_of(model.opset_import).items())]
    return Summary(
        ", ".join(["ONNX", *opsets]),
        [(value.name, _type_text(value)) for value in graph.input if value.name not in weights],
        [(value.name, _type_text(value)) for value in graph.output],
        Counter(map(operator_name, all_nodes(graph.node))),
    )


def _type_text(value: onnx.ValueInfoProto) -> str:
    if not value.type.HasField("tensor_type"):
        return (value.type.WhichOneof("value") or "unknown").removesuffix("_type")
    shape = declared_shape(value)
    return f"{type_name(value.type.tensor_type.elem_type)} {'of any rank' if shape is None else shape_text(shape)}"

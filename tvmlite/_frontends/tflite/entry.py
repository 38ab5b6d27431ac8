"""TFLite models to graphs."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from tvmlite._core.errors import TVMError, TVMValueError
from tvmlite._core.insulation import insulated
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._frontends.common.building import as_result
from tvmlite._frontends.common.imported import (
    Imported,
    Options,
    Shapes,
    UnsupportedOperators,
    input_shapes,
    placed,
    require_tensor,
)
from tvmlite._frontends.tflite.file import FileGraph, FileOperator, FileTensor, read_file
from tvmlite._frontends.tflite.layer import Layer, known_dtype, value_of
from tvmlite._frontends.tflite.operators import CONVERTERS
from tvmlite._graph.ir import build
from tvmlite._graph.ir.nodes import Expr, Function, Var
from tvmlite._graph.ir.traverse import mark_place
from tvmlite._graph.ir.types import TensorType
from tvmlite._runtime.ndarray import NDArray


def read_tflite(
    source: object,
    shapes: Shapes | None = None,
    dtypes: Mapping[str, str] | None = None,
    outputs: Sequence[str] | None = None,
) -> IRModule:
    """Convert a TFLite model, given as bytes or as a parsed `tflite.Model`.

    `shapes` replaces the shapes of inputs, and `outputs` the outputs. The function's attributes hold the names of the
    outputs, and the (scale, zero point) or None of each output and, by name, of each input.
    """
    graph = read_file(source)
    operators = list(enumerate(graph.operators))
    if outputs:
        graph = graph._replace(outputs=[_tensor_named(name, graph) for name in outputs])
        operators = _needed_operators(graph)
    unsupported = defaultdict(list)
    for number, operator in operators:
        if operator.kind not in CONVERTERS:
            unsupported[operator.kind].append(f"operator {number}")
    if unsupported:
        raise UnsupportedOperators(unsupported)
    params = _parameters(graph.inputs, shapes, dtypes or {})
    values: dict[FileTensor, Expr] = dict(zip(graph.inputs, params))
    is_resized = any(build.shape(values[tensor]) != tensor.shape for tensor in graph.inputs)
    for number, operator in operators:
        gives = f", which gives {operator.outputs[0].name!r}" if operator.outputs else ""
        place = f"TFLite operator {number} ({operator.kind}){gives}"
        try:
            _convert(operator, values, is_resized)
        except TVMError as error:
            raise placed(error, place) from None
        for tensor in operator.outputs:
            mark_place(values.get(tensor), place)
    results = [value_of(tensor, values) for tensor in graph.outputs]
    attrs = {
        "output_names": tuple(tensor.name for tensor in graph.outputs),
        "input_quantization": [(param.name_hint, _quantization(tensor)) for param, tensor in zip(params, graph.inputs)],
        "output_quantization": tuple(map(_quantization, graph.outputs)),
    }
    return IRModule.from_expr(Function(params, as_result(results), attrs=attrs))


def import_tflite(data: bytes, options: Options) -> Imported:
    main = read_tflite(data, options.shapes, outputs=options.outputs)["main"]
    return Imported(options.bind(main), tuple(main.attrs["output_names"]))


@insulated
def from_tflite(
    model: object, shape_dict: Shapes | None = None, dtype_dict: Mapping[str, str] | None = None
) -> tuple[IRModule, dict[str, NDArray]]:
    """Convert a parsed TFLite model. Return the module and no parameters, since the weights are constants."""
    return read_tflite(model, shape_dict, dtype_dict), {}


def _tensor_named(name: str, graph: FileGraph) -> FileTensor:
    used = (tensor for operator in graph.operators for tensor in (*operator.outputs, *operator.inputs) if tensor)
    tensors = dict.fromkeys([*graph.outputs, *used, *graph.inputs])
    require_tensor(name, dict.fromkeys(tensor.name for tensor in tensors))
    found = [tensor for tensor in tensors if tensor.name == name]
    if len(found) > 1:
        raise TVMValueError(f"outputs names {name!r}, but {len(found)} tensors of the model have that name")
    return found[0]


def _needed_operators(graph: FileGraph) -> list[tuple[int, FileOperator]]:
    """Return the operators that the outputs depend on, each after its number."""
    wanted: set[FileTensor | None] = set(graph.outputs)
    needed = []
    for number, operator in reversed(list(enumerate(graph.operators))):
        if wanted.intersection(operator.outputs):
            needed.append((number, operator))
            wanted.update(operator.inputs)
    return needed[::-1]


def _parameters(tensors: list[FileTensor], shapes: Shapes | None, dtypes: Mapping[str, str]) -> list[Var]:
    if len(set(tensors)) < len(tensors):
        raise TVMValueError(f"a model must list each input once, got {[tensor.name for tensor in tensors]}")
    counts = Counter(tensor.name for tensor in tensors)
    inputs = {f"{t.name}:{number}" if counts[t.name] > 1 else t.name: t for number, t in enumerate(tensors)}
    for name, dtype in dtypes.items():
        if name not in inputs or inputs[name].dtype != str(dtype):
            known = {name: tensor.dtype for name, tensor in inputs.items()}
            raise TVMValueError(f"the model has no input {name!r} of type {dtype}; its inputs are {known}")
    # A size in the file is only a default, so where `shapes` leaves one open it is open.
    declared = {name: (None,) * len(t.shape) if name in (shapes or ()) else t.shape for name, t in inputs.items()}
    sizes = input_shapes(declared, shapes)
    return [Var(name, TensorType(sizes[name], known_dtype(tensor))) for name, tensor in inputs.items()]


def _convert(operator: FileOperator, values: dict[FileTensor, Expr], is_resized: bool) -> None:
    if len(operator.outputs) != 1:
        raise TVMValueError(f"expected 1 output, got {len(operator.outputs)}")
    (output,) = operator.outputs
    declared = known_dtype(output)
    if output in values:
        raise TVMValueError("its output already has a value")
    result = CONVERTERS[operator.kind](Layer(operator, values))
    if build.dtype(result) != declared:
        raise TVMValueError(f"the file declares a result of {declared}, but it is {build.dtype(result)}")
    values[output] = result if is_resized else _as_declared(result, output)


def _as_declared(result: Expr, tensor: FileTensor) -> Expr:
    """Return `result` in the shape that the file declares, which is the one that TFLite Micro goes by."""
    shape = build.shape(result)
    if not all(isinstance(size, int) for size in shape):
        return result
    if len(shape) == len(tensor.signature) and all(size in (-1, own) for size, own in zip(tensor.signature, shape)):
        return result
    # A converter leaves out a shape that it does not know.
    if not tensor.shape and math.prod(shape) != 1:
        return result
    if math.prod(shape) != math.prod(tensor.shape):
        raise TVMValueError(f"the file declares a result of shape {tensor.shape}, but it has {shape}")
    return build.call("reshape", result, newshape=tensor.shape, allowzero=True)


def _quantization(tensor: FileTensor) -> tuple[float, int] | None:
    if tensor.quantization is None:
        return None
    scales, zero_points, _ = tensor.quantization
    # No one scale describes a tensor that has one for each channel.
    is_uniform = len(set(scales)) == len(set(zero_points)) == 1
    return (scales[0], zero_points[0]) if is_uniform and math.isfinite(scales[0]) else None

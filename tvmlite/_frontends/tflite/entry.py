"""TFLite models to graphs."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

from tvmlite._core.errors import TVMError, TVMValueError
from tvmlite._core.insulation import insulated
from tvmlite._core.ir.expr import SizeVar
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._frontends.common.imported import (
    Imported,
    Options,
    Shapes,
    UnsupportedOperators,
    apply_shapes,
    bind_inputs,
)
from tvmlite._frontends.tflite.file import FileGraph, FileOperator, FileTensor, read_file
from tvmlite._frontends.tflite.layer import Layer, require_known_dtype, value_of
from tvmlite._frontends.tflite.operators import CONVERTERS
from tvmlite._graph.ir import build
from tvmlite._graph.ir.nodes import Expr, Function, Tuple, Var
from tvmlite._graph.ir.types import TensorType


def read_tflite(source: Any, shapes: Shapes | None = None, dtypes: Mapping[str, str] | None = None) -> IRModule:
    """Convert a TFLite model, given as bytes or as a parsed `tflite.Model`.

    `shapes` replaces the shapes of inputs. The function's attributes hold the names of the outputs, and the
    (scale, zero point) or None of each output and, by name, of each input.
    """
    graph = read_file(source)
    _check_supported(graph)
    params = _parameters(graph.inputs, shapes, dtypes or {})
    values: dict[FileTensor, Expr] = dict(zip(graph.inputs, params))
    is_resized = any(build.shape(values[tensor]) != tensor.shape for tensor in graph.inputs)
    for number, operator in enumerate(graph.operators):
        try:
            _convert(operator, values, is_resized)
        except TVMError as error:
            place = f", which gives {operator.outputs[0].name!r}" if operator.outputs else ""
            raise TVMValueError(f"TFLite operator {number} ({operator.kind}){place}: {error}") from None
    results = [value_of(tensor, values) for tensor in graph.outputs]
    attrs = {
        "output_names": tuple(tensor.name for tensor in graph.outputs),
        "input_quantization": [(param.name_hint, _quantization(tensor)) for param, tensor in zip(params, graph.inputs)],
        "output_quantization": tuple(map(_quantization, graph.outputs)),
    }
    return IRModule.from_expr(Function(params, results[0] if len(results) == 1 else Tuple(results), attrs=attrs))


def import_tflite(data: bytes, options: Options) -> Imported:
    main = read_tflite(data, options.shapes)["main"]
    return Imported(bind_inputs(main, options.params), tuple(main.attrs["output_names"]))


@insulated
def from_tflite(
    model: Any, shape_dict: Shapes | None = None, dtype_dict: Mapping[str, str] | None = None
) -> tuple[IRModule, dict[str, Any]]:
    """Convert a parsed TFLite model. Return the module and no parameters, since the weights are constants."""
    return read_tflite(model, shape_dict, dtype_dict), {}


def _check_supported(graph: FileGraph) -> None:
    places = defaultdict(list)
    for number, operator in enumerate(graph.operators):
        if operator.kind not in CONVERTERS:
            places[operator.kind].append(f"operator {number}")
    if places:
        raise UnsupportedOperators(places)


def _parameters(tensors: list[FileTensor], shapes: Shapes | None, dtypes: Mapping[str, str]) -> list[Var]:
    if len(set(tensors)) < len(tensors):
        raise TVMValueError(f"a model must list each input once, got {[tensor.name for tensor in tensors]}")
    counts = Counter(tensor.name for tensor in tensors)
    inputs = {
        f"{tensor.name}:{n}" if counts[tensor.name] > 1 else tensor.name: tensor for n, tensor in enumerate(tensors)
    }
    for name, dtype in dtypes.items():
        if name not in inputs or inputs[name].dtype != str(dtype):
            known = {name: tensor.dtype for name, tensor in inputs.items()}
            raise TVMValueError(f"the model has no input {name!r} of type {dtype}; its inputs are {known}")
    # A size in the file is only a default, so where `shapes` leaves one open it is open.
    declared = {name: (None,) * len(t.shape) if name in (shapes or ()) else t.shape for name, t in inputs.items()}
    symbol = cache(partial(SizeVar, dtype="int32"))
    params = []
    for name, shape in apply_shapes(declared, shapes).items():
        require_known_dtype(inputs[name])
        sizes = [symbol(size) if isinstance(size, str) else -1 if size is None else size for size in shape]
        params.append(Var(name, TensorType(sizes, inputs[name].dtype)))
    return params


def _convert(operator: FileOperator, values: dict[FileTensor, Expr], is_resized: bool) -> None:
    if len(operator.outputs) != 1:
        raise TVMValueError(f"expected 1 output, got {len(operator.outputs)}")
    (output,) = operator.outputs
    require_known_dtype(output)
    if output in values:
        raise TVMValueError("its output already has a value")
    result = CONVERTERS[operator.kind](Layer(operator, values))
    if build.dtype(result) != output.dtype:
        raise TVMValueError(f"the file declares a result of {output.dtype}, but it is {build.dtype(result)}")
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
    if tensor.quantization is None or not math.isfinite(tensor.quantization.scales[0]):
        return None
    # No one scale describes a tensor that has one for each channel.
    if len(set(tensor.quantization.scales)) > 1 or len(set(tensor.quantization.zero_points)) > 1:
        return None
    return tensor.quantization.scales[0], tensor.quantization.zero_points[0]

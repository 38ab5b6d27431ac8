"""The functions and passes of `relay.qnn`."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy

from tvmlite._core.errors import TVMValueError
from tvmlite._core.transform.passes import Pass
from tvmlite._graph.ir.build import untyped_call
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Op, Tuple, const
from tvmlite._graph.passes.canonicalize_qnn import canonicalize_qnn, configured
from tvmlite._graph.passes.pipeline import pass_of
from tvmlite._graph.relay import optional_passes, signatures
from tvmlite._ops.base.registry import find_operator, get_operator
from tvmlite._ops.base.requirements import choose
from tvmlite._ops.quantized.simulated import SQNN_DTYPE_TO_CODE


def publish(name: str) -> Callable[..., Any]:
    """Return the function that builds a call of TVM's operator "qnn.NAME"."""
    operator = find_operator(f"relay.qnn.{name}") or get_operator(f"qnn.{name}")
    omit = () if name == "requantize" else ("rounding", "compute_dtype")
    build = signatures.publish(operator.name, {"weight": "kernel"} if name == "conv2d" else {"x": "x"}, omit)

    @wraps(build)
    def function(*args: object, **kwargs: object) -> Call:
        call = build(*args, **kwargs)
        for parameter, argument in zip(operator.inputs, call.args):
            if "scale" in parameter.name:
                _check_scales(f"qnn.{name}", parameter.name, argument)
            elif "zero_point" in parameter.name:
                _check_zero_points(f"qnn.{name}", parameter.name, argument)
        return configured(Call(Op.get(f"qnn.{name}"), call.args, call.attrs))

    return function


def _constants_in(argument: Expr) -> list[numpy.ndarray]:
    given = argument.fields if isinstance(argument, Tuple) else [argument]
    return [node.array for node in given if isinstance(node, Constant)]


def _check_zero_points(operator: str, name: str, argument: Expr) -> None:
    """Refuse a constant so large that subtracting it could wrap."""
    for points in _constants_in(argument):
        if (wrong := points[abs(points.astype("float64")) > 2**30]).size:
            raise TVMValueError(f"{operator}: {name} must be within ±2**30, got {wrong[0]}")


def _check_scales(operator: str, name: str, argument: Expr) -> None:
    """Refuse a constant that is no scale. An input's may be 0, as that of a filter of zeros often is."""
    for scales in _constants_in(argument):
        wrong = scales[~numpy.isfinite(scales) | (scales <= 0 if name == "output_scale" else scales < 0)]
        if wrong.size:
            raise TVMValueError(f"{operator}: {name} must be positive and finite, got {wrong[0]}")


def _code_of(dtype: Expr | str) -> Expr:
    if not isinstance(dtype, str):
        return dtype
    choose("a simulated dtype", dtype, SQNN_DTYPE_TO_CODE)
    return const(SQNN_DTYPE_TO_CODE[dtype], "int32")


def simulated_quantize(
    data: Expr, output_scale: Expr, output_zero_point: Expr, axis: int = -1, out_dtype: Expr | str = "int8"
) -> Call:
    """Return the result of `quantize` as floats. `out_dtype` may be an expression that holds the code of a dtype."""
    return untyped_call("qnn.simulated_quantize", data, _code_of(out_dtype), output_scale, output_zero_point, axis=axis)


def simulated_dequantize(
    data: Expr, input_scale: Expr, input_zero_point: Expr, axis: int = -1, in_dtype: Expr | str = "int8"
) -> Call:
    """Return the result of `dequantize`, for quantized values that are given as floats."""
    return untyped_call("qnn.simulated_dequantize", data, _code_of(in_dtype), input_scale, input_zero_point, axis=axis)


def CanonicalizeOps() -> Pass:
    """Replace the calls of `relay.qnn` with the operators that they are made of. Compiling does so by itself."""
    return pass_of("QnnCanonicalize", 0, canonicalize_qnn)


def Legalize() -> Pass:
    """Apply the rules that operators have as "FTVMQnnLegalize". No target needs one."""
    return optional_passes.Legalize("FTVMQnnLegalize")

"""One TFLite operator as its converter sees it: operands, options and quantization, each checked when it is read."""

import math
from typing import Any

import numpy as np

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.tflite.file import DTYPES, FileOperator, FileTensor, Quantization
from tvmlite._graph.ir import build
from tvmlite._graph.ir.known_values import known_values
from tvmlite._graph.ir.nodes import Constant, Expr
from tvmlite._ops.quantized.scheme import limits_of

_ACTIVATION_RANGES = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
}
QUANTIZED_DTYPES = ("int8", "uint8", "int16")


def known_dtype(tensor: FileTensor) -> str:
    if tensor.dtype not in DTYPES:
        raise TVMValueError(f"the type of tensor {tensor.name!r} is not supported: {tensor.dtype}")
    return tensor.dtype


def value_of(tensor: FileTensor, values: dict[FileTensor, Expr]) -> Expr:
    """Return the node that computes `tensor`, or its constant."""
    if tensor not in values:
        dtype = known_dtype(tensor)
        if tensor.data is None and 0 not in tensor.shape:
            raise TVMValueError(f"tensor {tensor.name!r} is not an input, a constant or an earlier result")
        values[tensor] = Constant(np.zeros(np.abs(tensor.shape), dtype) if tensor.data is None else tensor.data)
    return values[tensor]


def channel_quantization(tensor: FileTensor, axis: int | None, channels: int) -> Quantization:
    """Return the quantization of `tensor`, with a scale and a zero point for each of `channels` along `axis`."""
    name = f"the {tensor.dtype} tensor {tensor.name!r}"
    if tensor.quantization is None:
        raise TVMValueError(f"{name} needs a scale and a zero point, but has none")
    scales, zero_points, own_axis = tensor.quantization
    if {len(scales), len(zero_points)} - {1, channels} or (len(scales) > 1 and own_axis != axis):
        expected = "1 scale" if axis is None else f"1 scale, or {channels} along axis {axis}"
        got = f"{len(scales)} along axis {own_axis} with {len(zero_points)} zero points"
        raise TVMValueError(f"{name} needs {expected}, got {got}")
    low, high = limits_of(tensor.dtype)
    for scale in scales:
        if not 0 < scale < math.inf:
            raise TVMValueError(f"{name} needs a finite scale above 0, got {scale}")
    for zero_point in zero_points:
        if not low <= zero_point <= high:
            raise TVMValueError(f"{name} needs a zero point from {low} to {high}, got {zero_point}")
    return Quantization(scales * (channels // len(scales)), zero_points * (channels // len(zero_points)), own_axis)


def quantization(tensor: FileTensor) -> tuple[float, int]:
    """Return the one scale and zero point of `tensor`."""
    (scale,), (zero_point,), _ = channel_quantization(tensor, None, 1)
    return scale, zero_point


def scaling(**tensors: FileTensor) -> dict[str, float]:
    """Return attributes such as input_scale and input_zero_point, for a tensor given as `input`."""
    attributes: dict[str, float] = {}
    for role, tensor in tensors.items():
        attributes[f"{role}_scale"], attributes[f"{role}_zero_point"] = quantization(tensor)
    return attributes


class Layer:
    """An operator with one output. `layer[n]` is the node of input n."""

    def __init__(self, operator: FileOperator, values: dict[FileTensor, Expr]) -> None:
        self.output, self.input_count = operator.outputs[0], len(operator.inputs)
        self._operator, self._values = operator, values

    def has_input(self, position: int) -> bool:
        return position < self.input_count and self._operator.inputs[position] is not None

    def tensor(self, position: int) -> FileTensor:
        tensor = self._operator.inputs[position] if position < self.input_count else None
        if tensor is None:
            raise TVMValueError(f"its input {position} is missing")
        return tensor

    def __getitem__(self, position: int) -> Expr:
        return value_of(self.tensor(position), self._values)

    def shape(self, position: int, rank: int | None = None) -> tuple[Any, ...]:
        shape = build.shape(self[position])
        if rank not in (None, len(shape)):
            raise TVMValueError(f"{self.tensor(position).name!r} must have {rank} dimensions, got the shape {shape}")
        return shape

    def integers(self, position: int, count: int | None = None) -> list[Any]:
        """Return the elements of an input that must be known before the model runs."""
        name, dtype = self.tensor(position).name, self.tensor(position).dtype
        values = known_values(self[position]) if dtype in ("int32", "int64") else None
        if values is None:
            raise TVMValueError(f"{name!r} must be a short constant of int32 or int64, got a {dtype} tensor")
        if count not in (None, len(values)):
            raise TVMValueError(f"{name!r} must have {count} elements, got {len(values)}")
        return values

    def option(self, name: str, default: object = None) -> Any:
        value = self._operator.options.get(name, default)
        if value is None:
            raise TVMValueError(f"its option {name} is missing")
        return value

    def is_quantized(self, *positions: int, plain: tuple[str, ...] = ("float32",)) -> bool:
        """Return whether the output and these inputs are int8. If not, they must share one of the `plain` types."""
        dtypes = list(dict.fromkeys(tensor.dtype for tensor in (*map(self.tensor, positions), self.output)))
        if len(dtypes) > 1 or dtypes[0] not in ("int8", *plain):
            raise TVMValueError(f"its tensors must be all {', '.join(plain)} or all int8, got {' and '.join(dtypes)}")
        return dtypes[0] == "int8"

    def require_same_quantization(self, *positions: int) -> None:
        """Check that the quantized values of these inputs mean what they mean in the output."""
        if self.output.dtype not in QUANTIZED_DTYPES or self.output.quantization is None:
            return
        for tensor in map(self.tensor, positions):
            if tensor.quantization == self.output.quantization:
                continue
            wanted, own = quantization(self.output), quantization(tensor)
            # Closer scales than this move no value by half a step.
            tolerance = 0.5 / 2 ** np.iinfo(self.output.dtype).bits
            if own[1] != wanted[1] or not math.isclose(own[0], wanted[0], rel_tol=tolerance):
                raise TVMValueError(f"{tensor.name!r} must have the output's scale and zero point {wanted}, got {own}")

    def require_quantized_dtype_if_scaled(self) -> None:
        """Refuse a scale on a type for which no reference says whether it applies."""
        if self.output.quantization and self.output.dtype not in QUANTIZED_DTYPES:
            expected = ", ".join(QUANTIZED_DTYPES)
            raise TVMValueError(f"with a scale, its tensors must be one of {expected}, got {self.output.dtype}")

    def _activation_range(self, name: str | None) -> tuple[float, float]:
        name = name or self.option("fused_activation_function", "NONE")
        if name not in _ACTIVATION_RANGES:
            raise TVMValueError(f"the fused activation must be one of {', '.join(_ACTIVATION_RANGES)}, got {name}")
        return _ACTIVATION_RANGES[name]

    def limits(self, activation: str | None = None) -> tuple[int, int]:
        """Return the least and the greatest output that an activation allows, by default the fused one."""
        scale, zero_point = quantization(self.output)
        least, greatest = limits_of(self.output.dtype)

        def quantized(bound: float) -> int:
            with np.errstate(over="ignore"):
                steps = min(abs(float(np.float32(bound) / np.float32(scale))), greatest - least)
            return min(max(zero_point + int(math.copysign(math.floor(steps + 0.5), bound)), least), greatest)

        low, high = self._activation_range(activation)
        return quantized(low), quantized(high)

    def activate(self, value: Expr, activation: str | None = None) -> Expr:
        """Apply an activation, by default the fused one, to a value that is already at the output's scale."""
        name = activation or self.option("fused_activation_function", "NONE")
        if name == "NONE":
            return value
        is_quantized = self.output.dtype in QUANTIZED_DTYPES
        if name == "RELU" and not is_quantized:
            return build.call("nn.relu", value)
        low, high = self.limits(name) if is_quantized else self._activation_range(name)
        return build.call("clip", value, a_min=low, a_max=high)

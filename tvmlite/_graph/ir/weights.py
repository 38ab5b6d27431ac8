"""The shapes of weights that were declared without one, from the data and the attributes of the call that uses them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tvmlite._graph.ir.types import TensorType

Shape = tuple[Any, ...]


def _dense(shape: Shape, attributes: dict[str, Any]) -> Shape | None:
    return None if attributes.get("units") is None else (attributes["units"], shape[-1])


def _matmul(shape: Shape, attributes: dict[str, Any]) -> Shape | None:
    if attributes.get("units") is None:
        return None
    weight = (shape[-2 if attributes.get("transpose_a") else -1], attributes["units"])
    return weight[::-1] if attributes.get("transpose_b") else weight


def _convolution(shape: Shape, attributes: dict[str, Any], transposed: bool = False) -> Shape | None:
    channels, window, groups = attributes.get("channels"), attributes.get("kernel_size"), attributes.get("groups", 1)
    if channels is None or window is None:
        return None
    spatial = "DHW"[5 - len(shape) :]
    given = shape[attributes["data_layout"].index("C")]
    sizes = dict(zip(spatial, window if isinstance(window, tuple) else (window,) * len(spatial)))
    sizes |= {"I": given, "O": channels // groups} if transposed else {"I": given // groups, "O": channels}
    return tuple(sizes[letter] for letter in attributes["kernel_layout"])


def _one_per_channel(shape: Shape, attributes: dict[str, Any]) -> Shape:
    axis = attributes.get("axis", 1)
    return tuple(shape[position] for position in (axis if isinstance(axis, tuple) else (axis,)))


_PER_CHANNEL = ("nn.bias_add", "nn.prelu", "nn.batch_norm", "nn.layer_norm", "nn.instance_norm", "nn.group_norm")
_RULES: dict[str, Callable[[Shape, dict[str, Any]], Shape | None]] = {
    "nn.dense": _dense,
    "nn.matmul": _matmul,
    **{f"nn.conv{rank}d": _convolution for rank in (1, 2, 3)},
    **{f"nn.conv{rank}d_transpose": partial(_convolution, transposed=True) for rank in (1, 2, 3)},
    **dict.fromkeys(_PER_CHANNEL, _one_per_channel),
}


def weight_type(op_name: str, data: Any, attributes: dict[str, Any]) -> TensorType | None:
    """Return the type of the arguments after `data`, or None if the call does not determine it."""
    if op_name not in _RULES or not isinstance(data, TensorType):
        return None
    try:
        shape = _RULES[op_name](data.sizes, attributes)
    except (LookupError, ValueError):
        return None
    return None if shape is None else TensorType([size if isinstance(size, int) else -1 for size in shape], data.dtype)

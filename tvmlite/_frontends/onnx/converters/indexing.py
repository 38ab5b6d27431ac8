"""Operators that read or write elements by position."""

from collections.abc import Callable, Sequence
from typing import Any

from tvmlite._core.arith.indices import product
from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.operators import as_index, truncdiv
from tvmlite._frontends.common.axes import (
    along,
    axis_of,
    flat,
    from_start,
    move_axis,
    pick,
    positions,
    reshape,
    scalar,
    section,
)
from tvmlite._frontends.common.building import apply, cast, constant, full, is_float, numbers, rank, size, where
from tvmlite._frontends.onnx.converters.control_flow import scan_rows
from tvmlite._frontends.onnx.converters.shapes import equal_parts, length
from tvmlite._frontends.onnx.reading import Unsupported
from tvmlite._frontends.onnx.view import Maybe, NodeView, Table, from_attributes, is_given
from tvmlite._graph.ir.build import dtype, fields_of, shape, size_tensor
from tvmlite._graph.ir.known_values import known_values
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size

_SCATTER_MODES = {"none": "update", "add": "add", "mul": "mul", "min": "min", "max": "max", "mean": "mean"}
_PAD_MODES = {mode: mode for mode in ("constant", "edge", "reflect", "wrap")}
_WHOLE_AXIS = 2**62
# The position and the name of an input, and its greatest value for the shape of the second input.
_BOUNDED_INPUTS: dict[str, tuple[int, str, Callable[[Sequence[Size]], Size]]] = {
    "Attention": (6, "nonpad_kv_seqlen", lambda keys: keys[-2]),
    "GroupedMatMul": (2, "group_indices", lambda weights: weights[0] - 1),
}


def sequence_lengths(lengths: Expr, steps: Size, batch: Size) -> Expr:
    """Return the input sequence_lens in int64. It must have a length of at most `steps` for each item of the batch."""
    return apply("indexing.within", reshape(cast(lengths, "int64"), (batch,)), most=steps, what="sequence_lens")


def with_checked_indices(op_type: str, inputs: list[Any]) -> list[Any]:
    """Return the inputs for an operator's function, which would wrap or ignore an index that is out of range."""
    checked = list(inputs)
    if op_type in _BOUNDED_INPUTS:
        position, name, greatest = _BOUNDED_INPUTS[op_type]
        if position < len(inputs) and (indices := inputs[position]) is not None:
            checked[position] = apply("indexing.within", indices, most=size(greatest(shape(inputs[1]))), what=name)
    return checked


def gather(node: NodeView, x: Expr, indices: Expr) -> Expr:
    axis = axis_of(node["axis"], rank(x))
    return pick(x, from_start(indices, shape(x)[axis]), axis)


def _coordinates(x: Expr, indices: Expr, axis: int) -> Expr:
    """Return, along a new first axis, each element's own position with its value in place of the one on `axis`."""
    axis = axis_of(axis, rank(x))
    if rank(indices) != rank(x):
        raise TVMValueError(f"the indices must have the data's rank, {rank(x)}, got {rank(indices)}")
    planes = [positions(count, number, rank(x)) for number, count in enumerate(shape(indices))]
    planes[axis] = cast(from_start(indices, shape(x)[axis]), "int64")
    return apply("stack", [apply("broadcast_to", plane, shape=shape(indices)) for plane in planes], axis=0)


def _coordinates_first(x: Expr, indices: Expr, first_axis: int) -> Expr:
    depth = shape(indices)[-1]
    if not isinstance(depth, int):
        raise Unsupported("with a number of coordinates that only a run decides")
    return move_axis(from_start(indices, *shape(x)[first_axis : first_axis + depth]), -1, 0)


def gather_nd(node: NodeView, x: Expr, indices: Expr) -> Expr:
    batch_dims = node.get("batch_dims", 0)
    return apply("gather_nd", x, _coordinates_first(x, indices, batch_dims), batch_dims=batch_dims)


def _scattered(node: NodeView, x: Expr, coordinates: Expr, updates: Expr) -> Expr:
    mode = node.choice("reduction", _SCATTER_MODES, "none")
    if mode != "mean":
        return apply("scatter_nd", x, coordinates, updates, mode=mode)
    wide = "float64" if is_float(x) else "int64"
    totals = apply("scatter_nd", cast(x, wide), coordinates, cast(updates, wide), mode="add")
    counts = apply("scatter_nd", full(shape(x), 1, wide), coordinates, full(shape(updates), 1, wide), mode="add")
    return cast(apply("divide" if is_float(x) else "floor_divide", totals, counts), dtype(x))


def scatter_elements(node: NodeView, x: Expr, indices: Expr, updates: Expr) -> Expr:
    return _scattered(node, x, _coordinates(x, indices, node["axis"]), updates)


def tensor_scatter(node: NodeView, cache: Expr, update: Expr, starts: Maybe = None) -> Expr:
    axis = axis_of(node["axis"], rank(cache))
    places = positions(shape(update)[axis], axis, rank(cache))
    if starts is not None:
        places = places + along(cast(starts, "int64"), 0, rank(cache))
    if node.choice("mode", {"linear": False, "circular": True}):
        places = apply("floor_mod", places, size_tensor([shape(cache)[axis]], shape=()))
    elif starts is not None:
        places = apply("indexing.within", places, most=size(shape(cache)[axis] - 1), what="each position to write")
    coordinates = _coordinates(cache, apply("broadcast_to", places, shape=shape(update)), axis)
    return apply("scatter_nd", cache, coordinates, update, mode="update")


def _of_known_length(x: Expr, starts: Expr, ends: Expr, *others: Maybe) -> tuple[Expr, Expr]:
    """Return the bounds of a slice, whose number only a run may decide if they are slices themselves."""
    counts = [shape(flat(vector))[0] for vector in (starts, ends, *filter(is_given, others))]
    if known := [count for count in counts if isinstance(count, int)]:
        return reshape(starts, known[:1]), reshape(ends, known[:1])

    def for_all_axes(bounds: Expr, default: int) -> Expr:
        rest = full([size(rank(x) - counts[0])], default, "int64")
        return reshape(apply("concatenate", [cast(flat(bounds), "int64"), rest]), [rank(x)])

    return (starts, ends) if counts[2:] else (for_all_axes(starts, 0), for_all_axes(ends, _WHOLE_AXIS))


def slice_(node: NodeView, x: Expr, starts: Expr, ends: Expr, axes: Maybe = None, steps: Maybe = None) -> Expr:
    starts, ends = _of_known_length(x, starts, ends, axes, steps)
    count = length(starts)
    axes = axes if is_given(axes) else constant(range(count), "int64")
    steps = steps if is_given(steps) else constant([1] * count, "int64")
    bounds, known_axes = [cast(flat(bound), "int64") for bound in (starts, ends, steps)], numbers(axes)
    if known_axes is None:
        defaults = [full([rank(x)], value, "int64") for value in (0, _WHOLE_AXIS, 1)]
        bounds = [apply("sizes.spread", bound, axes, default) for bound, default in zip(bounds, defaults)]
        known_axes = list(range(rank(x)))
    chosen, strides = tuple(axis_of(axis, rank(x)) for axis in known_axes), numbers(bounds[2])
    if strides is None or min(strides, default=1) < 0:
        # Where Python would start before the first element and give nothing, ONNX starts at the first.
        bounds[0] = apply("maximum", bounds[0], -size_tensor([shape(x)[axis] for axis in chosen]))
        # To ONNX Runtime the greatest integer of either width means the end of the axis in either direction.
        is_greatest = apply("logical_or", *(apply("equal", bounds[1], 2**bits - 1) for bits in (31, 63)))
        is_open = apply("logical_and", apply("less", bounds[2], 0), is_greatest)
        bounds[1] = where(is_open, -_WHOLE_AXIS, bounds[1])
    begin, end = known_values(bounds[0]), known_values(bounds[1])
    if begin is None or end is None or strides is None:
        return apply("dyn.strided_slice", x, *bounds, axes=chosen)
    return apply("strided_slice", x, begin=tuple(begin), end=tuple(end), strides=tuple(strides), axes=chosen)


def pad(node: NodeView, x: Expr, pads: Expr, value: Maybe = None, axes: Maybe = None) -> Expr:
    filler = cast(scalar(value), dtype(x)) if is_given(value) else constant(0, dtype(x))
    mode = node.choice("mode", _PAD_MODES)
    expected = 2 * (rank(x) if axes is None else length(axes))
    if length(pads) != expected:
        raise TVMValueError(f"it needs {expected} pads, got {length(pads)}")
    if axes is not None:
        halves = equal_parts(pads, 2, axis=0)
        nothing = full([rank(x)], 0, "int64")
        pads = apply("concatenate", [apply("sizes.spread", half, axes, nothing) for half in halves], axis=0)
    if mode in ("reflect", "wrap") and min(numbers(pads) or [-1]) < 0:
        # What is cut off must not come back in the padding.
        before, after = equal_parts(apply("minimum", pads, 0), 2, axis=0)
        x, pads = slice_(node, x, -before, size_tensor(shape(x)) + after), apply("maximum", pads, 0)
    known = known_values(pads)
    if known is None:
        return apply("dyn.nn.pad", x, move_axis(reshape(pads, (2, rank(x))), 1, 0), filler, pad_mode=mode)
    return apply("nn.pad", x, pad_value=filler, pad_width=tuple(zip(known, known[rank(x) :])), pad_mode=mode)


def center_crop_pad(node: NodeView, x: Expr, sizes: Expr) -> Expr:
    axes = node.axes(x)
    wanted = node.sizes(sizes)
    widths: list[tuple[Size, Size]] = [(0, 0)] * rank(x)
    if len(wanted) != len(axes):
        raise TVMValueError(f"it needs one size for each of {len(axes)} axes, got {len(wanted)}")
    for axis, new in zip(axes, wanted):
        growth = as_index(new) - shape(x)[axis]
        widths[axis] = size(truncdiv(growth, 2)), size(growth - truncdiv(growth, 2))
    return apply("nn.pad", x, pad_value=constant(0, dtype(x)), pad_width=tuple(widths))


def one_hot(node: NodeView, indices: Expr, depth: Expr, values: Expr) -> Expr:
    (count,) = node.sizes(cast(depth, "int64"))
    if dtype(indices) == "uint64":
        indices = apply("minimum", indices, _WHOLE_AXIS)
    wanted = from_start(cast(indices, "int64"), count)
    axis = axis_of(node["axis"], rank(indices) + 1)
    return apply("one_hot", wanted, pick(values, 1), pick(values, 0), depth=count, axis=axis, dtype=dtype(values))


def triangle(node: NodeView, x: Expr, k: Maybe = None) -> Expr:
    return apply("trilu", x, constant(0, "int64") if k is None else scalar(k), upper=bool(node["upper"]))


def reverse_sequence(node: NodeView, x: Expr, lengths: Expr) -> Expr:
    time, batch = node["time_axis"], node["batch_axis"]
    checked = sequence_lengths(lengths, shape(x)[time], shape(x)[batch])
    return apply("reverse_sequence", x, checked, seq_axis=time, batch_axis=batch)


def non_zero(node: NodeView, x: Expr) -> Expr:
    return cast(move_axis(apply("argwhere", cast(x if rank(x) else flat(x), "bool")), 1, 0), "int64")


def compress(node: NodeView, x: Expr, condition: Expr) -> Expr:
    kept = apply("squeeze", apply("argwhere", condition), axis=(1,))
    return pick(flat(x), kept) if node["axis"] is None else pick(x, kept, axis_of(node["axis"], rank(x)))


def unique(node: NodeView, x: Expr) -> tuple[Expr, ...]:
    axis = None if node["axis"] is None or rank(x) == 1 else axis_of(node["axis"], rank(x))
    keys = flat(x) if axis is None else _order_of_slices(node, move_axis(x, axis, 0))
    found = apply("unique", keys, is_sorted=bool(node["sorted"]), return_counts=True)
    values, firsts, inverse, total, counts = fields_of(found)
    (count,) = node.sizes(total)
    values, firsts, counts = (section(padded, 0, 0, count) for padded in (values, firsts, counts))
    values = values if axis is None else pick(x, firsts, axis)
    return values, *(cast(result, "int64") for result in (firsts, inverse, counts))


def _order_of_slices(node: NodeView, x: Expr) -> Expr:
    """Return a number for each slice along the first axis. They compare as the slices do, element by element."""
    count, *rest = shape(x)

    def ranks(vector: Expr) -> Expr:
        return cast(fields_of(apply("unique", vector))[2], "int64")

    def refined(order: Expr, column: Expr) -> list[Expr]:
        return [ranks(order * size_tensor([count]) + ranks(column))]

    columns = move_axis(reshape(x, (count, size(product(rest)))), 1, 0)
    return scan_rows(node, [full([count], 0, "int64")], [columns], refined, [])[0][0]


CONVERTERS: Table = {
    "CenterCropPad": center_crop_pad,
    "Compress": compress,
    "Gather": gather,
    "GatherElements": lambda node, x, indices: apply("gather_nd", x, _coordinates(x, indices, node["axis"])),
    "GatherND": gather_nd,
    "NonZero": non_zero,
    "OneHot": one_hot,
    "Pad": {1: from_attributes(pad, "pads", "value"), 11: pad},
    "ReverseSequence": reverse_sequence,
    "Scatter": scatter_elements,
    "ScatterElements": scatter_elements,
    "ScatterND": lambda node, x, indices, updates: _scattered(node, x, _coordinates_first(x, indices, 0), updates),
    "Slice": {1: from_attributes(slice_, "starts", "ends", "axes"), 10: slice_},
    "TensorScatter": tensor_scatter,
    "Trilu": triangle,
    "Unique": unique,
}

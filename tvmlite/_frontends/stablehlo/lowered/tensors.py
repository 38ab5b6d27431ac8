"""Converters of the tensor dialect."""

import math
from collections.abc import Sequence

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._frontends.common.axes import broadcast_to, pick, reshape, with_shape
from tvmlite._frontends.common.building import as_result, numbers, rank, size
from tvmlite._frontends.common.imported import shape_text
from tvmlite._frontends.mlir.syntax import DYNAMIC, Block, Ranked, outer_values
from tvmlite._frontends.stablehlo.lowered.linalg import generate
from tvmlite._frontends.stablehlo.shapes import dynamic_reshape, pad, zeros
from tvmlite._frontends.stablehlo.types import require_indices, require_one_dtype, require_scalar
from tvmlite._frontends.stablehlo.view import Attributes, OpView, Table
from tvmlite._graph.ir.build import call, dtype, shape, size_tensor
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size

_SLICE = ("static_offsets", "static_sizes", "static_strides")


def _lists(op: OpView, names: Sequence[str], count: int, operands: Sequence[Expr]) -> list[list[int | Expr]]:
    """Return some attributes of `count` integers, with the operands in the places that are left open."""
    lists: list[list[int | Expr]] = []
    gaps = []
    for name in names:
        # In 2022, a size or a width was left open by -1.
        marks = (DYNAMIC,) if name in ("static_offsets", "static_strides") else (DYNAMIC, -1)
        items = op.get(name, list, "a list of integers")
        lists.append([*Attributes({name: [0 if item in marks else item for item in items]}).integers(name, count)])
        gaps += [(lists[-1], axis) for axis, item in enumerate(items[:count]) if item in marks]
    require_indices(operands, len(gaps))
    for (entries, axis), operand in zip(gaps, operands):
        entries[axis] = operand
    return lists


def _sizes(op: OpView, items: Sequence[int | Expr]) -> list[Size]:
    return [item if isinstance(item, int) else op.sizes(item, 1)[0] for item in items]


def _scalars(items: Sequence[Size | Expr]) -> list[Expr]:
    return [item if isinstance(item, Expr) else size_tensor([item], "int64", ()) for item in items]


def _result_shape(op: OpView, operands: Sequence[Expr]) -> list[Size]:
    """Return the shape of the result, whose dynamic sizes are `operands`."""
    require_indices(operands, op.result.shape.count(None))
    rest = iter(operands)
    return _sizes(op, [next(rest) if stated is None else stated for stated in op.result.shape])


def _dim(op: OpView, x: Expr, axis: Expr) -> Expr:
    require_indices([axis], 1)
    known = numbers(axis)
    if known is not None and 0 <= known[0] < rank(x):
        return size_tensor([shape(x)[known[0]]], "int64", ())
    return pick(size_tensor(shape(x)), axis)


def _extract(op: OpView, x: Expr, *indices: Expr) -> Expr:
    require_indices(indices, rank(x))
    return op.importer.reads.add(x, call("slices.element", x, indices)) if indices else x


def _insert(op: OpView, value: Expr, x: Expr, *indices: Expr) -> Expr:
    require_indices(indices, rank(x))
    require_scalar(value, dtype(x), "the value")
    return call("slices.with_element", x, value, indices, op.importer.reads.of(x)) if indices else value


def _from_elements(op: OpView, *elements: Expr) -> Expr:
    if len(elements) != math.prod(op.static_shape):
        raise TVMValueError(f"{op.result} needs {math.prod(op.static_shape)} elements, got {len(elements)}")
    scalars = [require_scalar(element, op.dtype, "each element") for element in elements]
    if len(scalars) <= 1:
        return reshape(scalars[0], op.static_shape) if scalars else zeros(op.static_shape, op.dtype)
    return reshape(call("stack", scalars, axis=0), op.static_shape)


def _kept_axes(sizes: Sequence[int | Expr], reduced: Sequence[Size | None]) -> list[int]:
    """Return the axes of a slice that a tensor of the shape `reduced` has. The others must have the constant size 1."""
    kept: list[int] = []
    for axis, length in enumerate(sizes):
        spare = len(sizes) - axis > len(reduced) - len(kept)
        is_wanted = len(kept) < len(reduced) and reduced[len(kept)] == 1
        if not (spare and isinstance(length, int) and length == 1 and not is_wanted):
            kept.append(axis)
    if len(kept) != len(reduced):
        lengths = shape_text(length if isinstance(length, int) else None for length in sizes)
        raise TVMTypeError(f"a slice of the sizes {lengths} cannot have the shape {shape_text(reduced)}")
    return kept


def _extract_slice(op: OpView, x: Expr, *operands: Expr) -> Expr:
    offsets, stated, steps = _lists(op, _SLICE, rank(x), operands)
    sizes, strides = _sizes(op, stated), _sizes(op, steps)
    if not operands and all(number > 0 for number in (*sizes, *strides)):
        starts = _sizes(op, offsets)
        limits = [start + (length - 1) * stride + 1 for start, length, stride in zip(starts, sizes, strides)]
        part = call("slicing.exact", x, starts=starts, limits=limits, strides=strides)
    else:
        part = call("slices.extract", x, _scalars(offsets), sizes=sizes, strides=strides)
    return op.importer.reads.add(x, reshape(part, [sizes[axis] for axis in _kept_axes(stated, op.result.shape)]))


def _insert_slice(op: OpView, update: Expr, x: Expr, *operands: Expr) -> Expr:
    require_one_dtype(x, update)
    offsets, stated, steps = _lists(op, _SLICE, rank(x), operands)
    declared = op.operation.operands[0].type
    kept = _kept_axes(stated, declared.shape if isinstance(declared, Ranked) else shape(update))
    sizes = _sizes(op, stated)
    block = reshape(with_shape(update, [sizes[axis] for axis in kept], "the source"), sizes)
    if not rank(x):
        return block
    return call("slices.insert", x, block, _scalars(offsets), op.importer.reads.of(x), strides=_sizes(op, steps))


def _groups(op: OpView, few: int, many: int) -> list[slice]:
    """Return for each of `few` axes the run of `many` axes that it corresponds to."""
    groups = op.get("reassociation", list, "a list of lists of axes")
    is_valid = len(groups) == few and all(isinstance(group, list) and group for group in groups)
    if not is_valid or (few and [axis for group in groups for axis in group] != list(range(many))):
        raise TVMValueError(f"the reassociation must divide {many} axes into {few} runs, got {groups}")
    return [slice(int(group[0]), int(group[-1]) + 1) for group in groups]


def _collapse_shape(op: OpView, x: Expr) -> Expr:
    return reshape(x, [size(math.prod(shape(x)[run])) for run in _groups(op, len(op.result.shape), rank(x))])


def _expand_shape(op: OpView, x: Expr, *operands: Expr) -> Expr:
    stated = op.result.shape
    runs = _groups(op, rank(x), len(stated))
    if "static_output_shape" in op.attributes:
        sizes = _sizes(op, *_lists(op, ["static_output_shape"], len(stated), operands))
    else:
        sizes = [1 if length is None else length for length in stated]
        for run, whole in zip(runs, shape(x)):
            if stated[run].count(None) > 1:
                raise TVMValueError("with several dynamic sizes in a run, the output_shape must be given")
            if None in stated[run]:
                sizes[stated.index(None, run.start)] = size(whole // (math.prod(sizes[run]) or 1))
    return reshape(with_shape(x, [size(math.prod(sizes[run])) for run in runs], "the source"), sizes)


def _pad(op: OpView, x: Expr, *operands: Expr) -> Expr:
    low, high = (_sizes(op, widths) for widths in _lists(op, ("static_low", "static_high"), rank(x), operands))
    (region,) = op.regions(1)
    if set(region.arguments).isdisjoint(outer_values([Block([], region.operations), *region.later])):
        value = as_result(op.run(region, _scalars([0] * rank(x))))
        return pad(x, require_scalar(value, dtype(x), "the padding"), low, high, [0] * rank(x))
    background = generate(op, [size(a + length + b) for a, length, b in zip(low, shape(x), high)])
    return call("slices.insert", background, x, _scalars(low), strides=[1] * rank(x))


def _concat(op: OpView, first: Expr, *others: Expr) -> Expr:
    require_one_dtype(first, *others)
    return call("concatenate", [first, *others], axis=op.axis("dim", rank(first)))


def _splat(op: OpView, value: Expr, *sizes: Expr) -> Expr:
    return broadcast_to(require_scalar(value, op.dtype, "the value"), _result_shape(op, sizes))


def _buffer_size(op: OpView, x: Expr) -> Expr:
    return size_tensor([shape(x)[op.axis("index", rank(x))]], "int64", ())


CONVERTERS: Table = {
    **dict.fromkeys(
        ("tensor.empty", "linalg.init_tensor"), lambda op, *sizes: zeros(_result_shape(op, sizes), op.dtype)
    ),
    "hal.buffer_view.dim": _buffer_size,
    "tensor.collapse_shape": _collapse_shape,
    "tensor.concat": _concat,
    "tensor.dim": _dim,
    "tensor.expand_shape": _expand_shape,
    "tensor.extract": _extract,
    "tensor.extract_slice": _extract_slice,
    "tensor.from_elements": _from_elements,
    "tensor.generate": lambda op, *sizes: generate(op, _result_shape(op, sizes)),
    "tensor.insert": _insert,
    "tensor.insert_slice": _insert_slice,
    "tensor.pad": _pad,
    "tensor.rank": lambda op, x: size_tensor([rank(x)], "int64", ()),
    "tensor.reshape": dynamic_reshape,
    "tensor.splat": _splat,
}

"""Operators that make tensors, report shapes, or lay out the same elements in another way."""

from collections.abc import Callable, Sequence
from functools import partial

from tvmlite._core.arith.indices import product
from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.expr import Mul, PrimExpr
from tvmlite._core.ir.intrinsics import select
from tvmlite._core.ir.operators import as_index, maximum
from tvmlite._core.ir.walk import post_order
from tvmlite._frontends.common.axes import axis_of, flat, pick, positions, reshape, scalar, transpose
from tvmlite._frontends.common.building import apply, cast, constant, full, is_float, numbers, rank, size
from tvmlite._frontends.onnx.reading import Unsupported, element_type
from tvmlite._frontends.onnx.view import Maybe, NodeView, Table, from_attributes, in_float32, is_given
from tvmlite._graph.ir.build import dtype, fields_of, shape, size_tensor
from tvmlite._graph.ir.known_values import known_values
from tvmlite._graph.ir.nodes import Expr, If
from tvmlite._graph.ir.symbols import is_large
from tvmlite._ops.base.registry import Size
from tvmlite._ops.base.shapes import proves
from tvmlite._ops.tensor.reshape import COPY, INFER

_CONSTANT_FORMS = {
    "value": None, "sparse_value": None, "value_float": "float32", "value_floats": "float32", "value_int": "int64",
    "value_ints": "int64",
}  # fmt: skip


def length(vector: Expr) -> int:
    """Return the number of elements of a list of axes or bounds."""
    (count,) = shape(flat(vector))
    if not isinstance(count, int):
        raise Unsupported("with a number of axes that only a run decides")
    return count


def equal_parts(x: Expr, count: int, axis: int = -1) -> list[Expr]:
    return fields_of(apply("split", x, indices_or_sections=count, axis=axis))


def axis_mask(axes: Expr, count: int) -> Expr:
    """Return for each of `count` axes whether `axes` lists it."""
    return apply("sizes.spread", full([length(axes)], True, "bool"), flat(axes), full([count], False, "bool"))


def without_axes(node: NodeView, x: Expr, axes: Expr) -> Expr:
    """Return `x` without `axes`, which have length 1."""
    known = numbers(axes)
    if known is not None:
        return apply("squeeze", x, axis=tuple(known)) if known else x
    sizes = apply("sizes.drop", size_tensor(shape(x)), axis_mask(axes, rank(x)), count=length(axes))
    return reshape(x, node.sizes(sizes))


def with_axes(node: NodeView, x: Expr, axes: Expr) -> Expr:
    """Return `x` with new `axes` of length 1, which count as in the result."""
    known, count = numbers(axes), rank(x) + length(axes)
    if known is None:
        return reshape(x, node.sizes(apply("sizes.insert_ones", size_tensor(shape(x)), axis_mask(axes, count))))
    sizes = list(shape(x))
    for axis in sorted(axis_of(axis, count) for axis in known):
        sizes.insert(axis, 1)
    return reshape(x, sizes)


def on_axis(axis: Expr, count: int, convert: Callable[[int], Expr]) -> Expr:
    """Return `convert(axis)` for one of `count` axes, by branching if `axis` is not known."""
    known = numbers(axis)
    if known is not None:
        return convert(axis_of(known[0], count))
    mask, last = axis_mask(axis, count), count - 1
    result = convert(last)
    for candidate in range(last):
        result = If(pick(mask, candidate), convert(candidate), result)
    return result


def literal(node: NodeView) -> Expr:
    if len(node.attributes) != 1:
        raise TVMValueError(f"it needs exactly one attribute, got {list(node.attributes)}")
    ((name, value),) = node.attributes.items()
    if name not in _CONSTANT_FORMS:
        raise Unsupported("on string")
    return constant(value, _CONSTANT_FORMS[name])


def constant_of_shape(node: NodeView, sizes: Expr) -> Expr:
    value = constant(0, "float32") if node["value"] is None else constant(node["value"].reshape(()))
    return apply("full", value, shape=tuple(node.sizes(sizes)), dtype=dtype(value))


def eye_like(node: NodeView, x: Expr) -> Expr:
    rows, columns = shape(x)
    on_diagonal = apply("equal", positions(columns) - positions(rows, 0, 2), node["k"])
    return cast(on_diagonal, element_type(node["dtype"]) if node["dtype"] else dtype(x))


def arange(node: NodeView, *bounds: Expr) -> Expr:
    known = [values for values in map(known_values, bounds) if values is not None]
    element = dtype(bounds[0])
    if len(known) < len(bounds):
        # ONNX Runtime and the reference count the steps in float64.
        wide = "float64" if is_float(bounds[0]) else element
        return apply("dyn.arange", *(scalar(cast(bound, wide)) for bound in bounds), dtype=element)
    (start,), (stop,), (step,) = known
    return apply("arange", start=start, stop=stop, step=step, dtype=element)


def reshape_by_codes(node: NodeView, x: Expr, codes: Expr) -> Expr:
    known, allowzero = known_values(codes), bool(node["allowzero"])
    if known is None:
        return apply("dyn.reshape", x, codes, allowzero=allowzero)
    if any(isinstance(code, int) and code < -1 for code in known):
        raise TVMValueError(f"each entry of the shape must be at least -1, got {known}")
    sizes = _decoded(shape(x), known, allowzero)
    if any(is_large(as_index(new)) and new is not code for new, code in zip(sizes, known)):
        # Each formula holds all the old sizes, so along a chain of reshapes they would multiply.
        return apply("dyn.reshape", x, codes, allowzero=allowzero)
    return apply("reshape", x, newshape=tuple(sizes), allowzero=True)


def _decoded(old: Sequence[Size], codes: Sequence[Size], allowzero: bool) -> list[Size]:
    """Return a new shape in which only a constant -1 is still a code, although computed entries may be 0 or -1 too."""

    def copied(axis: int, code: Size) -> Size:
        if isinstance(code, int):
            if code == COPY and axis >= len(old):
                raise TVMValueError(f"the shape {codes} copies axis {axis}, but the data has {len(old)} axes")
            return old[axis] if code == COPY else code
        # Exporters multiply the data's own sizes, and mean that as a size even at 0. Keeping it plain lets it cancel.
        is_plain = proves(code > 0) or _is_product_of(code, old)
        return code if is_plain or axis >= len(old) else size(select(code == COPY, old[axis], code))

    sizes = list(codes) if allowzero else [copied(axis, code) for axis, code in enumerate(codes)]
    if any(isinstance(code, int) and code == INFER for code in codes):
        return sizes

    def inferred(axis: int, code: Size) -> Size:
        if not isinstance(code, PrimExpr) or proves(code >= 0):
            return sizes[axis]
        others = product([*sizes[:axis], *sizes[axis + 1 :]])
        return size(select(code == INFER, product(old) // maximum(others, 1), sizes[axis]))

    return [inferred(axis, code) for axis, code in enumerate(codes)]


def _is_product_of(code: PrimExpr, sizes: Sequence[Size]) -> bool:
    """Return whether `code` is a product of positive constants and factors of `sizes`."""
    own = {id(node) for node in post_order(list(map(as_index, sizes)), _is_factor)}
    return all(id(node) in own or proves(node > 0) for node in filter(_is_factor, post_order(code, _is_factor)))


def _is_factor(node: PrimExpr) -> bool:
    return not isinstance(node, Mul)


def flatten(node: NodeView, x: Expr) -> Expr:
    axis = node["axis"] if node["axis"] == rank(x) else axis_of(node["axis"], rank(x))
    return reshape(x, (size(product(shape(x)[:axis])), size(product(shape(x)[axis:]))))


def squeeze(node: NodeView, x: Expr, axes: Maybe = None) -> Expr:
    if is_given(axes):
        return without_axes(node, x, axes)
    if all(isinstance(extent, int) for extent in shape(x)):
        return reshape(x, [extent for extent in shape(x) if extent != 1])
    return apply("reshape.squeeze_all", x)


def concat(node: NodeView, *parts: Expr) -> Expr:
    # Exporters join onto an empty vector where they mean nothing.
    filled = [part for part in parts if shape(part) != (0,)] or parts
    return filled[0] if len(filled) == 1 else apply("concatenate", filled, axis=node["axis"])


def split(node: NodeView, x: Expr, lengths: Maybe = None) -> tuple[Expr, ...]:
    axis, count = axis_of(node["axis"], rank(x)), node.get("num_outputs", len(node.outputs))
    if is_given(lengths):
        sizes = node.sizes(lengths)
    elif count != len(node.outputs):
        raise TVMValueError(f"num_outputs is {count}, but the node has {len(node.outputs)} outputs")
    else:
        each = size((shape(x)[axis] + count - 1) // count)
        sizes = [*[each] * (count - 1), size(shape(x)[axis] - each * (count - 1))]
    return tuple(fields_of(apply("split_by_lengths", x, lengths=tuple(sizes), axis=axis)))


def tile(node: NodeView, x: Expr, repeats: Expr) -> Expr:
    if length(repeats) != rank(x):
        raise TVMValueError(f"it needs one count for each of {rank(x)} axes, got {length(repeats)}")
    if not rank(x):
        return x
    if known_values(repeats) is None:
        return apply("dyn.tile", x, flat(repeats))
    return apply("tile", x, reps=tuple(node.sizes(repeats)))


def moving_blocks(name: str, node: NodeView, x: Expr) -> Expr:
    return apply(name, x, block_size=node["blocksize"], mode=node.get("mode", "DCR"))


CONVERTERS: Table = {
    "Concat": concat,
    "Constant": literal,
    "ConstantOfShape": constant_of_shape,
    "DepthToSpace": partial(moving_blocks, "nn.depth_to_space"),
    "Expand": lambda node, x, sizes: apply("broadcast.expand", x, shape=tuple(node.sizes(sizes))),
    "EyeLike": eye_like,
    "Flatten": flatten,
    "Range": in_float32(arange),
    "Reshape": reshape_by_codes,
    "Shape": lambda node, x: size_tensor(shape(x)[node["start"] : node["end"]]),
    "Size": lambda node, x: size_tensor([size(product(shape(x)))], shape=()),
    "SpaceToDepth": partial(moving_blocks, "nn.space_to_depth"),
    "Split": {1: from_attributes(split, "split"), 13: split},
    "Squeeze": {1: from_attributes(squeeze, "axes"), 13: squeeze},
    "Tile": tile,
    "Transpose": lambda node, x: transpose(x, *node.get("perm", reversed(range(rank(x))))),
    "Unsqueeze": {1: from_attributes(with_axes, "axes"), 13: with_axes},
}
LIMITS = {"Squeeze": "Without `axes`, a call is refused if a size that only the call decides is 1."}

"""Converters of slices, gathers and scatters."""

from collections.abc import Sequence

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import pick, with_shape
from tvmlite._frontends.common.building import apply, is_same, rank, size
from tvmlite._frontends.stablehlo.regions import Combiner
from tvmlite._frontends.stablehlo.sorting import first_of_sort
from tvmlite._frontends.stablehlo.types import require_one_dtype
from tvmlite._frontends.stablehlo.view import OpView, Table
from tvmlite._graph.ir.build import call, fields_of, shape
from tvmlite._graph.ir.known_values import known_values
from tvmlite._graph.ir.nodes import Call, Expr, is_operator_call
from tvmlite._ops.base.registry import Size
from tvmlite._ops.tensor.indexing import IndexMap

# The names of the first four fields of an IndexMap.
_GATHER = ["offset_dims", "collapsed_slice_dims", "operand_batching_dims", "start_indices_batching_dims"]
_SCATTER = ["update_window_dims", "inserted_window_dims", "input_batching_dims", "scatter_indices_batching_dims"]
_BOUNDS = ("start_indices", "limit_indices", "strides")


def _section(op: OpView, x: Expr, starts: Sequence[Size], limits: Sequence[Size], strides: Sequence[Size]) -> Expr:
    if all(is_same(start, 0) and is_same(stride, 1) for start, stride in zip(starts, strides)):
        x = first_of_sort(op, x, limits)
        if all(map(is_same, limits, shape(x))):
            return x
    return call("slicing.exact", x, starts=starts, limits=limits, strides=strides)


def _real_dynamic_slice(op: OpView, x: Expr, start: Expr, limit: Expr, stride: Expr) -> Expr:
    strides = op.sizes(stride, rank(x))
    if not rank(x) or (known_values(start) is not None and known_values(limit) is not None):
        return _section(op, x, op.sizes(start, rank(x)), op.sizes(limit, rank(x)), strides)
    if any(isinstance(step, int) and step < 1 for step in strides):
        raise TVMValueError(f"the strides must be positive, got {strides}")
    # JAX adds sizes that are known to a start that is not.
    terms = limit.args if isinstance(limit, Call) and is_operator_call(limit, "add") else []
    is_sum = terms and terms[0] is start and shape(terms[1]) == shape(start)
    spans = op.sizes(terms[1] if is_sum else apply("subtract", limit, start), rank(x))
    sizes = [size((span + step - 1) // step) for span, step in zip(spans, strides)]
    start = with_shape(start, [rank(x)], "the start indices")
    return call("hlo.dynamic_slice", x, [pick(start, axis) for axis in range(rank(x))], sizes=sizes, strides=strides)


def _dynamic_slice(op: OpView, x: Expr, *starts: Expr) -> Expr:
    sizes = op.integers("slice_sizes", rank(x))
    if all(not rank(start) and known_values(start) == [0] for start in starts) and len(starts) == rank(x):
        return _section(op, x, [0] * rank(x), sizes, [1] * rank(x))
    return call("hlo.dynamic_slice", x, starts, sizes=sizes, strides=[1] * rank(x))


def _dynamic_update_slice(op: OpView, x: Expr, update: Expr, *starts: Expr) -> Expr:
    require_one_dtype(x, update)
    return call("hlo.dynamic_update_slice", x, update, starts) if rank(x) or starts else update


def _index_map(op: OpView, attribute: str, *names: str) -> IndexMap:
    numbers = op.group(attribute)
    lists = [numbers.integers(name) if name in numbers.attributes else [] for name in names]
    return IndexMap._make([*lists, numbers.integer("index_vector_dim", 0)])


def _gather(op: OpView, x: Expr, indices: Expr, sizes: Sequence[Size]) -> Expr:
    layout = _index_map(op, "dimension_numbers", *_GATHER, "start_index_map")
    gathered = call("hlo.gather", x, indices, axes=layout, sizes=sizes)
    given = known_values(indices) if rank(indices) == 1 and layout.vector_axis == 0 else None
    if given is None or layout.collapsed or not all(is_same(start, 0) for start in given):
        return gathered
    # This is how JAX takes the first elements of a dynamic shape, which may make a top-k.
    return _section(op, x, [0] * rank(x), sizes, [1] * rank(x))


def _torch_index_select(op: OpView, x: Expr, indices: Expr) -> Expr:
    return call("take", x, indices, axis=op.integer("dim"), batch_dims=op.integer("batch_dims"), mode="clip")


def _scatter(op: OpView, *operands: Expr) -> Sequence[Expr]:
    count = len(operands) // 2
    if not count or len(operands) % 2 == 0:
        raise TVMValueError(f"expected inputs, indices and as many updates, got {len(operands)} operands")
    body = Combiner(op, op.body(), count)
    inputs, updates = (body.converted(part) for part in (operands[:count], operands[count + 1 :]))
    layout = _index_map(op, "scatter_dimension_numbers", *_SCATTER, "scatter_dims_to_operand_dims")
    return fields_of(call("hlo.scatter", inputs, operands[count], updates, axes=layout, combine=body.function()))


CONVERTERS: Table = {
    "dynamic_gather": lambda op, x, indices, sizes: _gather(op, x, indices, op.sizes(sizes, rank(x))),
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "gather": lambda op, x, indices: _gather(op, x, indices, op.integers("slice_sizes", rank(x))),
    "real_dynamic_slice": _real_dynamic_slice,
    "scatter": _scatter,
    "slice": lambda op, x: _section(op, x, *(op.integers(name, rank(x)) for name in _BOUNDS)),
    "torch_index_select": _torch_index_select,
}

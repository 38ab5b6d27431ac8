"""Non-maximum suppression: dropping the boxes that overlap better ones. Only boxes above a threshold are sorted."""

from collections.abc import Callable

from tvmlite._core.arith.indices import product
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of, if_then_else, select
from tvmlite._core.ir.operators import as_index, cast, const, maximum, minimum
from tvmlite._ops.base.arguments import as_int, require_rank, require_shape
from tvmlite._ops.base.broadcast import map_elements
from tvmlite._ops.base.dtypes import accumulator_dtype, require_floats, require_holds, require_integers
from tvmlite._ops.base.loops import Cell, loop_stage, share_of
from tvmlite._ops.base.registry import Arguments, Operand, Scalar, operator
from tvmlite._ops.base.requirements import check, choose, require
from tvmlite._ops.base.scalars import scalar_of
from tvmlite._ops.base.shapes import HUGE, Index, stage, unflatten_index
from tvmlite._ops.sorting.merge_sort import Records
from tvmlite._ops.sorting.order import by_value
from tvmlite._ops.sorting.ranking import SORT_WORK
from tvmlite._ops.tensor.elementwise import converted
from tvmlite._ops.tensor.reshape import reshape_exactly
from tvmlite._te.ir_builder import BufferVar, IRBuilder
from tvmlite._te.tensor import Tensor

# What stands for no box, in a list of positions and in each field of a row.
ABSENT = -1


def _span(boxes: BufferVar, box: PrimExpr, axis: int, centred: bool) -> tuple[PrimExpr, PrimExpr]:
    a, b = boxes[box * 4 + axis], boxes[box * 4 + axis + 2]
    return (a - b / 2, a + b / 2) if centred else (minimum(a, b), maximum(a, b))


def _shared_and_joint_areas(boxes: BufferVar, first: PrimExpr, second: PrimExpr, centred: bool) -> list[PrimExpr]:
    these, those = ([_span(boxes, box, axis, centred) for axis in (0, 1)] for box in (first, second))
    height, width = (maximum(minimum(a[1], b[1]) - maximum(a[0], b[0]), 0) for a, b in zip(these, those))
    areas = [(rows[1] - rows[0]) * (columns[1] - columns[0]) for rows, columns in (these, those)]
    return [height * width, sum(areas) - height * width]


@operator("boxes.suppress")
def suppress_boxes(
    boxes: Tensor,
    order: Tensor,
    eligible: Tensor,
    most: Tensor,
    threshold: Tensor,
    centred: bool,
    labels: Tensor | None = None,
    inclusive: bool = False,
) -> Tensor:
    """Return which entries of `order` are kept: up to `most` eligible ones that overlap no kept one before them.

    `boxes` has the shape (batch, boxes, 4). `order` ranks them for each class, in the shape (batch, classes, boxes).
    Two overlap if they share more than `threshold` of their union, or `inclusive` as much, and any `labels` are equal.
    """
    require_rank(order, 3, "the scores")
    batch, classes, count = order.shape
    require_shape(boxes, [batch, count, 4], "the boxes")

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (corners, ranked, allowed, limit, overlap, *kinds), (kept,) = inputs, outputs

        def overlaps(first: PrimExpr, second: PrimExpr) -> PrimExpr:
            shared, joint = _shared_and_joint_areas(corners, first, second, centred)
            is_enough = shared / joint >= overlap[0] if inclusive else shared / joint > overlap[0]
            return all_of(shared > 0, is_enough, *(kind[first] == kind[second] for kind in kinds))

        with ib.for_range(0, batch * classes, "row", kind="parallel") as row:
            chosen, found = ib.allocate("int64", (count,), "chosen"), Cell(ib, "found", 0)
            with ib.for_range(0, count, "rank") as rank:
                box = ib.let("box", row // classes * count + as_index(ranked[row * count + rank]))
                keep = Cell(ib, "keep", allowed[row * count + rank] & (found.value < limit[0]), "bool")
                other = Cell(ib, "other", 0)
                with ib.while_loop(keep.value & (other.value < found.value)):
                    keep.set(~overlaps(box, as_index(chosen[other.value])))
                    other.add(1)
                kept[row * count + rank] = keep.value
                with ib.if_scope(keep.value):
                    chosen[found.value] = cast(box, "int64")
                    found.add(1)

    inputs = [boxes, order, eligible, most, threshold, *([] if labels is None else [labels])]
    return loop_stage(inputs, [(order.shape, "bool")], write, "T_suppress")[0]


def _positions(wanted: Tensor) -> list[Tensor]:
    """Return the positions in each row at which `wanted` holds, followed by `ABSENT`, and how many there are."""
    *rows, length = wanted.shape
    require_holds("int32", length)

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (is_wanted,), (positions, counts) = inputs, outputs
        with share_of(ib, product(rows), length) as share, ib.for_range(*share, name="row") as row:
            found = Cell(ib, "found", 0)
            with ib.for_range(0, length) as i:
                positions[row * length + found.value] = cast(i, "int32")
                found.add(is_wanted[row * length + i])
            counts[row] = cast(found.value, "int32")
            with ib.for_range(as_index(found.snapshot()), length) as i:
                positions[row * length + i] = ABSENT

    return loop_stage([wanted], [(wanted.shape, "int32"), (rows, "int32")], write, "T_positions")


def _best_first(scores: Tensor, wanted: Tensor) -> Tensor:
    """Return the positions in each row at which `wanted` holds, by falling score, followed by `ABSENT`."""
    (*rows, length), order = scores.shape, by_value(ascending=False)

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (values, is_wanted), (positions,) = inputs, outputs
        with share_of(ib, product(rows), length * SORT_WORK) as share:
            records = Records(ib, order, [order.keys([values[0]])[0].dtype, "int32"], length)
            with ib.for_range(*share, name="row") as row:
                found = Cell(ib, "found", 0)
                with ib.for_range(0, length) as i, ib.if_scope(is_wanted[row * length + i]):
                    records.put(found.value, [*order.keys([values[row * length + i]]), i])
                    found.add(1)
                records.sort(found.value)
                with ib.for_range(0, length) as i:
                    positions[row * length + i] = ABSENT
                with ib.for_range(0, as_index(found.snapshot())) as i:
                    positions[row * length + i] = records.get(i)[-1]

    require_holds("int32", length)
    return loop_stage([scores, wanted], [(scores.shape, "int32")], write, "T_best_first")[0]


def _looked_up(positions: Tensor, read: Callable[..., PrimExpr], *fields: PrimExpr, absent: int = ABSENT) -> Tensor:
    """Return `read(row, position, *field)` for a matrix of `positions`, and `absent` where there is none."""

    def element(index: Index) -> PrimExpr:
        row, column, *field = index
        value = read(row, as_index(positions(row, column)), *field)
        return if_then_else(positions(row, column) != ABSENT, value, const(absent, value.dtype))

    return stage([*positions.shape, *fields], element, "T_looked_up")


def _field(data: Tensor, number: int, what: str) -> Callable[[Index], PrimExpr]:
    """Return what reads one number of each box, from data of the shape (batch, boxes, fields)."""
    require_rank(data, 3, "data")
    require_floats(data)
    field = as_int(number, what)
    require((field >= 0) & (field < data.shape[2]), "{0} names the field {1}, which a box lacks", what, field)
    return lambda index: data(*index, field)


def _has_class(data: Tensor, id_index: int) -> Callable[[Index], PrimExpr]:
    """Return what tells whether a box is valid by its class. With an `id_index` below 0, boxes have none."""
    if as_int(id_index, "id_index") < 0:
        return lambda index: const(True)
    label = _field(data, id_index, "id_index")
    return lambda index: label(index) >= 0


def _limits(most: PrimExpr, threshold: PrimExpr) -> tuple[Tensor, Tensor]:
    """Return TVM's limits for `suppress_boxes`. A negative count is no limit, and a threshold of 0 drops no box."""
    return (
        stage([], lambda _: cast(select(most < 0, HUGE, most), "int64"), "T_most"),
        stage([], lambda _: select(threshold > 0, threshold, 2), "T_threshold"),
    )


@operator("vision.get_valid_counts", scalars=("score_threshold",), count_results=lambda arguments: 3)
def get_valid_counts(data: Tensor, score_threshold: Scalar, id_index: int = 0, score_index: int = 1) -> list[Tensor]:
    """Return the number of boxes with a class and a score above the threshold, those boxes, and their positions.

    `data` has the shape (batch, boxes, fields). The last two results are filled up with -1.
    """
    score, has_class = _field(data, score_index, "score_index"), _has_class(data, id_index)
    least = cast(score_threshold, accumulator_dtype(data.dtype))
    positions, counts = _positions(stage(data.shape[:2], lambda i: (score(i) > least) & has_class(i), "T_is_valid"))
    return [counts, _looked_up(positions, data, data.shape[2]), positions]


@operator("dyn.vision.get_valid_counts", static_form="vision.get_valid_counts")
def dyn_valid_counts(data: Tensor, score_threshold: Tensor, id_index: int = 0, score_index: int = 1) -> list[Tensor]:
    """Return `vision.get_valid_counts` for a threshold that is a tensor."""
    return get_valid_counts(data, scalar_of(score_threshold, "score_threshold"), id_index, score_index)


@operator(
    "vision.non_max_suppression",
    scalars=("max_output_size", "iou_threshold"),
    count_results=lambda arguments: 2 if arguments["return_indices"] else None,
)
def non_max_suppression(
    data: Tensor,
    valid_count: Tensor,
    indices: Tensor,
    max_output_size: Operand = -1,
    iou_threshold: Operand = 0.5,
    force_suppress: bool = False,
    top_k: int = -1,
    coord_start: int = 2,
    score_index: int = 1,
    id_index: int = 0,
    return_indices: bool = True,
    invalid_to_bottom: bool = False,
) -> Tensor | list[Tensor]:
    """Return the `indices` of the boxes that overlap no better one of their class, and their number; or the boxes.

    The inputs are the results of `get_valid_counts`. Boxes come by falling score, with -1 for those that are dropped.
    `force_suppress` ignores the classes. An `iou_threshold` of 0 or less leaves the valid boxes as they are.
    """
    score, has_class = _field(data, score_index, "score_index"), _has_class(data, id_index)
    (batch, count, fields), real = data.shape, accumulator_dtype(data.dtype)
    require_integers(valid_count, "valid_count")
    require_shape(valid_count, [batch], "valid_count")
    edge = as_int(coord_start, "coord_start")
    require((edge >= 0) & (edge + 4 <= fields), "a box lacks the four fields from coord_start={0} on", edge)
    threshold = cast(scalar_of(iou_threshold, "iou_threshold"), real)
    most = select(threshold > 0, as_index(scalar_of(max_output_size, "max_output_size")), -1)
    considered = select(threshold > 0, top_k, count) if as_int(top_k, "top_k") > 0 else count

    def is_valid(index: Index) -> PrimExpr:
        valid = as_index(valid_count(index[0]))
        return index[1] < check(valid, (valid >= 0) & (valid <= count), "valid_count is {0}, of {1}", valid, count)

    def is_eligible(index: Index) -> PrimExpr:
        box = as_index(order(*index))
        return if_then_else((box != ABSENT) & (index[1] < considered), has_class([index[0], box]), False)

    scores = stage([batch, count], lambda index: select(threshold > 0, score(index), const(0, data.dtype)), "T_score")
    order = _best_first(scores, stage([batch, count], is_valid, "T_is_valid"))
    kept = suppress_boxes(
        stage([batch, count, 4], lambda index: cast(data(*index[:2], edge + index[2]), real), "T_corners"),
        reshape_exactly(order, [batch, 1, count]),
        stage([batch, count], is_eligible, "T_is_eligible"),
        *_limits(most, threshold),
        centred=False,
        labels=None if force_suppress or id_index < 0 else stage([batch, count], _field(data, id_index, ""), "T_class"),
        inclusive=True,
    )
    kept = reshape_exactly(kept, [batch, count])
    if not (return_indices or invalid_to_bottom):
        gapped = map_elements(lambda keep, box: select(keep, box, ABSENT), kept, order, name="T_kept")
        return _looked_up(gapped, data, fields)
    ranks, found = _positions(kept)
    if not return_indices:
        return _looked_up(ranks, lambda row, rank, field: data(row, order(row, rank), field), fields)
    require_integers(indices, "indices")
    require_shape(indices, [batch, count], "indices")
    chosen = _looked_up(ranks, lambda row, rank: cast(indices(row, order(row, rank)), "int32"))
    return [chosen, reshape_exactly(found, [batch, 1])]


def _count_selections(arguments: Arguments) -> int:
    return 2 if arguments["output_format"] == "onnx" else 3


@operator(
    "vision.all_class_non_max_suppression",
    scalars=("max_output_boxes_per_class", "iou_threshold", "score_threshold"),
    count_results=_count_selections,
)
def all_class_non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    max_output_boxes_per_class: Operand = -1,
    iou_threshold: Operand = -1.0,
    score_threshold: Operand = -1.0,
    output_format: str = "onnx",
) -> list[Tensor]:
    """Return the boxes that overlap no better one, for each class of `scores`, which is (batch, classes, boxes).

    "onnx" gives rows of (image, class, box), and their number. "tensorflow" gives for each image rows of (class, box),
    their scores, and their number. Zeros fill the rest. A limit of 0 or less, on the count or the overlap, is none.
    """
    choose("output_format", output_format, ("onnx", "tensorflow"))
    require_rank(scores, 3, "scores")
    require_floats(boxes)
    require_floats(scores)
    most = as_index(scalar_of(max_output_boxes_per_class, "max_output_boxes_per_class"))
    corners = converted(boxes, accumulator_dtype(boxes.dtype))
    least = cast(scalar_of(score_threshold, "score_threshold"), accumulator_dtype(scores.dtype))
    order = _best_first(scores, map_elements(lambda score: score > least, scores, name="T_is_valid"))
    eligible = map_elements(lambda box: box != ABSENT, order, name="T_is_eligible")
    limits = _limits(select(most > 0, most, -1), cast(scalar_of(iou_threshold, "iou_threshold"), corners.dtype))
    kept = suppress_boxes(corners, order, eligible, *limits, centred=False, inclusive=True)
    is_joined = output_format == "onnx"
    listed = list(scores.shape if is_joined else scores.shape[1:])
    places, found = _positions(reshape_exactly(kept, [1 if is_joined else scores.shape[0], product(listed)]))

    def selection(row: PrimExpr, place: PrimExpr) -> Index:
        *group, rank = [*([] if is_joined else [row]), *unflatten_index(place, listed)]
        return [*group, as_index(order(*group, rank))]

    def coordinate(row: PrimExpr, place: PrimExpr, field: PrimExpr) -> PrimExpr:
        image, label, box = selection(row, place)
        from_end = len(listed) - 1 - field
        return cast(select(from_end == 0, box, select(from_end == 1, label, image)), "int64")

    rows, found = _looked_up(places, coordinate, as_index(len(listed)), absent=0), converted(found, "int64")
    if is_joined:
        return [reshape_exactly(rows, rows.shape[1:]), found]
    return [rows, _looked_up(places, lambda row, place: scores(*selection(row, place)), absent=0), found]

"""Non-maximum suppression: dropping the boxes that overlap better ones. Only boxes above a threshold are sorted."""

from collections.abc import Callable, Sequence

from tvmlite._core.arith.indices import product
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of, if_then_else, max_value, select
from tvmlite._core.ir.operators import as_index, cast, const, maximum, minimum
from tvmlite._ops.base.arguments import as_int, require_rank, require_shape
from tvmlite._ops.base.broadcast import map_elements
from tvmlite._ops.base.dtypes import accumulator_dtype, require_floats, require_holds, require_integers
from tvmlite._ops.base.loops import Cell, loop_nest, loop_stage, share_of
from tvmlite._ops.base.registry import Arguments, Operand, Scalar, Size, operator
from tvmlite._ops.base.requirements import check, choose, require
from tvmlite._ops.base.scalars import scalar_of
from tvmlite._ops.base.shapes import HUGE, Index, simplify, stage, unflatten_index
from tvmlite._ops.sorting.merge_sort import Records
from tvmlite._ops.sorting.order import by_value
from tvmlite._ops.sorting.ranking import SORT_WORK, Row, select_before
from tvmlite._ops.tensor import reduce
from tvmlite._ops.tensor.elementwise import converted
from tvmlite._ops.tensor.reshape import reshape_exactly
from tvmlite._te.ir_builder import BufferVar, IRBuilder
from tvmlite._te.tensor import Tensor

# What stands for no box, in a list of positions and in each field of a row.
ABSENT = -1
# A box is compared with this many kept ones at once.
_LANES = 16
# At first, twice as many boxes as may be kept are put in order. If they run out, this many times more are.
_GROWTH = 8


class _Kept:
    """The boxes of one class that are kept so far, stored field by field."""

    def __init__(
        self, ib: IRBuilder, boxes: BufferVar, room: PrimExpr, centred: bool, labels: Sequence[BufferVar] = ()
    ) -> None:
        self._ib, self._boxes, self._centred, self._labels = ib, boxes, centred, labels
        self._fields = [ib.allocate(value.dtype, (room + _LANES,), "kept") for value in self._describe(as_index(0))]
        self.count = Cell(ib, "count", 0)

    def _describe(self, box: PrimExpr) -> list[PrimExpr]:
        """Return the top, bottom, left and right edges of a box, its area, and any label."""
        edges = []
        for axis in (0, 1):
            a, b = self._boxes[box * 4 + axis], self._boxes[box * 4 + axis + 2]
            edges += [a - b / 2, a + b / 2] if self._centred else [minimum(a, b), maximum(a, b)]
        return [*edges, (edges[1] - edges[0]) * (edges[3] - edges[2]), *(label[box] for label in self._labels)]

    def offer(self, box: PrimExpr, threshold: PrimExpr, inclusive: bool) -> PrimExpr:
        """Keep `box` unless it overlaps a kept one, and return whether it is kept."""
        ib, count = self._ib, as_index(self.count.snapshot())
        new = [ib.let("field", value) for value in self._describe(box)]
        overlaps, seen = Cell(ib, "overlaps", False, "bool"), Cell(ib, "seen", 0)
        with ib.while_loop(~overlaps.value & (seen.value < count)):
            first = as_index(seen.snapshot())
            with ib.for_range(0, _LANES, name="lane", kind="vectorize") as lane, ib.if_scope(first + lane < count):
                old = [field[first + lane] for field in self._fields]
                height, width = (minimum(new[n + 1], old[n + 1]) - maximum(new[n], old[n]) for n in (0, 2))
                shared = height * width
                ratio = shared / (new[4] + old[4] - shared)
                is_enough = ratio >= threshold if inclusive else ratio > threshold
                is_alike = [a == b for a, b in zip(new[5:], old[5:])]
                overlaps.set(overlaps.value | all_of(height > 0, shared > 0, is_enough, *is_alike))
            seen.add(_LANES)
        with ib.if_scope(~overlaps.value):
            for field, value in zip(self._fields, new):
                field[count] = value
            self.count.add(1)
        return ~overlaps.value


class _BestFirst:
    """Puts the wanted boxes of a row in order of falling score. The others are never sorted.

    `is_wanted` takes an element of each of `operands`, of which the first holds the scores.
    """

    def __init__(
        self, ib: IRBuilder, operands: Sequence[BufferVar], length: PrimExpr, is_wanted: Callable[..., PrimExpr]
    ) -> None:
        falling = by_value(ascending=False)
        key_dtype = falling.keys([operands[0][0]])[0].dtype
        # No float has this key.
        self._last = last = max_value(key_dtype)
        self._order = falling._replace(keys=lambda values: [select(is_wanted(*values), falling.keys(values)[0], last)])
        self._ib, self._operands, self._length = ib, operands, length
        self._records = Records(ib, self._order, [key_dtype, "int32"], length)

    def find(self, row: PrimExpr, most: PrimExpr) -> PrimExpr:
        """Order the `most` best boxes of a row, and return how many there are."""
        elements = Row(self._operands, self._order, row * self._length, as_index(1))
        return select_before(self._ib, elements, self._records, self._length, most, [self._last])

    def position(self, rank: Size) -> PrimExpr:
        return self._records.get(rank)[-1]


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

        with ib.for_range(0, batch * classes, "row", kind="parallel") as row:
            chosen = _Kept(ib, corners, count, centred, kinds)
            with ib.for_range(row * count, (row + 1) * count, "place") as place:
                kept[place] = const(False)
                with ib.if_scope(allowed[place] & (chosen.count.value < limit[0])):
                    box = ib.let("box", row // classes * count + as_index(ranked[place]))
                    kept[place] = chosen.offer(box, overlap[0], inclusive)

    inputs = [boxes, order, eligible, most, threshold, *([] if labels is None else [labels])]
    return loop_stage(inputs, [(order.shape, "bool")], write, "T_suppress")[0]


@operator("boxes.select")
def select_boxes(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor,
    threshold: Tensor,
    least: Tensor | None = None,
    centred: bool = False,
    inclusive: bool = False,
    room: Size | None = None,
) -> list[Tensor]:
    """Return for each class the positions of the boxes that `suppress_boxes` would keep, best first, and their number.

    `scores` is (batch, classes, boxes), and only those above `least` count. `ABSENT` fills each list up to `room`.
    """
    require_rank(scores, 3, "the scores")
    require_floats(scores)
    batch, classes, count = scores.shape
    require_shape(boxes, [batch, count, 4], "the boxes")
    require_holds("int32", count)
    width = count if room is None else simplify(minimum(count, as_index(room)))

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (corners, values, limits, overlap, *bars), (positions, counts) = inputs, outputs
        limit = ib.let("limit", maximum(minimum(as_index(limits[0]), width), 0))
        with share_of(ib, batch * classes, count) as share:
            best = _BestFirst(ib, [values], count, lambda score: all_of(True, *(score > bar[0] for bar in bars)))
            kept = _Kept(ib, corners, width, centred)
            with ib.for_range(*share, name="row") as row:
                kept.count.set(0)
                rank, asked = Cell(ib, "rank", 0), Cell(ib, "asked", 0)
                with ib.while_loop((kept.count.value < limit) & (rank.value == asked.value)):
                    asked.set(maximum(asked.value * _GROWTH, 2 * limit))
                    found = best.find(row, as_index(asked.snapshot()))
                    with ib.while_loop((kept.count.value < limit) & (rank.value < found)):
                        position = best.position(rank.value)
                        positions[row * width + kept.count.value] = position
                        kept.offer(row // classes * count + as_index(position), overlap[0], inclusive)
                        rank.add(1)
                counts[row] = kept.count.value
                with ib.for_range(as_index(kept.count.snapshot()), width) as i:
                    positions[row * width + i] = ABSENT

    inputs = [boxes, scores, most, threshold, *([] if least is None else [least])]
    return loop_stage(inputs, [([batch, classes, width], "int32"), ([batch, classes], "int64")], write, "T_select")


def _count_selected(positions: Tensor, counts: Tensor) -> Tensor:
    return reshape_exactly(reduce.sum(counts), [1])


@operator("boxes.list_selected", sizes=_count_selected)
def list_selected(positions: Tensor, counts: Tensor, *, sizes: Sequence[Size]) -> Tensor:
    """Return the results of `select_boxes` as rows of (image, class, box)."""
    batch, classes, width = positions.shape

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (boxes, lengths), (rows,), listed = inputs, outputs, Cell(ib, "listed", 0)
        with loop_nest(ib, [batch, classes]) as (image, label):
            row = image * classes + label
            with ib.for_range(0, as_index(lengths[row]), name="rank") as rank:
                for field, value in enumerate([image, label, boxes[row * width + rank]]):
                    rows[3 * listed.value + field] = cast(value, "int64")
                listed.add(1)

    return loop_stage([positions, counts], [([sizes[0], 3], "int64")], write, "T_listed", in_bounds=False)[0]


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
    *rows, length = scores.shape

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (positions,) = outputs
        with share_of(ib, product(rows), length * SORT_WORK) as share:
            best = _BestFirst(ib, inputs, length, lambda score, is_wanted: is_wanted)
            with ib.for_range(*share, name="row") as row:
                found = best.find(row, length)
                with ib.for_range(0, found) as i:
                    positions[row * length + i] = best.position(i)
                with ib.for_range(found, length) as i:
                    positions[row * length + i] = ABSENT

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
    limits = _limits(select(most > 0, most, -1), cast(scalar_of(iou_threshold, "iou_threshold"), corners.dtype))
    order, _ = select_boxes(corners, scores, *limits, stage([], lambda _: least, "T_least"), inclusive=True)
    kept = map_elements(lambda box: box != ABSENT, order, name="T_is_kept")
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

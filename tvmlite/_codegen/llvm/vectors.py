"""Vectors of any length, held as parts whose lengths are powers of two.

LLVM takes other lengths apart lane by lane between blocks, and aborts on some. So 45 lanes are 32 and 16, of which
the last three are padding: they hold some harmless number, and reach neither memory nor a reduction.
"""

import operator
from collections.abc import Sequence
from functools import cache, partial, reduce
from itertools import accumulate

from tvmlite._codegen.llvm.arithmetic import Arithmetic
from tvmlite._codegen.llvm.values import Value, constant, constants, padded, power_of_two
from tvmlite._core.ir.dtype import BOOL, INT32, INT64, DType
from tvmlite._core.ir.expr import Add, Min, Mul

Parts = list[Value]

_MAX_PART_LANES = 64


class Vectors:
    """The operations that cross lanes. A register holds `native_lanes` of 32 bits."""

    def __init__(self, arithmetic: Arithmetic, native_lanes: int) -> None:
        self._arithmetic, self._function, self._native_lanes = arithmetic, arithmetic.function, native_lanes

    def layout(self, lanes: int) -> tuple[range, ...]:
        """Return the lanes of each part, padding included."""
        return _partition(lanes, self._native_lanes)

    def filled(self, dtype: DType, number: float) -> Parts:
        return [constant(dtype.with_lanes(len(part)), number) for part in self.layout(dtype.lanes)]

    def broadcast(self, scalar: Value, lanes: int) -> Parts:
        return [self._function.splat(scalar, len(part)) for part in self.layout(lanes)]

    def broadcast_lane(self, scalar: Value, lanes: int) -> Parts:
        """Broadcast through a lane of a register, from which a multiplication can read at no cost.

        The freeze keeps LLVM from loading into all lanes instead, which takes a vector unit.
        """
        function, register = self._function, scalar.type.with_lanes(self._native_lanes * 32 // scalar.type.bits)
        vector = function.insert(Value(register, "poison"), scalar, 0)
        vector = function.pure(register, f"freeze {vector.typed}", vector)
        return [function.shuffle(vector, [0] * len(part)) for part in self.layout(lanes)]

    def ramp(self, base: Value, stride: Value, lanes: int) -> Parts:
        function, parts = self._function, []
        for part in self.layout(lanes):
            if stride.constant is None:
                steps = function.binary("mul", function.splat(stride, len(part)), _steps(base.type, part, 1))
            else:
                steps = _steps(base.type, part, int(stride.constant))
            if base.constant != 0:
                steps = function.binary("add", function.splat(base, len(part)), steps)
            parts.append(steps)
        return parts

    def compare_ramp(self, relation: str, base: Value, stride: int, lanes: int, limit: Value, is_near: bool) -> Parts:
        """Compare each lane of a short ramp of indices with `limit`, by their distances from `base`, in 32 bits.

        `is_near` says that the distance of `limit` is known to fit.
        """
        function, layout = self._function, self.layout(lanes)
        if base.constant is not None and limit.constant is not None:
            holds, gap = getattr(operator, relation), limit.constant - base.constant
            return [constants(BOOL.with_lanes(len(part)), [holds(n * stride, gap) for n in part]) for part in layout]
        if is_near:
            distance = function.binary("sub", limit, base)
        else:
            distance = function.intrinsic("smin", function.intrinsic("ssub.sat", limit, base), constant(INT64, 2**30))
            distance = function.intrinsic("smax", distance, constant(INT64, -(2**30)))
        distances = self.broadcast(self._arithmetic.cast(distance, INT32), lanes)
        return [
            self._arithmetic.compare(relation, _steps(INT32, part, stride), d) for part, d in zip(layout, distances)
        ]

    def whole(self, parts: Parts, lanes: int) -> Value:
        """Return one LLVM vector, with no padding."""
        return self._function.shuffle(self._function.concatenate(parts), range(lanes))

    def split(self, source: Value, lanes: int) -> Parts:
        """Return the first `lanes` lanes of one LLVM vector."""
        return [self._function.shuffle(source, [min(n, lanes - 1) for n in part]) for part in self.layout(lanes)]

    def shuffle(self, vectors: Sequence[Parts], lengths: Sequence[int], lanes: Sequence[int]) -> Parts:
        """Return the given `lanes` of `vectors` laid end to end."""
        sources = [
            (value, lane - part.start)
            for values, length in zip(vectors, lengths)
            for value, part in zip(values, self.layout(length))
            for lane in range(part.start, min(part.stop, length))
        ]
        last = len(lanes) - 1
        return [self._gather([sources[lanes[min(n, last)]] for n in part]) for part in self.layout(len(lanes))]

    def _gather(self, picks: list[tuple[Value, int]]) -> Value:
        """Return the vector of the given lane of each given value."""
        values = list(dict.fromkeys([value for value, _ in picks]))
        starts = dict(zip(values, accumulate([value.type.lanes for value in values], initial=0)))
        order = [starts[value] + lane for value, lane in picks]
        if len(values) == 2 and values[0].type is values[1].type and values[0].type.lanes > 1:
            return self._function.shuffle(values[0], order, values[1])
        return self._function.shuffle(self._function.concatenate(values), order)

    def reinterpret(self, parts: Parts, dtype: DType) -> Parts:
        """Return the same bits as another number of lanes."""
        source = self._function.concatenate(parts)
        lanes = source.type.lanes * source.type.bits // dtype.bits
        return self.split(self._arithmetic.reinterpret(source, dtype.with_lanes(lanes)), dtype.lanes)

    def reduce(self, kind: type, parts: Parts, lanes: int) -> Value:
        """Combine all lanes by the operator `kind`."""
        last, width = parts[-1], parts[-1].type.lanes
        used = lanes - self.layout(lanes)[-1].start
        if used < width and kind in (Add, Mul):
            zero = -0.0 if last.type.is_float else 0
            neutral = constant(last.type, 1 if kind is Mul else zero)
            last = self._function.shuffle(last, padded(used, width, width), neutral)
        elif used < width:
            last = self._function.shuffle(last, padded(used, width, 0))
        combine = partial(self._arithmetic.apply, kind)
        by_type: dict[DType, Value] = {}
        for part in (*parts[:-1], last):
            earlier = by_type.get(part.type)
            by_type[part.type] = part if earlier is None else combine(earlier, part)
        return reduce(combine, [self._arithmetic.reduce(kind, part) for part in by_type.values()])

    def at_first_failure(self, conditions: Parts, parts: Parts) -> Value:
        """Return the lane of `parts` that belongs to the first false one of `conditions`."""
        function = self._function
        mask, values = function.concatenate(conditions), function.concatenate(parts)
        if values.type.lanes == 1:
            return values
        numbers = _steps(INT32, range(mask.type.lanes), 1)
        lane = self._arithmetic.reduce(Min, function.select(mask, constant(numbers.type, mask.type.lanes), numbers))
        return function.pure(values.type.element, f"extractelement {values.typed}, {lane.typed}", values, lane)


@cache
def _partition(lanes: int, native: int) -> tuple[range, ...]:
    parts, start = [], 0
    while start < lanes:
        left = lanes - start
        count = power_of_two(left)
        # Padding may fill the last register, but never adds one.
        count = min(count if count - left < native else count // 2, _MAX_PART_LANES)
        parts.append(range(start, start + count))
        start += count
    return tuple(parts)


def _steps(dtype: DType, lanes: range, stride: int) -> Value:
    """Return the constant vector of each lane's number times `stride`."""
    span, least = 2**dtype.bits, dtype.min_value
    return constants(dtype.with_lanes(len(lanes)), [(lane * stride - least) % span + least for lane in lanes])

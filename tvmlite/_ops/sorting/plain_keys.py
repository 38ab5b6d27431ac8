"""Turns the elements of rows into the keys of the vector sort, and sorted keys into results."""

from collections.abc import Callable
from dataclasses import dataclass

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import infinity, max_value, min_value, select
from tvmlite._core.ir.operators import as_index, cast, const
from tvmlite._ops.base.loops import Cell, Rows
from tvmlite._ops.sorting.integers import first_failing
from tvmlite._ops.tensor.scalar_functions import extreme_key, from_extreme_key
from tvmlite._te.ir_builder import BufferVar, IRBuilder

# The most positions that fit beside a key of 32 bits.
MOST_POSITIONS = 2**32


def _signed(integer: PrimExpr) -> PrimExpr:
    """Return an int32 or an int64 that sorts as `integer` does."""
    dtype = f"int{max(integer.type.bits, 32)}"
    return cast(integer, dtype) ^ min_value(dtype) if integer.dtype == f"u{dtype}" else cast(integer, dtype)


def _from_signed(key: PrimExpr, dtype: str) -> PrimExpr:
    return cast(key ^ min_value(key.dtype) if dtype == f"u{key.dtype}" else key, dtype)


@dataclass
class PositionKeys:
    """Keys that hold an integer of up to 32 bits above the position that it came from, so ties go to the earlier."""

    integer_at: Callable[[PrimExpr, PrimExpr], PrimExpr]
    put_position: Callable[[PrimExpr, PrimExpr, PrimExpr], None]
    dtype = "int64"

    def key(self, row: PrimExpr, position: PrimExpr) -> PrimExpr:
        return cast(_signed(self.integer_at(row, position)), "int64") << 32 | cast(position, "int64")

    def put(self, row: PrimExpr, rank: PrimExpr, key: PrimExpr) -> None:
        self.put_position(row, rank, key & const(MOST_POSITIONS - 1, "int64"))

    def finish(self, row: PrimExpr, sorted_key: Callable[[PrimExpr], PrimExpr]) -> None:
        pass


@dataclass
class ValueKeys:
    """Keys that hold every bit of a value, and nothing else."""

    ib: IRBuilder
    source: BufferVar
    result: BufferVar
    rows: Rows
    length: PrimExpr
    ascending: bool

    @property
    def dtype(self) -> str:
        return f"int{max(get_dtype(self.source.dtype).bits, 32)}"

    def key(self, row: PrimExpr, position: PrimExpr) -> PrimExpr:
        return self._encode(self.source[self._at(row, position)])

    def put(self, row: PrimExpr, rank: PrimExpr, key: PrimExpr) -> None:
        self.result[self._at(row, rank)] = self._decode(key)

    def finish(self, row: PrimExpr, sorted_key: Callable[[PrimExpr], PrimExpr]) -> None:
        """Zeros are equal, and so are NaNs, but their keys may differ. Put such values back in the row's order."""
        ib, dtype, length = self.ib, self.source.dtype, self.length
        if not get_dtype(dtype).is_float:
            return
        zero = self._encode(const(0, dtype))
        infinite = self._encode(infinity(dtype))
        if self.ascending:
            ties = [(zero - 1, zero), (infinite + 1, max_value(self.dtype))]
        else:
            ties = [(zero, zero + 1), (min_value(self.dtype), infinite - 1)]
        with ib.for_range(0, 2, name="tie") as tie:
            least, greatest = (ib.let("limit", select(tie == 0, *limits)) for limits in zip(*ties))
            first = first_failing(ib, 0, length, lambda rank: sorted_key(rank) < least)
            with ib.if_scope(first < length), ib.if_scope(sorted_key(first) <= greatest):
                end = first_failing(ib, first, length, lambda rank: sorted_key(rank) <= greatest)
                with ib.if_scope(sorted_key(first) != sorted_key(end - 1)):
                    self._copy_between(row, least, greatest, first, end)

    def _copy_between(self, row: PrimExpr, least: PrimExpr, greatest: PrimExpr, begin: PrimExpr, end: PrimExpr) -> None:
        """Fill the ranks from `begin` to `end` with the values whose keys lie within two limits."""
        ib = self.ib
        position, rank = Cell(ib, "position", 0), Cell(ib, "rank", begin)
        with ib.while_loop((rank.value < end) & (position.value < self.length)):
            value = ib.let("value", self.source[self._at(row, as_index(position.value))])
            key = ib.let("key", self._encode(value))
            # Any other value is written over, which is quicker than a branch.
            self.result[self._at(row, as_index(rank.value))] = value
            rank.add((key >= least) & (key <= greatest))
            position.add(1)

    def _at(self, row: PrimExpr, position: PrimExpr) -> PrimExpr:
        return self.rows.start(row, self.length) + position * self.rows.stride

    def _encode(self, value: PrimExpr) -> PrimExpr:
        key = _signed(extreme_key(value, is_maximum=True) if value.type.is_float else value)
        return key if self.ascending else ~key

    def _decode(self, key: PrimExpr) -> PrimExpr:
        dtype, rising = get_dtype(self.result.dtype), key if self.ascending else ~key
        if dtype.is_float:
            return from_extreme_key(cast(rising, f"int{dtype.bits}"), is_maximum=True, dtype=dtype.name)
        return _from_signed(rising, dtype.name)

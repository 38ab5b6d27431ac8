"""Accesses to the first bytes of a vector, for a CPU that has no masks. LLVM would give each lane a branch.

A length is a sum of powers of two, so 13 bytes of 16 are pieces of 8, 4 and 1, with one branch for each size of piece.
"""

from collections.abc import Callable
from functools import partial

from tvmlite._codegen.llvm.arithmetic import Arithmetic
from tvmlite._codegen.llvm.values import RegionKind, Value, constant
from tvmlite._core.ir.dtype import HANDLE, DType, get_dtype

_WORD_BYTES = 8


class LeadingBytes:
    """The `length` bytes at `pointer`: whole elements, and no more than the vector holds."""

    def __init__(self, arithmetic: Arithmetic, pointer: Value, length: Value) -> None:
        self._arithmetic, self._function = arithmetic, arithmetic.function
        self._pointer, self._length = pointer, length

    def load(self, dtype: DType, read: Callable[[Value, DType], Value]) -> Value:
        """Return a vector that has zeros after them. `read` makes a plain load."""
        function = self._function

        def in_pieces() -> Value:
            rest = constant(_piece_type(dtype.element.itemsize), 0)
            while rest.type.itemsize < dtype.itemsize:
                rest = self._after_piece(rest, read)
            return self._arithmetic.reinterpret(rest, dtype)

        is_whole, values, regions = self._has_piece(dtype.itemsize), [], []
        for way in partial(read, self._pointer, dtype), in_pieces:
            function.open(RegionKind.BRANCH)
            values.append(way())
            regions.append(function.close())
        return function.branch(is_whole, regions[0], regions[1], [(values[0], values[1])])[0]

    def store(self, vector: Value, write: Callable[[Value, Value], None]) -> None:
        """Set them to those of `vector`. `write` makes a plain store."""
        function, is_whole = self._function, self._has_piece(vector.type.itemsize)
        function.open(RegionKind.BRANCH)
        write(self._pointer, vector)
        whole = function.close()
        function.open(RegionKind.BRANCH)
        rest = self._arithmetic.reinterpret(vector, _piece_type(vector.type.itemsize))
        while rest.type.itemsize > vector.type.element.itemsize:
            rest = self._without_piece(rest, write)
        function.branch(is_whole, whole, function.close(), [])

    def _after_piece(self, rest: Value, read: Callable[[Value, DType], Value]) -> Value:
        """Return a value of twice the size, in which `rest` follows the piece of its own size, if there is one."""
        function, size = self._function, rest.type.itemsize
        has_piece, alone = self._has_piece(size), self._joined(rest, constant(rest.type, 0))
        function.open(RegionKind.BRANCH)
        both = self._joined(read(self._address(size), rest.type), rest)
        return function.branch(has_piece, function.close(), None, [(both, alone)])[0]

    def _without_piece(self, rest: Value, write: Callable[[Value, Value], None]) -> Value:
        """Store the first half of `rest`, if there is a piece of that size. Return the half that comes next."""
        function, size = self._function, rest.type.itemsize // 2
        has_piece, low = self._has_piece(size), self._half(rest, 0)
        function.open(RegionKind.BRANCH)
        write(self._address(size), low)
        high = self._half(rest, 1)
        return function.branch(has_piece, function.close(), None, [(high, low)])[0]

    def _has_piece(self, size: int) -> Value:
        return self._arithmetic.compare("ne", self._arithmetic.with_constant("and", self._length, size), 0)

    def _address(self, size: int) -> Value:
        """Return where the piece of `size` bytes starts, which is after all larger ones."""
        offset = self._arithmetic.with_constant("and", self._length, -2 * size)
        text = f"getelementptr i8, {self._pointer.typed}, {offset.typed}"
        return self._function.pure(HANDLE, text, self._pointer, offset)

    def _joined(self, low: Value, high: Value) -> Value:
        arithmetic, both = self._arithmetic, _piece_type(2 * low.type.itemsize)
        if both.lanes > 1:
            return self._function.concatenate([low, high])
        shifted = arithmetic.with_constant("shl", arithmetic.cast(high, both), low.type.bits)
        return self._function.binary("or", arithmetic.cast(low, both), shifted)

    def _half(self, value: Value, which: int) -> Value:
        half = _piece_type(value.type.itemsize // 2)
        if value.type.lanes > 1:
            return self._function.shuffle(value, range(which * half.lanes, (which + 1) * half.lanes))
        return self._arithmetic.cast(self._arithmetic.with_constant("lshr", value, which * half.bits), half)


def _piece_type(size: int) -> DType:
    """A small piece is one integer: LLVM would widen the lanes of a short vector."""
    word = min(size, _WORD_BYTES)
    return get_dtype(f"uint{8 * word}").with_lanes(size // word)

"""Loads and stores: plain, masked, strided and gathered."""

from collections.abc import Iterable
from dataclasses import dataclass

from tvmlite._codegen.llvm_arithmetic import Arithmetic
from tvmlite._codegen.llvm_function import padded
from tvmlite._codegen.llvm_values import Value, constant, constants, like, mangle, spell
from tvmlite._codegen.machine import Machine
from tvmlite._core.dtype import HANDLE, INT64, DType
from tvmlite._core.expr import Var

# Up to this stride, reading all that lies between the lanes is quicker than a gather.
_MAX_DENSE_STRIDE = 4


@dataclass(slots=True)
class Place:
    """Where the lanes of one value lie: `stride` elements apart from `pointer` on, or else at `offsets` from it."""

    data: Var
    pointer: Value
    stride: int = 1
    offsets: Value | None = None
    mask: Value | None = None


class Memory:
    """Emits accesses, and knows which loaded values are still good.

    `tags` has the alias tag of each storage that is distinct from all others. A pointer without one may point anywhere.
    """

    def __init__(self, arithmetic: Arithmetic, machine: Machine, tags: dict[Var, str]) -> None:
        self._arithmetic, self._function, self._machine, self._tags = arithmetic, arithmetic.function, machine, tags
        self._clock = 0
        self._all_written = 0
        self._written: dict[str, int] = {}

    def overwrite(self, storage: Iterable[Var] | None) -> None:
        """Forget what was loaded from `storage`, or from anywhere."""
        self._clock += 1
        if storage is None:
            self._all_written = self._clock
        for data in storage or ():
            if data in self._tags:
                self._written[self._tags[data]] = self._clock
            else:
                self._all_written = self._clock

    def advance(self, pointer: Value, index: Value, scale: int) -> Value:
        """Return the address `index * scale` bytes after `pointer`."""
        if not 0 < scale < 2**31:
            index, scale = self._arithmetic.with_constant("mul", index, _wrapped(scale)), 1
        text = f"getelementptr [{scale} x i8], {pointer.typed}, {index.typed}"
        return self._function.pure(HANDLE.with_lanes(index.type.lanes), text, pointer, index)

    def displace(self, pointer: Value, size: int) -> Value:
        """Return the address `size` bytes after `pointer`."""
        if not size:
            return pointer
        return self._function.pure(HANDLE, f"getelementptr i8, {pointer.typed}, i64 {_wrapped(size)}", pointer)

    def load(self, place: Place, dtype: DType) -> Value:
        if place.mask is not None and place.mask.constant is not None:
            if not place.mask.constant:
                return constant(dtype, 0)
            place.mask = None
        value = self._load(place, _stored_type(dtype))
        return self._arithmetic.compare("ne", value, 0) if dtype.is_bool else self._arithmetic.reinterpret(value, dtype)

    def store(self, place: Place, value: Value) -> None:
        function, mask, stored = self._function, place.mask, _stored_type(value.type)
        if mask is not None and mask.constant is not None:
            if not mask.constant:
                return
            mask = None
        value = function.convert("zext" if value.type.is_bool else "bitcast", value, stored)
        lanes, size, stride, pointer = stored.lanes, stored.element.itemsize, place.stride, place.pointer
        tag = self._tags.get(place.data, "")
        is_dense = abs(stride) == 1 or (1 < stride <= _MAX_DENSE_STRIDE and self._machine.has("avx512bw"))
        if lanes > 1 and (place.offsets is not None or not is_dense):
            operands = [value, self._addresses(place, stored), mask or constant(like("bool", stored), 1)]
            function.emit(self._masked("scatter", stored, operands, 1) + tag)
        else:
            if lanes > 1 and stride != 1:
                order = _spread(lanes, stride)
                pointer = self.displace(pointer, min(0, stride * (lanes - 1) * size))
                value = function.shuffle(value, order)
                mask = mask if mask is None and stride == -1 else self._spread_mask(mask, order)
            if mask is None:
                function.emit(f"store {value.typed}, {pointer.typed}, align {size}{tag}")
            else:
                function.emit(self._masked("store", value.type, [value, pointer, mask], 1) + tag)
        self.overwrite([place.data])

    def _load(self, place: Place, dtype: DType) -> Value:
        function, lanes, size, stride, mask = (
            self._function,
            dtype.lanes,
            dtype.element.itemsize,
            place.stride,
            place.mask,
        )
        if place.offsets is not None or (lanes > 1 and not 0 < abs(stride) <= _MAX_DENSE_STRIDE):
            if place.offsets is None and stride == 0 and mask is None:
                return function.splat(self._read(place, place.pointer, dtype.element, None), lanes)
            return self._read(place, self._addresses(place, dtype), dtype, mask or constant(like("bool", dtype), 1))
        if lanes == 1 or (stride == 1 and lanes.bit_count() == 1):
            return self._read(place, place.pointer, dtype, mask)
        first = min(0, stride * (lanes - 1))
        start, wanted = self.displace(place.pointer, first * size), [lane * stride - first for lane in range(lanes)]
        span = max(wanted) + 1
        width = 1 << (span - 1).bit_length()
        if mask is not None or (stride == 1 and self._machine.has("avx512bw")):
            order = _spread(lanes, stride) + [-1] * (width - span)
            return function.shuffle(
                self._read(place, start, dtype.with_lanes(width), self._spread_mask(mask, order)), wanted
            )
        if width == span:
            return function.shuffle(self._read(place, start, dtype.with_lanes(width), None), wanted)
        # Two loads that overlap, so that the second ends with the last lane.
        half = width // 2
        low = self._read(place, start, dtype.with_lanes(half), None)
        high = self._read(place, self.displace(start, (span - half) * size), low.type, None)
        return function.shuffle(low, [at if at < half else at + width - span for at in wanted], high)

    def _read(self, place: Place, pointer: Value, dtype: DType, mask: Value | None) -> Value:
        if mask is None:
            operands = [pointer]
            text = f"load {spell(dtype)}, {pointer.typed}, align {dtype.element.itemsize}"
        else:
            operands = [pointer, mask, constant(dtype, 0)]
            text = self._masked("load" if pointer.type.lanes == 1 else "gather", dtype, operands, 0)
        tag = self._tags.get(place.data)
        if tag is None:
            return self._function.guarded(dtype, text, [self._function.here(pointer)], self._clock)
        version = max(self._written.get(tag, 0), self._all_written)
        return self._function.guarded(dtype, text + tag, operands, version, place.data)

    def _masked(self, operation: str, dtype: DType, operands: list[Value], pointer_at: int) -> str:
        pointer = operands[pointer_at]
        name = f"llvm.masked.{operation}.{mangle(dtype)}.{mangle(pointer.type)}"
        text = self._function.call_text("void" if pointer_at else spell(dtype), name, operands)
        return text.replace(
            f"{pointer.typed},", f"{spell(pointer.type)} align {dtype.element.itemsize} {pointer.name},"
        )

    def _addresses(self, place: Place, dtype: DType) -> Value:
        offsets = place.offsets
        if offsets is None:
            kind = like("int32", dtype) if abs(place.stride) * dtype.lanes < 2**31 else INT64.with_lanes(dtype.lanes)
            offsets = constants(kind, [_wrapped(lane * place.stride) for lane in range(dtype.lanes)])
        return self.advance(place.pointer, offsets, dtype.element.itemsize)

    def _spread_mask(self, mask: Value | None, order: list[int]) -> Value:
        if mask is None:
            return constants(like("bool", HANDLE.with_lanes(len(order))), [lane >= 0 for lane in order])
        off = mask.type.lanes
        return self._function.shuffle(mask, [off if lane < 0 else lane for lane in order], constant(mask.type, 0))


def _spread(lanes: int, stride: int) -> list[int]:
    """Return the lane that each element belongs to, or -1, from the lowest address of an access to its highest."""
    order = padded(0, abs(stride) * (lanes - 1) + 1)
    order[:: abs(stride)] = range(lanes)
    return order if stride > 0 else order[::-1]


def _stored_type(dtype: DType) -> DType:
    """Return the type of the bytes in memory. x86 can mask 16-bit integers, but not 16-bit floats."""
    return (
        like("uint8", dtype)
        if dtype.is_bool
        else like("uint16", dtype)
        if dtype.is_float and dtype.bits == 16
        else dtype
    )


def _wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63

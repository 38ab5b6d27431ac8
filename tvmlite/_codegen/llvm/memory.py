"""Loads and stores: plain, masked, strided and gathered."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from tvmlite._codegen.llvm.arithmetic import Arithmetic
from tvmlite._codegen.llvm.leading_bytes import LeadingBytes
from tvmlite._codegen.llvm.values import Value, constant, constants, like, mangle, power_of_two, spell, wrapped
from tvmlite._core.ir.dtype import BOOL, HANDLE, INT64, DType
from tvmlite._core.ir.expr import And, Var

# Up to this stride, reading all that lies between the lanes is quicker than a gather.
_MAX_DENSE_STRIDE = 4


@dataclass(slots=True)
class Place:
    """Where the lanes of one part lie: `stride` elements apart from `pointer` on, or else at `offsets` from it.

    Of its `width` lanes, the first `count` are not padding. In place of a `mask` it may have a `length`: the
    number of its first lanes that are on.
    """

    data: Var
    pointer: Value
    size: int  # Of an element.
    count: int
    width: int
    stride: int
    offsets: Value | None
    mask: Value | None
    length: Value | None

    @property
    def is_plain(self) -> bool:
        """Whether one load or store does it, with no shuffle. LLVM can mask only vectors."""
        is_whole = self.stride == 1 and self.count == self.width and self.length is None
        return is_whole and (self.width > 1 or self.mask is None)


class Memory:
    """Emits accesses, and knows which loaded values are still good.

    `tags` has the alias tag of each storage that is distinct from all others. A pointer without one may point anywhere.
    """

    def __init__(self, arithmetic: Arithmetic, tags: dict[Var, str]) -> None:
        self._arithmetic, self._function, self._tags = arithmetic, arithmetic.function, tags
        self._machine = arithmetic.machine
        self._has_quick_masks = self._machine.has("avx512bw")
        self._clock = 0
        self._all_written = 0
        self._written: dict[str, int] = {}

    def overwrite(self, storage: Iterable[Var] | None) -> None:
        """Forget what was loaded from `storage`, or from anywhere."""
        self._clock += 1
        if storage is None:
            self._all_written = self._clock
            return
        for data in storage:
            if data in self._tags:
                self._written[self._tags[data]] = self._clock
            else:
                self._all_written = self._clock

    def advance(self, pointer: Value, index: Value, scale: int) -> Value:
        """Return the address `index * scale` bytes after `pointer`."""
        if not 0 < scale < 2**31:
            index, scale = self._arithmetic.with_constant("mul", index, wrapped(scale)), 1
        text = f"getelementptr [{scale} x i8], {pointer.typed}, {index.typed}"
        return self._function.pure(HANDLE.with_lanes(index.type.lanes), text, pointer, index)

    def displace(self, pointer: Value, size: int) -> Value:
        """Return the address `size` bytes after `pointer`."""
        if not size:
            return pointer
        return self._function.pure(HANDLE, f"getelementptr i8, {pointer.typed}, i64 {wrapped(size)}", pointer)

    def takes_length(self, stride: int, is_store: bool) -> bool:
        """Return whether such an access is quicker with a length than with a mask."""
        return self._machine.is_arm and 0 < stride <= (1 if is_store else _MAX_DENSE_STRIDE)

    def load(self, place: Place, dtype: DType) -> Value:
        if not self._settle(place, dtype):
            return constant(dtype, 0)
        value = self._load(place, _stored_type(dtype))
        return self._arithmetic.compare("ne", value, 0) if dtype.is_bool else self._arithmetic.reinterpret(value, dtype)

    def store(self, place: Place, value: Value) -> None:
        if self._settle(place, value.type):
            opcode = "zext" if value.type.is_bool else "bitcast"
            self._store(place, self._function.convert(opcode, value, _stored_type(value.type)))
            self.overwrite([place.data])

    def _settle(self, place: Place, dtype: DType) -> bool:
        """Bring `place` into its simplest form, and return whether any lane may be on."""
        if place.width == 1:
            if place.offsets is not None:
                place.pointer = self.advance(place.pointer, place.offsets, dtype.itemsize)
            if place.length is not None:
                place.mask, place.length = self._arithmetic.compare("ne", place.length, 0), None
            place.stride, place.offsets = 1, None
        if place.mask is None or place.mask.constant is None:
            return True
        is_on, place.mask = bool(place.mask.constant), None
        return is_on

    def _load(self, place: Place, dtype: DType) -> Value:
        function, size, stride = self._function, place.size, place.stride
        if place.is_plain:
            return self._read(place, place.pointer, dtype, place.mask)
        if place.offsets is None and stride == 0 and place.mask is None:
            return function.splat(self._read(place, place.pointer, dtype.element, None), place.width)
        if not 0 < abs(stride) <= _MAX_DENSE_STRIDE:
            return self._read(place, self._addresses(place, dtype), dtype, self._live_lanes(place))
        start, order = self._span(place, size)
        wanted = [order.index(min(lane, place.count - 1)) for lane in range(place.width)]
        span, width = len(order), max(power_of_two(len(order)), 2)
        if place.length is not None:
            read = partial(self._read, place, mask=None)
            loaded = self._leading(place, place.length).load(dtype.with_lanes(width), read)
            return function.shuffle(loaded, range(place.width) if stride == 1 else wanted)
        if place.mask is not None or (stride == 1 and self._has_quick_masks):
            loaded = self._read(place, start, dtype.with_lanes(width), self._spread_mask(place.mask, order, width))
            return function.shuffle(loaded, range(place.width) if stride == 1 else wanted)
        if width == span:
            return function.shuffle(self._read(place, start, dtype.with_lanes(width), None), wanted)
        # Two loads that overlap, so that the second ends with the last lane.
        half = width // 2
        low = self._read(place, start, dtype.with_lanes(half), None)
        high = self._read(place, self.displace(start, (span - half) * size), low.type, None)
        return function.shuffle(low, [at if at < half else at + width - span for at in wanted], high)

    def _store(self, place: Place, value: Value) -> None:
        function, size, stride = self._function, place.size, place.stride
        if place.is_plain:
            return self._write(place, place.pointer, value, place.mask)
        if place.length is not None:
            return self._leading(place, place.length).store(value, partial(self._write, place, mask=None))
        if not 0 < abs(stride) <= (_MAX_DENSE_STRIDE if self._has_quick_masks else 1):
            return self._write(place, self._addresses(place, value.type), value, self._live_lanes(place))
        start, order = self._span(place, size)
        width = max(power_of_two(len(order)), 2)
        if place.mask is not None or abs(stride) > 1 or (self._has_quick_masks and len(order) < width):
            spread = function.shuffle(value, range(width) if stride == 1 else order + [-1] * (width - len(order)))
            return self._write(place, start, spread, self._spread_mask(place.mask, order, width))
        while order:
            count = 1 << len(order).bit_length() - 1
            self._write(place, start, function.shuffle(value, order[:count]), None)
            start, order = self.displace(start, count * size), order[count:]

    def _leading(self, place: Place, length: Value) -> LeadingBytes:
        """Return the bytes up to the end of the last lane that is on."""
        span = self._arithmetic.with_constant("mul", length, place.stride * place.size)
        if place.stride > 1:
            span = self._function.intrinsic("usub.sat", span, constant(INT64, (place.stride - 1) * place.size))
        return LeadingBytes(self._arithmetic, place.pointer, span)

    def _span(self, place: Place, size: int) -> tuple[Value, list[int]]:
        """Return the lowest address of an access, and the lane of each element up to its highest, or else -1."""
        reach = place.stride * (place.count - 1)
        order = [-1] * (abs(reach) + 1)
        order[:: abs(place.stride)] = range(place.count)
        return (place.pointer, order) if reach >= 0 else (self.displace(place.pointer, reach * size), order[::-1])

    def _write(self, place: Place, pointer: Value, value: Value, mask: Value | None) -> None:
        if mask is None:
            text = f"store {value.typed}, {pointer.typed}, align {place.size}"
        elif pointer.type.lanes > 1:
            text = self._masked("scatter", value.type, [value, pointer, mask], 1)
        else:
            text = self._masked("store", value.type, [value, pointer, self._store_mask(mask, value.type)], 1)
        self._function.emit(text + self._tags.get(place.data, ""))

    def _store_mask(self, mask: Value, dtype: DType) -> Value:
        """Return `mask`, hidden from LLVM if the store might narrow its lanes.

        For AVX-512, LLVM merges a truncation into a masked store. If it then finds that one lane is on, it stores that
        lane at its old width, over its neighbours.
        """
        most_lanes = 64 if self._has_quick_masks else 16
        if not self._machine.has("avx512f") or dtype.is_float or dtype.bits == 64 or dtype.lanes > most_lanes:
            return mask
        function = self._function
        whole = function.shuffle(mask, [lane % dtype.lanes for lane in range(max(dtype.lanes, 16))])
        text = f'call {spell(whole.type)} asm "", "=k,0"({whole.typed}) nounwind memory(none)'
        return function.shuffle(function.pure(whole.type, text, whole), range(dtype.lanes))

    def _read(self, place: Place, pointer: Value, dtype: DType, mask: Value | None) -> Value:
        if mask is None:
            operands = [pointer]
            text = f"load {spell(dtype)}, {pointer.typed}, align {place.size}"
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
        aligned = f"{spell(pointer.type)} align {dtype.element.itemsize} {pointer.name},"
        return text.replace(f"{pointer.typed},", aligned)

    def _addresses(self, place: Place, dtype: DType) -> Value:
        offsets = place.offsets
        if offsets is None:
            kind = like("int32", dtype) if abs(place.stride) * dtype.lanes < 2**31 else INT64.with_lanes(dtype.lanes)
            offsets = constants(kind, [wrapped(lane * place.stride) for lane in range(dtype.lanes)])
        return self.advance(place.pointer, offsets, dtype.element.itemsize)

    def _live_lanes(self, place: Place) -> Value:
        real = constants(BOOL.with_lanes(place.width), [lane < place.count for lane in range(place.width)])
        return real if place.mask is None else self._arithmetic.apply(And, place.mask, real)

    def _spread_mask(self, mask: Value | None, order: list[int], width: int) -> Value:
        """Return the mask of `width` elements, of which `order` has the lanes."""
        order = order + [-1] * (width - len(order))
        wanted = constants(BOOL.with_lanes(width), [lane >= 0 for lane in order])
        if mask is None:
            return wanted
        lanes = [at % mask.type.lanes if lane < 0 else lane for at, lane in enumerate(order)]
        return self._arithmetic.apply(And, self._function.shuffle(mask, lanes), wanted)


def _stored_type(dtype: DType) -> DType:
    """Return the type of the bytes in memory. x86 can mask 16-bit integers, but not 16-bit floats."""
    if dtype.is_bool:
        return like("uint8", dtype)
    return like("uint16", dtype) if dtype.is_float and dtype.bits == 16 else dtype

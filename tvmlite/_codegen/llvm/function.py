"""One function of LLVM text, built in SSA form.

An instruction is emitted once, in the outermost place that is safe. That takes the place of LLVM's optimiser, which
would cost more than all the rest of a build.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

from tvmlite._codegen.llvm.values import Region, RegionKind, Value, constant, mangle, padded, power_of_two, spell
from tvmlite._core.errors import TVMError
from tvmlite._core.ir.dtype import HANDLE, DType
from tvmlite._core.ir.expr import Var

MAX_INSTRUCTIONS = 2_000_000


class FunctionText:
    """The body of a function, as a stack of open regions."""

    def __init__(self, declarations: dict[str, str]) -> None:
        self.declarations = declarations  # The module's, by name.
        self.region = Region(RegionKind.FUNCTION, 0, "entry", "entry")
        self.regions = [self.region]
        self.size = 0
        self._known: dict[object, Value] = {}
        self._frame: list[str] = []
        self._failures: list[str] = []
        self._labels = 0
        self._floor = 0  # Nothing moves out of a failure into code that runs.

    def text(self, header: str) -> str:
        lines = [*self._frame, *self.region.lines, "ret i32 0", *self._failures]
        body = "\n".join([line if line[-1] == ":" else "  " + line for line in lines])
        return f"{header} {{\nentry:\n{body}\n}}"

    def emit(self, text: str) -> None:
        """Add an instruction that has no result."""
        self.size += 1
        self.region.lines.append(text)

    def pinned(self, dtype: DType, text: str) -> Value:
        """Add an instruction that must stay where it is."""
        return self._define(self.region, dtype, text)

    def pure(self, dtype: DType, text: str, *operands: Value) -> Value:
        """Add an instruction that is harmless anywhere. It leaves each loop that its operands allow."""
        value = self._known.get(text)
        if value is None or not value.region.is_open:
            depth, regions = self._floor, self.regions
            for operand in operands:
                if operand.region.depth > depth:
                    depth = operand.region.depth
            while depth + 1 < len(regions) and regions[depth + 1].kind is RegionKind.BRANCH:
                depth += 1
            value = self._known[text] = self._define(regions[depth], dtype, text)
        # The text does not tell signed from unsigned.
        return value if value.type is dtype else Value(dtype, value.name, value.region)

    def guarded(
        self, dtype: DType, text: str, operands: Sequence[Value], version: object = None, storage: Var | None = None
    ) -> Value:
        """Add a load or a costly call. It leaves no branch and passes no check, nor a loop that writes `storage`.

        It is shared with an equal instruction of the same `version` of memory.
        """
        value = self._known.get((text, version))
        if value is None or not value.region.is_open:
            depth, region = max([operand.region.depth for operand in operands], default=0), self.region
            while region.depth > depth and region.kind is RegionKind.LOOP and not region.has_check:
                if storage is not None and (region.writes is None or storage in region.writes):
                    break
                region = self.regions[region.depth - 1]
            value = self._known[text, version] = self._define(region, dtype, text)
        return value if value.type is dtype else Value(dtype, value.name, value.region)

    def here(self, value: Value) -> Value:
        """Return `value` as if the current region defined it, so that nothing that uses it moves out."""
        return Value(value.type, value.name, self.region)

    def allocate(self, size: int, alignment: int) -> Value:
        """Return `size` bytes of the stack frame."""
        name = f"%frame{len(self._frame)}"
        self._frame.append(f"{name} = alloca [{size} x i8], align {alignment}")
        return Value(HANDLE, name)

    def call_text(self, result: str, name: str, operands: Sequence[Value], attributes: str = "") -> str:
        """Declare a function, and return the text of a call to it."""
        if name not in self.declarations:
            types = ", ".join([spell(operand.type) for operand in operands])
            self.declarations[name] = f"declare {result} @{name}({types}){attributes}"
        return f"call {result} @{name}({', '.join([operand.typed for operand in operands])})"

    def intrinsic(self, name: str, *operands: Value, result: DType | None = None) -> Value:
        """Call a pure intrinsic whose first operand picks its overload, and by default its result type."""
        dtype = result or operands[0].type
        text = self.call_text(spell(dtype), f"llvm.{name}.{mangle(operands[0].type)}", operands)
        return self.pure(dtype, text, *operands)

    def binary(self, opcode: str, a: Value, b: Value) -> Value:
        return self.pure(a.type, f"{opcode} {a.typed}, {b.name}", a, b)

    def convert(self, opcode: str, value: Value, dtype: DType) -> Value:
        if spell(dtype) == spell(value.type):
            return Value(dtype, value.name, value.region)
        return self.pure(dtype, f"{opcode} {value.typed} to {spell(dtype)}", value)

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        if condition.constant is not None:
            return a if condition.constant else b
        return self.pure(a.type, f"select {condition.typed}, {a.typed}, {b.typed}", condition, a, b)

    def splat(self, scalar: Value, lanes: int) -> Value:
        dtype = scalar.type.with_lanes(lanes)
        if scalar.constant is not None:
            return constant(dtype, scalar.constant)
        if lanes == 1:
            return scalar
        first = self.insert(Value(dtype, "poison"), scalar, 0)
        text = f"shufflevector {first.typed}, {spell(dtype)} poison, <{lanes} x i32> zeroinitializer"
        return self.pure(dtype, text, first)

    def insert(self, vector: Value, scalar: Value, lane: int) -> Value:
        return self.pure(vector.type, f"insertelement {vector.typed}, {scalar.typed}, i32 {lane}", vector, scalar)

    def shuffle(self, a: Value, lanes: Sequence[int], b: Value | None = None) -> Value:
        """Return the `lanes` of `a` and `b`, which have one type, laid end to end. Lane -1 has no value."""
        count, dtype = a.type.lanes, a.type.with_lanes(len(lanes))
        if b is None and a.constant is not None and dtype is not a.type:
            return constant(dtype, a.constant)
        if b is None and len(lanes) == count and list(lanes) == list(range(count)):
            return a
        if count == 1 and b is None:
            return self.splat(a, len(lanes))
        if len(lanes) == 1:
            source = a if b is None or lanes[0] < count else b
            return self.pure(dtype, f"extractelement {source.typed}, i32 {lanes[0] % count}", source)
        b = b or Value(a.type, "poison")
        return self.pure(dtype, f"shufflevector {a.typed}, {b.typed}, {_lane_numbers(tuple(lanes))}", a, b)

    def concatenate(self, values: Sequence[Value]) -> Value:
        """Return `values` end to end, and then as many copies of the first lane as make a power of two."""
        if len(values) == 1:
            return values[0]
        while len(values) > 1:
            values = [self._pair(*values[at : at + 2]) for at in range(0, len(values), 2)]
        return self._widened(values[0], power_of_two(values[0].type.lanes))

    def each_lane(self, function: Callable[..., Value], *vectors: Value) -> Value:
        """Apply a function of scalars to vectors."""
        lanes = vectors[0].type.lanes
        if lanes == 1:
            return function(*vectors)
        scalars = [function(*[self.shuffle(vector, [lane]) for vector in vectors]) for lane in range(lanes)]
        result = Value(scalars[0].type.with_lanes(lanes), "poison")
        for lane, scalar in enumerate(scalars):
            result = self.insert(result, scalar, lane)
        return result

    def open(self, kind: RegionKind) -> Region:
        label = self._label()
        self.region = Region(kind, len(self.regions), label, label)
        self.regions.append(self.region)
        if kind is RegionKind.FAILURE and not self._floor:
            self._floor = self.region.depth
        return self.region

    def close(self) -> Region:
        region = self.regions.pop()
        region.is_open, self.region = False, self.regions[-1]
        if region.depth == self._floor:
            self._floor = 0
        return region

    def branch(
        self, condition: Value, yes: Region, no: Region | None, pairs: Sequence[tuple[Value, Value]]
    ) -> list[Value]:
        """Run one of two closed regions, and return the value of each pair that belongs to it."""
        no = no if no is not None and no.lines else None
        if no is None and not yes.lines:
            return [self.select(condition, *map(self._outside, pair)) for pair in pairs]
        region, end = self.region, self._label()
        other_block = region.block if no is None else no.block
        region.lines.append(f"br {condition.typed}, label %{yes.label}, label %{end if no is None else no.label}")
        for side in filter(None, (yes, no)):
            region.lines += [f"{side.label}:", *side.lines, f"br label %{end}"]
        self._start_block(end)
        return [
            self.pinned(a.type, f"phi {spell(a.type)} [{a.name}, %{yes.block}], [{b.name}, %{other_block}]")
            for a, b in pairs
        ]

    def open_loop(self, initial: Sequence[Value], writes: dict[Var, None] | None) -> list[Value]:
        """Begin a loop that tests at its end. Return what stands for each `initial` value inside it."""
        region = self.open(RegionKind.LOOP)
        region.writes = writes
        return [self.carry(region, value) for value in initial]

    def carry(self, loop: Region, initial: Value) -> Value:
        """Let an open loop carry one more value, and return what stands for it there."""
        loop.initial.append(initial)
        return Value(initial.type, f"%{loop.label}.{len(loop.initial) - 1}", loop)

    def close_loop(self, updated: Sequence[Value], again: Value) -> list[Value]:
        """End a loop, given the next of each value that it carries. Return the last of each."""
        body = self.close()
        region, end, head = self.region, self._label(), body.label
        region.lines += [f"br label %{head}", f"{head}:"]
        region.lines += [
            f"%{head}.{place} = phi {spell(a.type)} [{a.name}, %{region.block}], [{b.name}, %{body.block}]"
            for place, (a, b) in enumerate(zip(body.initial, updated))
        ]
        region.lines += body.lines
        region.lines.append(f"br {again.typed}, label %{head}, label %{end}, !llvm.loop !2")
        self._start_block(end)
        return [self._outside(value) for value in updated]

    def return_unless(self, condition: Value, status: Value) -> None:
        """Close the current region, a failure, and run it unless `condition` holds. It returns `status`."""
        failure, onward = self.close(), self._label()
        self._failures += [f"{failure.label}:", *failure.lines, f"ret {status.typed}"]
        self.emit(f"br {condition.typed}, label %{onward}, label %{failure.label}, !prof !0")
        self._start_block(onward)
        for region in reversed(self.regions):
            if region.has_check:
                break
            region.has_check = True

    def _define(self, region: Region, dtype: DType, text: str) -> Value:
        self.size += 1
        if self.size > MAX_INSTRUCTIONS:
            raise TVMError(f"a kernel may have {MAX_INSTRUCTIONS:,} instructions, and this one has more")
        name = f"%v{self.size}"
        region.lines.append(f"{name} = {text}")
        return Value(dtype, name, region)

    def _outside(self, value: Value) -> Value:
        return value if value.region.is_open else self.here(value)

    def _pair(self, a: Value, b: Value | None = None) -> Value:
        if b is None:
            return a
        width = power_of_two(max(a.type.lanes, b.type.lanes, 2))
        lanes = [*range(a.type.lanes), *range(width, width + b.type.lanes)]
        return self.shuffle(self._widened(a, width), lanes, self._widened(b, width))

    def _widened(self, value: Value, width: int) -> Value:
        return self.shuffle(value, padded(value.type.lanes, width, 0))

    def _label(self) -> str:
        self._labels += 1
        return f"b{self._labels}"

    def _start_block(self, label: str) -> None:
        self.region.lines.append(f"{label}:")
        self.region.block = label


@lru_cache(maxsize=256)
def _lane_numbers(lanes: tuple[int, ...]) -> str:
    return f"<{len(lanes)} x i32> <{', '.join(['i32 poison' if lane < 0 else f'i32 {lane}' for lane in lanes])}>"

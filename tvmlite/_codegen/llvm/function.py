"""One function of LLVM text: its frame, branches, loops and failures, around the core's `Instructions`."""

from collections.abc import Callable, Sequence

from tvmlite._codegen.llvm.values import Region, RegionKind, Value, padded, power_of_two, spell
from tvmlite._core.emit.instructions import Instructions
from tvmlite._core.ir.dtype import HANDLE
from tvmlite._core.ir.expr import Var


class FunctionText(Instructions):
    """The body of a function."""

    def __init__(self, declarations: dict[str, str]) -> None:
        super().__init__(declarations)
        self._frame: list[str] = []
        self._failures: list[str] = []
        self._checked: dict[str, Region] = {}  # Where each condition was required.

    def text(self, header: str) -> str:
        lines = [*self._frame, *self.region.lines, "ret i32 0", *self._failures]
        body = "\n".join([line if line[-1] == ":" else "  " + line for line in lines])
        return f"{header} {{\nentry:\n{body}\n}}"

    def allocate(self, size: int, alignment: int) -> Value:
        """Return `size` bytes of the stack frame."""
        name = f"%frame{len(self._frame)}"
        self._frame.append(f"{name} = alloca [{size} x i8], align {alignment}")
        return Value(HANDLE, name)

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

    def branch(
        self, condition: Value, yes: Region, no: Region | None, pairs: Sequence[tuple[Value, Value]]
    ) -> list[Value]:
        """Run one of two closed regions, and return the value of each pair that belongs to it."""
        no = no if no is not None and no.lines else None
        if no is None and not yes.lines:
            return [self.select(condition, *map(self._outside, pair)) for pair in pairs]
        region, end = self.region, self.new_label()
        other_block = region.block if no is None else no.block
        region.lines.append(f"br {condition.typed}, label %{yes.label}, label %{end if no is None else no.label}")
        for side in filter(None, (yes, no)):
            region.lines.extend([f"{side.label}:", *side.lines, f"br label %{end}"])
        self._start_block(end)
        return [self.phi([(a, yes.block), (b, other_block)]) for a, b in pairs]

    def phi(self, choices: Sequence[tuple[Value, str]]) -> Value:
        """Return the value that is paired with the block that ran last."""
        dtype, pairs = choices[0][0].type, ", ".join([f"[{value.name}, %{block}]" for value, block in choices])
        return self.pinned(dtype, f"phi {spell(dtype)} {pairs}")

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
        region, end, head = self.region, self.new_label(), body.label
        region.lines.extend([f"br label %{head}", f"{head}:"])
        region.lines.extend(
            f"%{head}.{place} = phi {spell(a.type)} [{a.name}, %{region.block}], [{b.name}, %{body.block}]"
            for place, (a, b) in enumerate(zip(body.initial, updated))
        )
        region.lines.extend(body.lines)
        region.lines.append(f"br {again.typed}, label %{head}, label %{end}, !llvm.loop !2")
        self._start_block(end)
        return [self._outside(value) for value in updated]

    def is_checked(self, condition: Value) -> bool:
        """Return whether no path gets here unless `condition` holds."""
        return condition.name in self._checked and self._checked[condition.name].is_open

    def close_failure(self, last_line: str) -> Region:
        """Close the current region, a failure, which goes to the end of the function."""
        failure = self.close()
        self._failures += [f"{failure.label}:", *failure.lines, last_line]
        return failure

    def require(self, condition: Value, failure: Region) -> None:
        """Go to a closed `failure` unless `condition` holds."""
        onward = self.new_label()
        self.emit(f"br {condition.typed}, label %{onward}, label %{failure.label}, !prof !0")
        self._start_block(onward)
        self._checked[condition.name] = self.region
        for region in reversed(self.regions):
            if region.has_check:
                break
            region.has_check = True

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

    def _start_block(self, label: str) -> None:
        self.region.lines.append(f"{label}:")
        self.region.block = label

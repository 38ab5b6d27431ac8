"""LLVM's instructions, in SSA form.

An instruction is emitted once, in the outermost place that is safe. That takes the place of LLVM's optimiser, which
would cost more than all the rest of a build.
"""

from tvmlite._core.emit.values cimport Region, Value, constant, mangle, new_value, spell
from tvmlite._core.ir.dtype cimport DType

from functools import lru_cache

from tvmlite._core.emit.values import RegionKind
from tvmlite._core.errors import TVMError

cdef Py_ssize_t MAX_INSTRUCTIONS = 2_000_000
cdef object LOOP = RegionKind.LOOP, BRANCH = RegionKind.BRANCH, FAILURE = RegionKind.FAILURE


cdef class Instructions:
    """The instructions of a function, as a stack of open regions."""

    cdef readonly dict declarations  # The module's, by name.
    cdef readonly Region region
    cdef readonly list regions
    cdef readonly Py_ssize_t size
    cdef dict known
    cdef Py_ssize_t labels
    cdef Py_ssize_t floor  # Nothing moves out of a failure into code that runs.

    def __init__(self, dict declarations not None):
        self.declarations, self.known = declarations, {}
        self.region = Region(RegionKind.FUNCTION, 0, "entry")
        self.regions = [self.region]

    def new_label(self):
        self.labels += 1
        return f"b{self.labels}"

    def open(self, kind, str label=None):
        self.region = Region(kind, len(self.regions), label or self.new_label())
        self.regions.append(self.region)
        if kind is FAILURE and not self.floor:
            self.floor = self.region.depth
        return self.region

    def close(self):
        cdef Region region = self.regions.pop()
        region.is_open, self.region = False, self.regions[-1]
        if region.depth == self.floor:
            self.floor = 0
        return region

    def emit(self, str text):
        """Add an instruction that has no result."""
        self.size += 1
        self.region.lines.append(text)

    def pinned(self, DType dtype not None, str text):
        """Add an instruction that must stay where it is."""
        return self.define(self.region, dtype, text)

    def pure(self, DType dtype not None, str text, *operands):
        """Add an instruction that is harmless anywhere. It leaves each loop that its operands allow."""
        return self.hoisted(dtype, text, operands)

    def guarded(self, DType dtype not None, str text, operands, version=None, storage=None):
        """Add a load or a costly call. It leaves no branch and passes no check, nor a loop that writes `storage`.

        It is shared with an equal instruction of the same `version` of memory.
        """
        cdef Value value = self.known.get((text, version))
        if value is not None and value.region.is_open:
            return retyped(value, dtype)
        cdef Py_ssize_t depth = deepest(tuple(operands))
        cdef Region region = self.region
        while region.depth > depth and region.kind is LOOP and not region.has_check:
            if storage is not None and (region.writes is None or storage in region.writes):
                break
            region = self.regions[region.depth - 1]
        value = self.known[text, version] = self.define(region, dtype, text)
        return value

    def here(self, Value value not None):
        """Return `value` as if the current region defined it, so that nothing that uses it moves out."""
        return new_value(value.type, value.name, self.region)

    def call_text(self, str result, str name, operands, str attributes=""):
        """Declare a function, and return the text of a call to it."""
        if name not in self.declarations:
            types = ", ".join([spell(operand.type) for operand in operands])
            self.declarations[name] = f"declare {result} @{name}({types}){attributes}"
        return f"call {result} @{name}({', '.join([operand.typed for operand in operands])})"

    def intrinsic(self, str name, *operands, DType result=None):
        """Call a pure intrinsic whose first operand picks its overload, and by default its result type."""
        cdef DType overload = operands[0].type, dtype = result or overload
        return self.hoisted(dtype, self.call_text(spell(dtype), f"llvm.{name}.{mangle(overload)}", operands), operands)

    def binary(self, str opcode, Value a not None, Value b not None):
        return self.hoisted(a.type, f"{opcode} {a.typed}, {b.name}", (a, b))

    def convert(self, str opcode, Value value not None, DType dtype not None):
        if spell(dtype) == spell(value.type):
            return new_value(dtype, value.name, value.region)
        return self.hoisted(dtype, f"{opcode} {value.typed} to {spell(dtype)}", (value,))

    def select(self, Value condition not None, Value a not None, Value b not None):
        if condition.constant is not None:
            return a if condition.constant else b
        return self.hoisted(a.type, f"select {condition.typed}, {a.typed}, {b.typed}", (condition, a, b))

    def splat(self, Value scalar not None, int lanes):
        cdef DType dtype = scalar.type.with_lanes(lanes)
        if scalar.constant is not None:
            return constant(dtype, scalar.constant)
        if lanes == 1:
            return scalar
        cdef Value first = self.insert(Value(dtype, "poison"), scalar, 0)
        text = f"shufflevector {first.typed}, {spell(dtype)} poison, <{lanes} x i32> zeroinitializer"
        return self.hoisted(dtype, text, (first,))

    def insert(self, Value vector not None, Value scalar not None, int lane):
        return self.hoisted(vector.type, f"insertelement {vector.typed}, {scalar.typed}, i32 {lane}", (vector, scalar))

    def shuffle(self, Value a not None, lanes, Value b=None):
        """Return the `lanes` of `a` and `b`, which have one type, laid end to end. Lane -1 has no value."""
        cdef int count = a.type.lanes
        cdef DType dtype = a.type.with_lanes(len(lanes))
        if b is None and a.constant is not None and dtype is not a.type:
            return constant(dtype, a.constant)
        if b is None and len(lanes) == count and list(lanes) == list(range(count)):
            return a
        if count == 1 and b is None:
            return self.splat(a, len(lanes))
        if len(lanes) == 1:
            source = a if b is None or lanes[0] < count else b
            return self.hoisted(dtype, f"extractelement {source.typed}, i32 {lanes[0] % count}", (source,))
        b = b or Value(a.type, "poison")
        return self.hoisted(dtype, f"shufflevector {a.typed}, {b.typed}, {_lane_numbers(tuple(lanes))}", (a, b))

    cdef Value hoisted(self, DType dtype, str text, tuple operands):
        cdef Value value = self.known.get(text)
        if value is not None and value.region.is_open:
            return retyped(value, dtype)
        cdef Py_ssize_t depth = max(self.floor, deepest(operands))
        while depth + 1 < len(self.regions) and (<Region>self.regions[depth + 1]).kind is BRANCH:
            depth += 1
        value = self.known[text] = self.define(self.regions[depth], dtype, text)
        return value

    cdef Value define(self, Region region, DType dtype, str text):
        self.size += 1
        if self.size > MAX_INSTRUCTIONS:
            raise TVMError(f"a kernel may have {MAX_INSTRUCTIONS:,} instructions, and this one has more")
        name = f"%v{self.size}"
        region.lines.append(f"{name} = {text}")
        return new_value(dtype, name, region)


cdef Py_ssize_t deepest(tuple operands) except -1:
    cdef Py_ssize_t depth = 0
    for operand in operands:
        depth = max(depth, (<Value?>operand).region.depth)
    return depth


cdef Value retyped(Value value, DType dtype):
    """The text of an instruction does not tell signed from unsigned."""
    return value if value.type is dtype else new_value(dtype, value.name, value.region)


@lru_cache(maxsize=256)
def _lane_numbers(tuple lanes):
    return f"<{len(lanes)} x i32> <{', '.join(['i32 poison' if lane < 0 else f'i32 {lane}' for lane in lanes])}>"

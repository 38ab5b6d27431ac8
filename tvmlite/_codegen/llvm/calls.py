"""Calls that leave the kernel: to the runtime's table, to C functions, and to intrinsics that a user names."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tvmlite._codegen.llvm.arithmetic import Arithmetic
from tvmlite._codegen.llvm.imports import is_generic
from tvmlite._codegen.llvm.memory import Memory
from tvmlite._codegen.llvm.module import ModuleText
from tvmlite._codegen.llvm.values import RegionKind, Value, constant, quote, spell
from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.dtype import HANDLE, INT32, DType, get_dtype
from tvmlite._core.ir.intrinsics import MAX_MESSAGE_VALUES
from tvmlite._runtime.abi import KERNEL_PREFIX, SERVICES, SLOT_BYTES, slot_member
from tvmlite._targets.dot_products import DotProduct, dot_products

_RUNTIME = Value(HANDLE, "%runtime")
_RETURNS_NOTHING = re.compile(
    r"llvm\.(prefetch|assume|donothing|mem(cpy|move|set)|masked\.(store|scatter|compressstore)|x86\.sse2?\.([lms]fence|pause))\b"
)


class _Report(NamedTuple):
    """The block that tells the runtime of a failed check, and the values that each block before it brings."""

    label: str
    values: dict[str, Sequence[Value]]


class Calls:
    """Emits the calls of one function."""

    def __init__(self, module: ModuleText, arithmetic: Arithmetic, memory: Memory) -> None:
        self._module, self._arithmetic, self._function, self._memory = module, arithmetic, arithmetic.function, memory
        self._reports: dict[tuple[int, tuple[DType, ...]], _Report] = {}

    def runtime(self, name: str, result: DType | None, *arguments: Value) -> Value:
        """Call an entry of the runtime's table."""
        function = self._function
        entry = function.pinned(HANDLE, f"getelementptr ptr, {_RUNTIME.typed}, i32 {SERVICES.index(name)}")
        callee = function.pinned(HANDLE, f"load ptr, {entry.typed}")
        operands = ", ".join([argument.typed for argument in (_RUNTIME, *arguments)])
        returned = "void" if result is None else spell(result)
        return self._call(result or INT32, f"call {returned} {callee.name}({operands})", is_void=result is None)

    def return_if_failed(self, status: Value) -> None:
        succeeded = self._arithmetic.compare("eq", status, 0)
        self._function.open(RegionKind.FAILURE)
        self._function.require(succeeded, self._function.close_failure(f"ret {status.typed}"))

    def report_unless(self, condition: Value, check: int, values: Sequence[Value]) -> None:
        """Close the current region, a failure, which reports `values` unless `condition` holds."""
        function, key = self._function, (check, tuple([value.type for value in values]))
        if key not in self._reports:
            self._reports[key] = _Report(function.new_label(), {})
        self._reports[key].values[function.region.block] = values
        function.require(condition, function.close_failure(f"br label %{self._reports[key].label}"))

    def finish(self) -> None:
        """Emit the reports. The copies of a check, of which a tile has many, share one."""
        if not self._reports:
            return
        function = self._function
        slots = function.allocate(MAX_MESSAGE_VALUES * SLOT_BYTES, SLOT_BYTES)
        for (check, _), (label, values) in self._reports.items():
            function.open(RegionKind.FAILURE, label)
            merged = [function.phi(list(zip(choices, values))) for choices in zip(*values.values())]
            self._write_slots(slots, merged)
            status = self.runtime("fail", INT32, constant(INT32, check), slots, constant(INT32, len(merged)))
            function.close_failure(f"ret {status.typed}")

    def callback(self, site: int, values: Sequence[Value], result: DType) -> Value:
        slots = self._function.allocate(max(len(values), 1) * SLOT_BYTES, SLOT_BYTES)
        self._write_slots(slots, values)
        self.return_if_failed(self.runtime("callback", INT32, constant(INT32, site), slots))
        return self.read_slot(slots, 0, result)

    def read_slot(self, slots: Value, position: int, dtype: DType) -> Value:
        address, stored = self._memory.displace(slots, position * SLOT_BYTES), _slot_type(dtype)
        return self._arithmetic.cast(self._function.pinned(stored, f"load {spell(stored)}, {address.typed}"), dtype)

    def extern(self, name: str, result: DType, arguments: Sequence[Value]) -> Value:
        """Call a C function, or one of the imported LLVM code."""
        if name.startswith("llvm."):
            return self.intrinsic(name, result, arguments)
        if not name or not name.isprintable() or name.startswith(KERNEL_PREFIX):
            raise TVMValueError(f"call_extern needs the name of a function, got {name!r}")
        given = [spell(argument.type) for argument in arguments]
        returned, expected = self._module.imported.get(name, (spell(result), given))
        takes_more = expected[-1:] == ["..."]
        fits = given[: len(expected) - 1] == expected[:-1] if takes_more else given == expected
        if not fits or returned not in ("void", spell(result)):
            raise TVMTypeError(
                f"the imported function {name!r} is {returned} ({', '.join(expected)}), "
                f"got a call as {spell(result)} ({', '.join(given)})"
            )
        # Stated as variadic, a call suits printf as well as any other function.
        is_variadic = name not in self._module.imported and self._module.machine.is_x86
        parameters = ", ".join([*expected, "..."] if is_variadic else expected)
        symbol = quote(name)
        self._module.declarations.setdefault(name, f"declare {returned} @{symbol}({parameters})")
        operands = ", ".join([f"{spell(value.type)}{_extension(value.type)} {value.name}" for value in arguments])
        return self._call(result, f"call {returned} ({parameters}) @{symbol}({operands})", is_void=returned == "void")

    def intrinsic(self, name: str, result: DType, arguments: Sequence[Value]) -> Value:
        """Call an LLVM intrinsic. LLVM's parser picks the overload by the types, and checks them."""
        module = self._module
        if not re.fullmatch(r"llvm(\.\w+)+", name, re.ASCII):
            raise TVMValueError(f'expected the name of an LLVM intrinsic, such as "llvm.ctpop", got {name!r}')
        dot_product = next((found for found in dot_products(module.machine) if found.intrinsic == name), None)
        if dot_product is not None and _fit(dot_product, result, arguments):
            # Older LLVMs took these operands as 32-bit lanes, and scripts still pass them so.
            packed = get_dtype(dot_product.operands[1]).with_lanes(dot_product.lanes * dot_product.group)
            arguments = [*arguments[:-2], *(self._arithmetic.reinterpret(value, packed) for value in arguments[-2:])]
        elif not is_generic(name):
            module.is_trusted = False
        module.user_intrinsics.append(f"{name}({', '.join([value.type.name for value in arguments])}) -> {result.name}")
        operands = ", ".join([value.typed for value in arguments])
        is_void = _RETURNS_NOTHING.match(name) is not None
        return self._call(result, f"call {'void' if is_void else spell(result)} @{name}({operands})", is_void)

    def prefetch(self, pointer: Value) -> Value:
        read, keep_in_all_caches, data = (constant(INT32, number) for number in (0, 3, 1))
        text = self._function.call_text("void", "llvm.prefetch.p0", [pointer, read, keep_in_all_caches, data])
        return self._call(INT32, text, is_void=True)

    def _call(self, result: DType, text: str, is_void: bool) -> Value:
        """Emit a call. One that gives nothing stands for 0."""
        if not is_void:
            return self._function.pinned(result, text)
        self._function.emit(text)
        return constant(result, 0)

    def _write_slots(self, slots: Value, values: Sequence[Value]) -> None:
        for position, value in enumerate(values):
            stored = self._arithmetic.cast(value, _slot_type(value.type))
            address = self._memory.displace(slots, position * SLOT_BYTES)
            self._function.emit(f"store {stored.typed}, {address.typed}")


def _fit(instruction: DotProduct, result: DType, arguments: Sequence[Value]) -> bool:
    """Return whether the types suit the instruction. LLVM lets any vectors pass for Arm's, and then aborts."""
    is_sum = result.is_integer and (result.bits, result.lanes) == (32, instruction.lanes)
    return is_sum and all(value.type.itemsize == result.itemsize for value in arguments)


def _slot_type(dtype: DType) -> DType:
    return get_dtype(slot_member(dtype.name).dtype)


def _extension(dtype: DType) -> str:
    """Return the attribute by which C's calling convention widens a narrow integer."""
    if dtype.is_float or dtype.bits >= 32 or dtype.lanes > 1:
        return ""
    return " signext" if dtype.is_signed else " zeroext"

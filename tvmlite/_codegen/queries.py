"""Questions about loop IR that all back ends ask."""

from tvmlite._core.errors import TVMTypeError
from tvmlite._core.ir import expr
from tvmlite._core.ir.calls import MATH
from tvmlite._core.ir.expr import Call, Let, PrimExpr, StringImm, Var
from tvmlite._core.ir.intrinsics import message, quoted
from tvmlite._core.ir.operators import cast
from tvmlite._core.ir.stmt import Allocate, AttrStmt, LetStmt, Stmt
from tvmlite._core.ir.walk import collect
from tvmlite._lower.kernel import LoweredKernel
from tvmlite._runtime.signature import ArrayParam

_REDUCIBLE = (expr.Add, expr.Mul, expr.Min, expr.Max, expr.And, expr.Or)
REDUCTIONS: dict[str, type] = {f"vector_reduce_{kind.__name__.lower()}": kind for kind in _REDUCIBLE}
DIVISIONS = (expr.Div, expr.Mod, expr.FloorDiv, expr.FloorMod)


def imported_sources(body: Stmt, pragma: str) -> list[str]:
    """Return the distinct values of a pragma such as "import_c"."""
    sources = []
    for note in collect(body, AttrStmt):
        if note.attr_key == f"pragma_{pragma}":
            if not isinstance(note.value, StringImm):
                raise TVMTypeError(f"the pragma {pragma} takes source text, got {note.value!r}")
            sources.append(note.value.value)
    return list(dict.fromkeys(sources))


def alias_pointers(kernel: LoweredKernel) -> set[Var]:
    """Return the pointers that may point into any storage: those that are neither an array nor an allocation."""
    scalars = [var for var, param in zip(kernel.slots, kernel.signature.params) if not isinstance(param, ArrayParam)]
    bound = [let.var for let in collect(kernel.body, (LetStmt, Let))]
    return {var for var in scalars + bound if var.type.is_handle}


def is_opaque(call: Call) -> bool:
    """Return whether this very call, its arguments aside, may write to any storage."""
    return call.op.name in ("tir.call_extern", "tir.call_llvm_intrin", "tir.tvm_call_packed")


def lanewise_arguments(call: Call) -> list[PrimExpr]:
    """Return the arguments of a lane-wise call, each in the call's type. A hand-made Call may have any."""
    if call.type.is_handle or call.type.is_float != (call.op.name.removeprefix("tir.") in MATH):
        raise TVMTypeError(f"{call.op.name} cannot give {call.dtype}")
    return [cast(argument, call.type) for argument in call.args]


def out_of_memory(allocation: Allocate) -> PrimExpr:
    """Return the message for an allocation that fails."""
    extents = allocation.extents
    shape = " x ".join(f"{{{axis}}}" for axis in range(len(extents))) or "1"
    name = quoted(allocation.buffer_var.name)
    return message(f"out of memory: cannot allocate {shape} elements of {allocation.dtype} for {name}", *extents)

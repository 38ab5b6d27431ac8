"""Storage whose address escapes, to Python or to other code, so that its loads and stores do not tell all."""

from tvmlite._core.ir.expr import Call, Let, Select, Var
from tvmlite._core.ir.intrinsics import is_call
from tvmlite._core.ir.node import children_of, has_effects
from tvmlite._core.ir.stmt import LetStmt, Stmt
from tvmlite._core.ir.walk import collect

CALLBACK = "tir.tvm_call_packed"


def lent_to_python(body: Stmt) -> set[Var]:
    """Return the variables that callbacks get.

    Python may keep a view of such storage, so it stays off the stack, and no later tensor takes it over.
    """
    calls = collect(body, Call) if has_effects(body) else []
    return {var for call in calls if is_call(call, CALLBACK) for var in collect(call, Var)}


def escaping_storage(body: Stmt) -> set[Var]:
    """Return the pointers that are used other than to load and to store."""
    holders = collect(body, (Call, Let, LetStmt, Select))
    return {child for node in holders for child in children_of(node) if isinstance(child, Var) and child.type.is_handle}

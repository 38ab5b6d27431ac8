"""Checking the numbers that Python returns to a kernel."""

from tvmlite._core.ir.dtype import INT32, INT64
from tvmlite._core.ir.expr import Call, Let, PrimExpr, Var
from tvmlite._core.ir.intrinsics import checked, is_call, message, quoted
from tvmlite._core.ir.node import has_effects
from tvmlite._core.ir.operators import cast
from tvmlite._core.ir.stmt import Evaluate, Stmt
from tvmlite._core.ir.walk import rewrite
from tvmlite._lower.safety.escapes import CALLBACK


def check_callback_results(body: Stmt) -> Stmt:
    """Take each result in 64 bits, and fail unless it fits the call's 32. A statement's result may be anything.

    B[i] = call_packed("f")         B[i] = let result = call_packed("f") in
                                           checked(int64(int32(result)) == result, ..., int32(result))
    """
    unchecked: dict[Var, Call] = {}

    def visit(node: Call | Evaluate) -> PrimExpr | Stmt | None:
        if isinstance(node, Evaluate):
            call = unchecked.get(node.value.var) if isinstance(node.value, Let) else None
            return None if call is None else Evaluate(call)
        if not is_call(node, CALLBACK) or node.type is not INT32:
            return None
        result = Var("result", INT64)
        unchecked[result] = node
        narrow = cast(result, INT32)
        text = message(f"call_packed: {quoted(node.args[0].value)} returned a number that int32 cannot hold")
        return Let(result, Call(INT64, node.op, node.args), checked(cast(narrow, INT64).equal(result), text, narrow))

    return rewrite(body, (Call, Evaluate), visit) if has_effects(body) else body

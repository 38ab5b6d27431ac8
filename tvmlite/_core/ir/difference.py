"""Says where two pieces of IR differ."""

import textwrap
from collections.abc import Sequence
from itertools import pairwise

from tvmlite._core.ir.expr import PrimExpr, Var
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._core.ir.node import Record
from tvmlite._core.ir.protocols import Structured

MAX_STEPS, MAX_LINES, MAX_COLUMNS = 16, 12, 200


def _step(parent: object, item: object) -> str:
    """Return how a user gets from `parent` to `item`, such as ".args[1]"."""
    if isinstance(parent, list):
        return next((f"[{n}]" for n, entry in enumerate(parent) if entry is item), "")
    if isinstance(parent, IRModule):
        return next((f"[{var.name_hint!r}]" for var, entry in parent.functions.items() if entry is item), "")
    for name in dir(parent):
        # A graph node's type is computed on demand, which may fail.
        value = None if name.startswith(("_", "checked_type")) else getattr(parent, name, None)
        if value is item:
            return f".{name}"
        if isinstance(value, list | tuple) and (position := _step(list(value), item)):
            return f".{name}{position}"
    return ""


def _excerpt(side: str, value: object) -> str:
    lines = repr(value).splitlines()
    shown = [line if len(line) <= MAX_COLUMNS else line[:MAX_COLUMNS] + " ..." for line in lines[:MAX_LINES]]
    if len(lines) > MAX_LINES:
        shown.append("...")
    text = "\n".join(shown)
    return f"  {side}: {textwrap.indent(text, ' ' * 7).lstrip()}"


def _kind(value: object) -> str:
    return f"{type(value).__name__} of {value.type}" if isinstance(value, PrimExpr) else type(value).__name__


def describe_difference(trail: Sequence[tuple[object, object]]) -> str:
    """Return a message, given the pairs of values from the two roots down to the first pair that differs."""
    # The tuples and dictionaries on the way are the comparison's own, and mean nothing to a user.
    path = [pair for pair in trail[:-1] if not isinstance(pair[0], tuple | dict)] + [trail[-1]]
    steps = [_step(parent, item) for (parent, _), (item, _) in pairwise(path[-MAX_STEPS:])]
    place = ("<root>..." if len(path) > MAX_STEPS else "<root>") + "".join(steps)
    lhs, rhs = trail[-1]
    lines = [f"the two are not structurally equal; they first differ at {place}"]
    lines += [_excerpt("lhs", lhs), _excerpt("rhs", rhs)]
    if _kind(lhs) != _kind(rhs):
        lines.append(f"  ({_kind(lhs)}, and {_kind(rhs)})")
    elif isinstance(lhs, Var) or (isinstance(lhs, Record | Structured) and lhs._is_variable):
        lines.append("  (variables match one to one, and free ones only by identity unless map_free_vars is set)")
    elif isinstance(lhs, Record | Structured) and lhs._is_dataflow and repr(lhs) == repr(rhs):
        lines.append("  (one side uses a node twice where the other has two nodes)")
    if len(path) > 1:
        lines += ["within", _excerpt("lhs", path[-2][0]), _excerpt("rhs", path[-2][1])]
    return "\n".join(lines)

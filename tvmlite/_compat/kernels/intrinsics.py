"""A script's own intrinsics, and its rules that say what code an intrinsic becomes on a target."""

from collections import defaultdict
from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import Any

import tvmlite
from tvmlite._codegen.backends import backend_of
from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.calls import OPS
from tvmlite._core.ir.expr import Call, PrimExpr
from tvmlite._core.ir.node import Op
from tvmlite._core.ir.walk import rewrite
from tvmlite._lower.kernel import LoweredKernel
from tvmlite._targets.kinds import KINDS
from tvmlite._targets.target import Target
from tvmlite._te.tensor import check_callable

Rule = Callable[[Call], PrimExpr | None]


class CallEffectKind(IntEnum):
    ExprAnnotation, Pure, ReadState, UpdateState = range(4)
    Opaque = UpdateState


# For each intrinsic and kind of target, the rule of the highest level, and that level.
_RULES: dict[str, dict[str, tuple[Rule, int]]] = defaultdict(dict)
_OWN: set[str] = set()


def _declare(name: str, effect: int = CallEffectKind.Opaque) -> None:
    """Let `call_intrin` take `name`."""
    if name in OPS and name not in _OWN:
        raise TVMValueError(f"{name!r} is built in, and its effects cannot change")
    reads, writes = effect == CallEffectKind.ReadState, effect > CallEffectKind.ReadState
    OPS[name] = Op(name, reads_memory=reads, has_effects=writes)
    _OWN.add(name)
    _apply_rules_when_building()


def register_op_attr(op_name: str, attr_key: str, value: Any = None, level: int = 10) -> Any:
    """Set an attribute of a graph's operator, or declare an intrinsic by its "TCallEffectKind"."""
    if value is None:
        return partial(register_op_attr, op_name, attr_key, level=level)
    if not op_name.startswith("tir."):
        tvmlite.relay.op.get(op_name).set_attr(attr_key, value, level)
    elif attr_key == "TCallEffectKind":
        _declare(op_name, int(value))
    elif attr_key.endswith(".FLowerIntrinsic"):
        register_intrin_lowering(op_name, attr_key.partition(".")[0], f=value, level=level)
    elif attr_key != "TVectorizable":
        raise TVMValueError(f'an intrinsic takes "TCallEffectKind" and lowering rules, got {attr_key!r}')
    return value


def register_intrin_lowering(op_name: str, target: str, *, f: Rule | None = None, level: int = 10) -> Any:
    """Build `f(call)` in place of each call of an intrinsic, for a kind of target or for "default"."""
    if f is None:
        return lambda rule: register_intrin_lowering(op_name, target, f=rule, level=level)
    check_callable(op_name, "lowering rule", f)
    if op_name not in OPS:
        _declare(op_name)
    if level >= _RULES[op_name].get(target, (f, level))[1]:
        _RULES[op_name][target] = f, level
    _apply_rules_when_building()
    return f


def register_intrin_rule(target: str, intrin: str, f: Rule | None = None, override: bool = False) -> Any:
    """TVM 0.6's form."""
    return register_intrin_lowering(f"tir.{intrin}", target, f=f)


def _apply_rules_when_building() -> None:
    for backend in (backend_of(name) for name, kind in KINDS.items() if not kind.is_accelerator):
        if _apply_rules not in backend.passes:
            backend.passes = (_apply_rules, *backend.passes)


def _apply_rules(kernel: LoweredKernel, target: Target) -> LoweredKernel:
    return kernel._replace(body=rewrite(kernel.body, Call, partial(_lowered, target.kind.name)))


def _lowered(kind: str, call: Call) -> PrimExpr | None:
    name, rules = call.op.name, _RULES.get(call.op.name, {})
    for rule, _ in (rules[key] for key in (kind, "default") if key in rules):
        result = rule(call)
        if result is not None and result is not call:
            if getattr(result, "dtype", None) != call.dtype:
                raise TVMTypeError(f"the lowering rule of {name!r} must give {call.dtype}, got {result!r}")
            return result
    if name in _OWN:
        raise TVMValueError(
            f"no rule lowers {name!r} of {call.dtype} for {kind!r}: add one with register_intrin_lowering"
        )
    return None

"""The value of an expression by the definitions of its operators, in Python's own arithmetic."""

import math
import operator

import numpy as np

from tvmlite._core.ir.node import children_of


class CheckFailed(Exception):
    """The condition of a tir.checked was false."""


class IndexOverflow(Exception):
    """An index passed 64 bits, so that the expression has no defined value."""


def truncated_quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


OPERATORS = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": truncated_quotient,
    "Mod": lambda a, b: a - b * truncated_quotient(a, b) if b else 0,
    "FloorDiv": lambda a, b: a // b if b else 0,
    "FloorMod": lambda a, b: a % b if b else 0,
    "Min": min,
    "Max": max,
    **{name: getattr(operator, name.lower()) for name in ("EQ", "NE", "LT", "LE", "GT", "GE")},
    "And": operator.and_,
    "Or": operator.or_,
    "Not": operator.not_,
    "Select": lambda condition, a, b: a if condition else b,
    "Broadcast": lambda value: value,
    "Cast": lambda value: value,
    "tir.likely": lambda condition: condition,
    "tir.bitwise_and": operator.and_,
    "tir.bitwise_or": operator.or_,
    "tir.bitwise_xor": operator.xor,
    "tir.bitwise_not": operator.invert,
    "tir.shift_left": lambda a, count: a << count if 0 <= count < 64 else 0,
    "tir.shift_right": lambda a, count: a >> (count if 0 <= count < 64 else 64),
}


def stored(value, dtype):
    """Return `value` as `dtype` holds it."""
    if dtype.is_bool:
        return int(bool(value))
    if dtype.is_float:
        return np.dtype(dtype.element.name).type(value)
    if isinstance(value, np.floating):
        return 0 if math.isnan(value) else int(max(dtype.min_value, min(float(value), dtype.max_value)))
    if dtype.is_index and not dtype.min_value <= value <= dtype.max_value:
        raise IndexOverflow
    return (value - dtype.min_value) % (dtype.max_value - dtype.min_value + 1) + dtype.min_value


class Evaluation:
    """Evaluates one lane, and notes the loads and the opaque calls. `memory` maps a dtype and an index to a value."""

    def __init__(self, variables, memory, lane=0):
        self.variables, self.memory, self.lane = dict(variables), memory, lane
        self.loads, self.calls = set(), 0

    def __call__(self, node):
        kind = node.op.name if type(node).__name__ == "Call" else type(node).__name__
        if kind in ("IntImm", "FloatImm"):
            return stored(node.value, node.type)
        if kind in ("Var", "SizeVar"):
            return self.variables[node]
        if kind == "Let":
            self.variables[node.var] = self(node.value)
            return self(node.body)
        if kind == "BufferLoad":
            place = node.buffer.dtype, self(node.indices[0])
            self.loads.add(place)
            return stored(self.memory(*place), node.type)
        if kind == "tir.if_then_else":
            return self(node.args[1 if self(node.args[0]) else 2])
        if kind == "tir.checked":
            if not self(node.args[0]):
                raise CheckFailed
            return self(node.args[2])
        if kind == "tir.call_extern":
            self.calls += 1
            return 3
        operands = [self(operand) for operand in children_of(node)]
        if kind == "Ramp":
            return stored(operands[0] + operands[1] * self.lane, node.type)
        if kind == "Cast" and node.type.is_index:
            return (operands[0] + 2**63) % 2**64 - 2**63
        with np.errstate(all="ignore"):
            return stored(OPERATORS[kind](*operands), node.type)

"""Rewrite rules, as data. The simplifier and the tests, which prove each rule with z3, read the same tables.

A rule sees a scalar whose operands are already simple, so a constant stands on the right, and > and >= have become
< and <=. Operators that commute match either way round. What the normal form of indices does needs no rule.
"""

from typing import NamedTuple

from tvmlite._core.ir.expr import And, Max, Min, Not, Or, PrimExpr, Select, Var
from tvmlite._core.ir.operators import as_index, const, truncdiv, truncmod


class Rule(NamedTuple):
    """`pattern` becomes `result` if `when`, a condition on the constants that is worked out exactly, holds."""

    pattern: PrimExpr
    result: PrimExpr
    when: PrimExpr | None = None


# x, y and z match any integer and a, b and c match constants, all of one type. p, q and r match bools.
x, y, z, a, b, c = (Var(name, "int32") for name in "xyzabc")
p, q, r = (Var(name, "bool") for name in "pqr")
CONSTANTS = (a, b, c)
# The limits of the type that the rule is applied to.
least, greatest = Var("least", "int64"), Var("greatest", "int64")
ZERO, ONE, TRUE, FALSE = as_index(0), as_index(1), const(True), const(False)


def fits(value: PrimExpr) -> PrimExpr:
    return (least <= value) & (value <= greatest)


# These hold for data, which wraps. On indices the normal form has done their work.
DATA_RULES: tuple[Rule, ...] = (
    Rule(x - x, ZERO),
    Rule(x + a + b, x + (a + b)),
    Rule(x + a - b, x + (a - b)),
    Rule(x - a + b, x + (b - a)),
    Rule(x - a - b, x - (a + b)),
    Rule(a - x + b, a + b - x),
    Rule(a - x - b, a - b - x),
    Rule(a - (x + b), a - b - x),
    Rule(a - (x - b), a + b - x),
    Rule(a - (b - x), x + (a - b)),
    Rule(x + y - y, x),
    Rule(x - y + y, x),
    Rule(x - (x + y), 0 - y),
    Rule(x - (x - y), y),
    Rule(x - y - x, 0 - y),
    Rule(x - y + (y - z), x - z),
    Rule(x + y - (x + z), y - z),
    Rule(x - y - (x - z), z - y),
    Rule(x - z - (y - z), x - y),
    Rule(x * a * b, x * (a * b)),
    Rule(x * a + x, x * (a + 1)),
    Rule(x * a - x, x * (a - 1)),
    Rule(x - x * a, x * (1 - a)),
    Rule(x * a + x * b, x * (a + b)),
    Rule(x * a - x * b, x * (a - b)),
    # Zero has no such parts: x // 0 and x % 0 are both 0.
    Rule(x // a * a + x % a, x, when=a != 0),
    Rule(x - x // a * a, x % a, when=a != 0),
    Rule(x - x % a, x // a * a, when=a != 0),
    Rule(x // a // b, x // (a * b), when=(a > 0) & (b > 0) & fits(a * b)),
    Rule(x % a % b, x % b, when=(a > 0) & (b > 0) & (a % b == 0)),
    Rule(x % x, ZERO),
    Rule(x + a == b, x == b - a),
    Rule(x - a == b, x == b + a),
    Rule(a - x == b, x == a - b),
    Rule(x + a != b, x != b - a),
    Rule(x - a != b, x != b + a),
    Rule(x - y == 0, x == y),
    Rule(x + y == x + z, y == z),
    Rule(x + y == x, y == 0),
    Rule(x == x, TRUE),
    Rule(x != x, FALSE),
    Rule(x < x, FALSE),
    Rule(x <= x, TRUE),
    Rule(x & x, x),
    Rule(x | x, x),
    Rule(x ^ x, ZERO),
    Rule(x ^ y ^ y, x),
    Rule(x & a & b, x & (a & b)),
    Rule(x | a | b, x | (a | b)),
    Rule(x ^ a ^ b, x ^ (a ^ b)),
)

# These hold for indices and for data alike.
INTEGER_RULES: tuple[Rule, ...] = (
    Rule(Min(x, y) + Max(x, y), x + y),
    Rule(truncdiv(x, a) * a + truncmod(x, a), x, when=a != 0),
    Rule(truncdiv(truncdiv(x, a), b), truncdiv(x, a * b), when=(a > 0) & (b > 0) & fits(a * b)),
    Rule(truncmod(truncmod(x, a), b), truncmod(x, b), when=(a > 0) & (b > 0) & (a % b == 0)),
    Rule(x | a, x, when=a == 0),
    Rule(x ^ a, x, when=a == 0),
    Rule(x & a, x, when=a == -1),
    Rule(~~x, x),
    Rule(Min(Min(x, a), b), Min(x, Min(a, b))),
    Rule(Max(Max(x, a), b), Max(x, Max(a, b))),
    Rule(Min(Min(x, y), y), Min(x, y)),
    Rule(Max(Max(x, y), y), Max(x, y)),
    Rule(Min(Max(x, y), y), y),
    Rule(Max(Min(x, y), y), y),
    Rule(Min(Min(x, y), Min(x, z)), Min(Min(y, z), x)),
    Rule(Max(Max(x, y), Max(x, z)), Max(Max(y, z), x)),
    Rule(Min(Max(x, y), Max(x, z)), Max(Min(y, z), x)),
    Rule(Max(Min(x, y), Min(x, z)), Min(Max(y, z), x)),
    Rule(Min(Min(Min(x, y), z), y), Min(Min(x, y), z)),
    Rule(Max(Max(Max(x, y), z), y), Max(Max(x, y), z)),
    # Clamping twice.
    Rule(Max(Min(Max(x, a), b), c), Min(Max(x, Max(a, c)), b), when=c <= b),
    Rule(Min(Max(Min(x, a), b), c), Max(Min(x, Min(a, c)), b), when=b <= c),
    Rule(Min(x // a, y // a), Min(x, y) // a, when=a > 0),
    Rule(Max(x // a, y // a), Max(x, y) // a, when=a > 0),
    # A product that wrapped would move the bound.
    Rule(x // a < b, x < a * b, when=(a > 0) & fits(a * b)),
    Rule(b <= x // a, a * b <= x, when=(a > 0) & fits(a * b)),
    Rule(x // a <= b, x < a * (b + 1), when=(a > 0) & fits(a * (b + 1))),
    Rule(b < x // a, a * (b + 1) <= x, when=(a > 0) & fits(a * (b + 1))),
    Rule(Min(x, a) < b, x < b, when=b <= a),
    Rule(Max(x, a) < b, x < b, when=a < b),
    Rule(Min(x, a) <= b, x <= b, when=b < a),
    Rule(Max(x, a) <= b, x <= b, when=a <= b),
    Rule(b < Min(x, a), b < x, when=b < a),
    Rule(b < Max(x, a), b < x, when=a <= b),
    Rule(b <= Min(x, a), b <= x, when=b <= a),
    Rule(b <= Max(x, a), b <= x, when=a < b),
    Rule(Min(x, y) < x, y < x),
    Rule(x < Max(x, y), x < y),
    Rule(Min(x, y) == x, x <= y),
    Rule(Max(x, y) == x, y <= x),
    Rule(Not(x < y), y <= x),
    Rule(Not(x <= y), y < x),
    Rule(Not(x == y), x != y),
    Rule(Not(x != y), x == y),
    Rule(And(x <= y, y <= x), x == y),
    Rule(And(x <= y, x != y), x < y),
    Rule(Or(x < y, y < x), x != y),
    Rule(Or(x < y, x == y), x <= y),
    Rule(Select(x < y, x, y), Min(x, y)),
    Rule(Select(x <= y, x, y), Min(x, y)),
    Rule(Select(x < y, y, x), Max(x, y)),
    Rule(Select(x <= y, y, x), Max(x, y)),
    Rule(Select(x == y, x, y), y),
    Rule(Select(x != y, x, y), x),
    Rule(Select(p, a, b) == a, p, when=a != b),
    Rule(Select(p, a, b) == b, Not(p), when=a != b),
    Rule(Select(p, a, b) != b, p, when=a != b),
    Rule(Select(p, Select(p, x, y), z), Select(p, x, z)),
    Rule(Select(p, x, Select(p, y, z)), Select(p, x, z)),
)

BOOL_RULES: tuple[Rule, ...] = (
    Rule(p == TRUE, p),
    Rule(p == FALSE, Not(p)),
    Rule(p != TRUE, Not(p)),
    Rule(p != FALSE, p),
    Rule(p == p, TRUE),
    Rule(p != p, FALSE),
    Rule(And(Not(p), Not(q)), Not(Or(p, q))),
    Rule(Or(Not(p), Not(q)), Not(And(p, q))),
    Rule(And(p, Or(Not(p), q)), And(p, q)),
    Rule(Or(p, And(Not(p), q)), Or(p, q)),
    Rule(Or(And(p, q), And(p, r)), And(p, Or(q, r))),
    Rule(And(Or(p, q), Or(p, r)), Or(p, And(q, r))),
    Rule(Select(p, TRUE, q), Or(p, q)),
    Rule(Select(p, q, FALSE), And(p, q)),
    Rule(Select(p, FALSE, q), And(Not(p), q)),
    Rule(Select(p, q, TRUE), Or(Not(p), q)),
)

"""z3 proves every rewrite rule: with wrapping at 8 bits, and over the integers if it applies to indices."""

from itertools import product

import pytest
import z3
from support.z3_model import Integers, Words, is_valid

from tvmlite._core.arith import rules
from tvmlite._core.arith.rules import BOOL_RULES, CONSTANTS, DATA_RULES, INTEGER_RULES, Rule, a, b, x
from tvmlite._core.ir.expr import Call, Var
from tvmlite._core.ir.walk import collect, contains

# z3 cannot decide this over the integers. It is proved for every x with each choice of small constants.
NON_LINEAR = {"truncmod(truncmod(x, a), b)"}
# z3 cannot decide these at 8 bits in reasonable time. They are proved for all values of 5 bits.
TWO_DIVISIONS = {
    "x // a // b",
    "x % a % b",
    "truncdiv(truncdiv(x, a), b)",
    "truncmod(truncmod(x, a), b)",
    "min(x // a, y // a)",
    "max(x // a, y // a)",
}


def name(rule):
    return str(rule.pattern)


def holds_with_wrapping(rule, is_signed):
    bits = 5 if name(rule) in TWO_DIVISIONS else 8
    words, exact = Words(bits, is_signed), Words(2 * bits + 2, True)
    claim = words.translate(rule.pattern, {}) == words.translate(rule.result, {})
    if rule.when is None:
        return is_valid(claim)
    values = {constant: words.widen(words.variable(constant.name), exact.bits) for constant in CONSTANTS}
    least = -(2 ** (bits - 1)) if is_signed else 0
    values[rules.least], values[rules.greatest] = exact.constant(least), exact.constant(least + 2**bits - 1)
    return is_valid(z3.Implies(exact.translate(rule.when, values), claim))


def holds_exactly(rule, values):
    # Only words have bitwise operators, and an index is a word of 64 bits.
    model = Words(64, True) if contains(rule.pattern, Call) else Integers()
    claim = model.translate(rule.pattern, values) == model.translate(rule.result, values)
    return is_valid(claim if rule.when is None else z3.Implies(model.translate(rule.when, values), claim))


@pytest.mark.parametrize("rule", DATA_RULES + INTEGER_RULES, ids=name)
def test_a_rule_holds_for_data(rule):
    assert holds_with_wrapping(rule, is_signed=True)
    assert holds_with_wrapping(rule, is_signed=False)


@pytest.mark.parametrize("rule", INTEGER_RULES + BOOL_RULES, ids=name)
def test_a_rule_holds_for_indices(rule):
    if name(rule) not in NON_LINEAR:
        assert holds_exactly(rule, {})
        return
    constants = [var for var in collect(rule.pattern, Var) if var.name in "abc"]
    for choice in product(range(-2, 7), repeat=len(constants)):
        assert holds_exactly(rule, dict(zip(constants, map(z3.IntVal, choice))))


def test_a_wrong_rule_is_not_proved():
    assert not holds_with_wrapping(Rule(x // a < b, x < a * b, when=a > 0), is_signed=True)
    assert not holds_exactly(Rule(x // a * a + x % a, x), {})

"""Checks the analyzer against direct evaluation. Set TVMLITE_FUZZ to a number of cases for a longer run."""

import os
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st
from support.evaluation import CheckFailed, Evaluation, IndexOverflow
from support.random_expressions import Scene

from tvmlite._core.arith.analyzer import Analyzer, ConstIntBound
from tvmlite._core.ir.expr import SizeVar, Var
from tvmlite._core.ir.node import is_pure
from tvmlite._core.ir.walk import uses

fuzz = settings(max_examples=int(os.environ.get("TVMLITE_FUZZ", "300")))
randoms = st.randoms(use_true_random=True)


def evaluations(scene, expr):
    """Yield an evaluator and the value, or "failed", for each sample point and lane where `expr` is defined."""
    for variables, memory in scene.points(Random(0)):
        for lane in range(expr.type.lanes):
            evaluation = Evaluation(variables, memory, lane)
            try:
                yield evaluation, evaluation(expr)
            except CheckFailed:
                yield evaluation, "failed"
            except IndexOverflow:
                continue


def again(evaluation):
    return Evaluation(evaluation.variables, evaluation.memory, evaluation.lane)


@fuzz
@given(randoms)
def test_simplify_keeps_the_value_the_checks_and_the_calls_and_adds_no_load(random):
    scene = Scene(random)
    expr = scene.expression()
    simple = scene.analyzer().simplify(expr)
    assert simple.type is expr.type or (simple.type.is_index and expr.type.is_index)
    assert simple.type.lanes == expr.type.lanes
    for before, expected in evaluations(scene, expr):
        after = again(before)
        try:
            value = after(simple)
        except CheckFailed:
            value = "failed"
        # The text tells -0.0 from 0.0, and makes NaN equal itself.
        assert str(value) == str(expected), (expr, simple, before.variables)
        if expected != "failed":
            assert after.loads <= before.loads and after.calls == before.calls, (expr, simple)


@fuzz
@given(randoms)
def test_bounds_and_proofs_hold_at_every_point(random):
    scene = Scene(random)
    expr, analyzer = scene.expression(), scene.analyzer()
    if expr.type.is_float:
        return
    bound, modular = analyzer.const_int_bound(expr), analyzer.modular_set(expr)
    is_proved = expr.type.is_bool and analyzer.can_prove(expr)
    for evaluation, value in evaluations(scene, expr):
        if value != "failed":
            context = expr, value, evaluation.variables
            assert bound.min_value <= max(value, ConstIntBound.NEG_INF), context
            assert bound.max_value >= min(value, ConstIntBound.POS_INF), context
            assert (value - modular.base) % (modular.coeff or 2**65) == 0, context
            assert value or not is_proved, context


@fuzz
@given(randoms)
def test_a_claim_with_a_counterexample_is_not_proved(random):
    """A claim that is just false at one point is the likeliest to be proved by mistake."""
    scene = Scene(random)
    a, b, analyzer = scene.index(random.randrange(4)), scene.index(random.randrange(3)), scene.analyzer()
    gaps = [value for _, value in evaluations(scene, a - b) if value != "failed" and abs(value) < 2**31]
    if gaps:
        assert not analyzer.can_prove(a < b + max(gaps)), (a, b)
        assert not analyzer.can_prove(a > b + min(gaps)), (a, b)


@fuzz
@given(randoms)
def test_an_interval_holds_every_value(random):
    scene = Scene(random)
    expr = scene.index(random.randrange(1, 4)) if random.random() < 0.9 else scene.vector(1)
    loops = list(scene.ranges.items())[random.randrange(3) :]
    ranges = {var: (first, first + extent - 1) for var, (first, extent) in loops}
    ends = scene.analyzer(with_ranges=random.random() < 0.3).interval_of(expr, ranges)
    assert all(end is None or (is_pure(end) and not uses(end, ranges)) for end in ends)
    for evaluation, value in evaluations(scene, expr):
        if value != "failed":
            lo, hi = (value if end is None else again(evaluation)(end) for end in ends)
            assert lo <= value <= hi, (expr, ends, evaluation.variables)


@fuzz
@given(st.data())
def test_any_chain_of_splits_and_fuses_is_undone(data):
    sizes = st.sampled_from([2, 3, 4, 8, 2, 4, *(SizeVar(name, "int32") for name in "nm")])
    analyzer, whole = Analyzer(), Var("whole", "int32")
    extents = data.draw(st.lists(sizes, min_size=2, max_size=4))
    axes = [(Var(f"i{position}", "int32"), extent) for position, extent in enumerate(extents)]
    flat, total = 0, 1
    for var, extent in axes:
        analyzer.bind_range(var, 0, extent)
        flat, total = flat * extent + var, total * extent
    analyzer.bind_range(whole, 0, total)
    rest = flat
    for var, extent in reversed(axes):
        assert analyzer.simplify(rest % extent) is var
        rest = rest // extent
    # Each step splits a digit of the number in two, or reads two neighbouring digits as one.
    number = data.draw(st.sampled_from([whole, flat]))
    digits = [(number, 0)]
    for _ in range(data.draw(st.integers(1, 5))):
        position = data.draw(st.integers(0, len(digits) - 1))
        (digit, extent), factor = digits[position], data.draw(sizes)
        if position and data.draw(st.booleans()):
            high, high_extent = digits[position - 1]
            digits[position - 1 : position + 1] = [(high * extent + digit, high_extent * extent)]
        elif position == 0:
            analyzer.assume(factor > 0)
            digits[:1] = [(digit // factor, 0), (digit % factor, factor)]
        elif isinstance(extent, int) and isinstance(factor, int) and extent % factor == 0:
            digits[position : position + 1] = [(digit // factor, extent // factor), (digit % factor, factor)]
    rebuilt = digits[0][0]
    for digit, extent in digits[1:]:
        rebuilt = rebuilt * extent + digit
    assert analyzer.simplify(rebuilt) is analyzer.simplify(number), rebuilt

"""The analyzer's results, its public methods, and its behaviour on very large expressions."""

import pickle
from functools import reduce
from operator import add, and_

import pytest
from support.arithmetic import analyzer_with, buffer_of, f, h, i, j, k, load, m, n, x, y, z

from tvmlite import TVMError
from tvmlite._core.ir.expr import Broadcast, Let, Max, Min, Ramp, Select, Var
from tvmlite._core.ir.intrinsics import call_extern, checked, if_then_else, likely, message
from tvmlite._core.ir.iteration import Range
from tvmlite._core.ir.operators import as_index, const, maximum, minimum, truncdiv, truncmod
from tvmlite._core.ir.walk import post_order, uses
from tvmlite.arith import Analyzer, ConstIntBound, ModularSet

a, b, byte, real = load("int32"), load("int32", 1), load("uint8"), load("float32")
A = buffer_of("int32")
TICK, CHECK = call_extern("int32", "tick"), checked(x < y, message("x"), x)
DEPTH = 100_000


def lanes(value):
    return Broadcast(as_index(value), 4)


def simplify(expr):
    return analyzer_with({i: 4, j: 8, k: m, f: n * m}).simplify(expr)


SIMPLER = [
    (j - 1 + 8 * x, x * 8 + j - 1),
    (3 - x + 4, 7 - x),
    ((x + y) * 2 - y - y, x * 2),
    ((x * 8 + j) // 16, x // 2),
    ((x * 8 + j) % 16, x % 2 * 8 + j),
    ((x * 8 + 7 - j) // 8, x),
    (x // 4 // 8, x // 32),
    (x % 32 // 4, x // 4 % 8),
    (x // 8 % 4 * 8 + x % 8, x % 32),
    (x % 60 // 8 * 8 + x % 60 % 8, x % 60),
    (x - x // 8 * 8, x % 8),
    (x - x % 8, x // 8 * 8),
    ((x * m + k) // m, x),
    ((x * m + k) % m, k),
    ((x * m + m - 1 - k) // m, x),
    (f // m % n, f // m),
    (f // m * m * y + f % m * y, f * y),
    (x * n * m - x * (m * n), as_index(0)),
    (x // (y - y) + x % (y - y), as_index(0)),
    (truncdiv(i * 8 + j, 8) + truncmod(i * 8 + j, 8), i + j),
    (((x << 3) + j) >> 3, x),
    (minimum(x + 1, x + j + 1), x + 1),
    (minimum(minimum(x, 9), 5), minimum(x, 5)),
    (Min(x, y) + Max(y, x), x + y),
    (Min(x, y) - Min(y, x), as_index(0)),
    (x * 8 + j < 32, x < 4),
    (x - y > 0, y < x),
    (~(x < y), y <= x),
    ((x < 10) & (x < 5), x < 5),
    ((x < 3) | (x >= 3), const(True)),
    (likely(j < 8), const(True)),
    (if_then_else(j < 4, A[j % 4], A[j // 4]), if_then_else(j < 4, A[j], A[1])),
    (Select(j < 4, j // 4, j // 4 + x), Select(j < 4, as_index(0), x + 1)),
    (if_then_else(j > 8, TICK, a), a),
    (checked(j < 8, message("j"), j), j),
    (Let(z, x + 1, z - x), as_index(1)),
    (a + 1 + 2 - a, const(3)),
    (byte.astype("int32") * 4 // 4, byte.astype("int32")),
    (as_index(a).astype("int32"), a),
    (as_index(j.astype("int8") + const(1, "int8")), j + 1),
    (Ramp(x, 1, 4) * lanes(n) + lanes(y) - lanes(1), Ramp(x * n + y - 1, n, 4)),
    (Ramp(x * 4, 1, 4) // lanes(8), lanes(x // 2)),
    (Ramp(x * 4, 1, 4) % lanes(4), Ramp(as_index(0), 1, 4)),
    (Ramp(x, 1, 4) - Ramp(y, 1, 4), lanes(x - y)),
    (Ramp(j, 1, 4) < lanes(11), const(True, "boolx4")),
    (Ramp(j, 1, 4) >= lanes(11), const(False, "boolx4")),
    (minimum(Ramp(j, 1, 4), lanes(10)), Ramp(j, 1, 4)),
]
UNCHANGED = [
    real - real,
    real * 0.0,
    real + 0.0,
    real + 1e8 - 1e8,
    ~(real < 1.0),
    real == real,
    a * 4 // 4,
    a < a + 1,
    as_index(x.astype("int32")),
    x // y * y + x % y,
    x * y // y,
    Ramp(j, 1, 4) < lanes(10),
    # Both sides are evaluated, so the load must stay in range.
    Select(j < 4, A[j % 4], a),
    # Moving the 1 could overflow.
    as_index(load("int64")) < x + 1,
    TICK - TICK,
    TICK * 0,
    CHECK - CHECK,
    CHECK * 0,
    CHECK % 8 < 8,
    Let(z, CHECK, y),
    Select(const(True), x, CHECK),
]


@pytest.mark.parametrize("expr, expected", SIMPLER, ids=lambda expr: str(expr))
def test_an_expression_is_simplified(expr, expected):
    assert str(simplify(expr)) == str(expected)


@pytest.mark.parametrize("expr", UNCHANGED, ids=str)
def test_an_expression_stays(expr):
    assert simplify(expr) is expr


def test_the_order_of_terms_does_not_depend_on_names():
    p, q = Var("same", "int32"), Var("same", "int32")
    analyzer = Analyzer()
    assert analyzer.simplify(q * p + q + p) is analyzer.simplify(p + q + p * q) is q * p + q + p


def test_a_constant_keeps_the_width_of_its_expression():
    wide = Var("wide", "int64")
    assert simplify(wide - wide).dtype == "int64"


def test_bind_takes_a_value_or_a_range():
    analyzer, small = Analyzer(), Var("small", "int8")
    analyzer.bind(x, y + 1)
    analyzer.bind(y, 3)
    analyzer.bind(z, Range(2, 5))
    analyzer.bind(small, Range(0, 10))
    assert analyzer.simplify(x * 2).value == 8
    assert analyzer.can_prove(x + z <= 8) and analyzer.can_prove(small + small < 19)
    assert analyzer.can_prove_equal(x, 4) and not analyzer.can_prove_equal(z, 4)
    assert analyzer.rewrite_simplify(z % 8) is analyzer.canonical_simplify(z % 8) is z


def test_a_constraint_ends_with_its_scope_even_after_an_error():
    analyzer = Analyzer()
    with pytest.raises(ZeroDivisionError), analyzer.constraint_scope((x >= 0) & (x < 8)):
        assert analyzer.simplify(x % 8) is x
        raise ZeroDivisionError
    assert analyzer.simplify(x % 8) is x % 8


@pytest.mark.parametrize(
    "expr, lo, hi",
    [
        (x, ConstIntBound.NEG_INF, ConstIntBound.POS_INF),
        (n * 2 + 1, 1, ConstIntBound.POS_INF),
        (j * -3 + i, -21, 3),
        (x % 5, 0, 4),
        (truncmod(x, 5), -4, 4),
        (j // (i - 1), -7, 7),
        (byte, 0, 255),
        (byte.astype("int32") * 2, 0, 510),
        (a + 1, -(2**31), 2**31 - 1),
        (load("uint64"), 0, ConstIntBound.POS_INF),
        (x < y, 0, 1),
        (Select(x < 5, maximum(x, 0), as_index(9)), 0, 9),
        (Ramp(j, 2, 4), 0, 13),
        (checked(x < y, message("x"), j), 0, 7),
    ],
    ids=str,
)
def test_const_int_bound(expr, lo, hi):
    bound = analyzer_with({i: 4, j: 8}).const_int_bound(expr)
    assert (bound.min_value, bound.max_value) == (lo, hi)


@pytest.mark.parametrize(
    "expr, coeff, base",
    [
        (as_index(7), 0, 7),
        (x * 6 + y * 4 - 1, 2, 1),
        ((x * 4 + 1) * (y * 8 + 3), 4, 3),
        (Min(x * 6 + 1, y * 9 + 4), 3, 1),
        (x * 8 % 12, 4, 0),
        (z * 2, 12, 10),
        ((z - 1) // 2, 3, 2),
    ],
    ids=str,
)
def test_modular_set(expr, coeff, base):
    modular = analyzer_with({}, [z % 2 == 1, z % 3 == 2]).modular_set(expr)
    assert (modular.coeff, modular.base) == (coeff, base)


def test_update_changes_a_bound_only_on_request():
    analyzer = Analyzer()
    analyzer.update(x, ConstIntBound(0, 9))
    analyzer.update(x, pickle.loads(pickle.dumps(ConstIntBound(0, 9))))
    analyzer.update(x, ModularSet(4, 1))
    assert analyzer.simplify(x // 10 + x % 2).value == 1
    with pytest.raises(TVMError, match=r"'x' has ConstIntBound\[0, 9\] already"):
        analyzer.update(x, ConstIntBound(0, 20))
    analyzer.update(x, ConstIntBound(0, 20), override=True)
    assert analyzer.const_int_bound(x).max_value == 20


@pytest.mark.parametrize(
    "call, text",
    [
        (lambda analyzer: analyzer.bind(x + 1, 2), "needs a variable, got Add"),
        (lambda analyzer: analyzer.bind(x, x + 1), "free of 'x'"),
        (lambda analyzer: analyzer.bind(x, real), "got a value of float32"),
        (lambda analyzer: analyzer.update(x, (0, 1)), "got tuple"),
        (lambda analyzer: analyzer.simplify(None), "got NoneType"),
        (lambda analyzer: analyzer.can_prove(x), "must be bool"),
        (lambda analyzer: analyzer.constraint_scope(x), "must be bool"),
        (lambda analyzer: analyzer.const_int_bound(real), "needs an integer, got float32"),
    ],
)
def test_bad_input_is_refused(call, text):
    with pytest.raises(TVMError, match=text):
        call(Analyzer())


@pytest.mark.parametrize(
    "expr, ranges, lo, hi",
    [
        (x * 8 + j, {j: (0, 7)}, x * 8, x * 8 + 7),
        (x - i * m + j, {i: (0, n - 1), j: (0, 3)}, m + x - n * m, x + 3),
        (i * 8 + j, {j: (0, minimum(7, n - i * 8 - 1)), i: (0, 9)}, 0, minimum(n - 1, 79)),
        ((x * 8 + j) // 16, {j: (0, 7)}, x // 2, x // 2),
        ((x * 8 + j) % 16, {j: (0, 7)}, x % 2 * 8, x % 2 * 8 + 7),
        (f // m, {f: (x, x + 3)}, x // m, (x + 3) // m),
        (f % m, {f: (0, n * m - 1)}, 0, m - 1),
        (i * x, {i: (0, 3)}, minimum(x * 3, 0), maximum(x * 3, 0)),
        (if_then_else(y < 0, i, i + h), {i: (0, 3)}, 0, h + 3),
        (as_index(byte) + x, {}, x, x + 255),
        (as_index(load("int64")), {}, None, None),
        (maximum(as_index(load("int64")), x), {}, x, None),
        (as_index(a & 7) + (i & 12), {i: (0, n)}, 0, 19),
    ],
    ids=str,
)
def test_interval(expr, ranges, lo, hi):
    analyzer = Analyzer()
    for end, expected in zip(analyzer.interval_of(expr, ranges), (lo, hi)):
        assert end is None if expected is None else analyzer.can_prove_equal(end, expected), end


def test_linear():
    analyzer = Analyzer()
    coefficient, rest = analyzer.as_linear((x * n + i) * m + i + 3, i)
    assert coefficient is m + 1 and rest is x * n * m + 3
    assert analyzer.as_linear(x, i)[0].value == 0
    assert analyzer.as_linear(i * i, i) is analyzer.as_linear(i // 2, i) is None


def test_a_long_sum_of_different_variables_cancels():
    names = [Var(f"v{number}", "int32") for number in range(DEPTH)]
    forward, backward = reduce(add, names), reduce(add, names[::-1])
    assert Analyzer().simplify(forward + x - backward) is x
    assert Analyzer().can_prove_equal(forward, backward)


@pytest.mark.parametrize(
    "start, step",
    [
        (x, lambda value, number: (value + y) // 3),
        (x, lambda value, number: (value * 31 + y) % 1009),
        (x, lambda value, number: minimum(value + 1, y * number)),
        (x, lambda value, number: value * 3 + 1),
        (x, lambda value, number: value * value + value),
        (x, lambda value, number: if_then_else(y == number, z + number, value)),
        (x, lambda value, number: if_then_else(y < number, value + 1, value * 2)),
        (x, lambda value, number: Let(Var("t", "int32"), a, value + 1)),
        (x < 0, lambda value, number: value & (y != number)),
        (a, lambda value, number: (value + 1) * b),
        (real, lambda value, number: value * value + value),
        (Ramp(x, 1, 4), lambda value, number: value + lanes(y * number)),
    ],
)
def test_a_deep_expression_does_not_grow(start, step):
    expr = reduce(step, range(DEPTH // 10), start)
    analyzer = Analyzer()
    assert len(post_order(analyzer.simplify(expr))) <= 2 * len(post_order(expr))
    if not expr.type.is_float:
        assert not any(end is not None and uses(end, x) for end in analyzer.interval_of(expr, {x: (0, n)}))


def test_every_part_of_a_long_constraint_is_assumed():
    names = [Var(f"v{number}", "int32") for number in range(2000)]
    analyzer = analyzer_with({}, [reduce(and_, [name < n for name in names])])
    assert all(analyzer.can_prove(name < n) for name in names)


def test_a_shared_subexpression_is_simplified_once():
    doubled = reduce(lambda value, _: value + value, range(40), x)
    assert Analyzer().simplify(doubled) is x * 2**40

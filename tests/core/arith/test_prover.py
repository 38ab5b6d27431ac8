"""What the analyzer can prove from symbolic facts, and what it must not."""

import pytest
from support.arithmetic import analyzer_with, f, h, i, j, k, load, m, n, x, y

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir.expr import Max, Min, Select, SizeVar, Var
from tvmlite._core.ir.intrinsics import if_then_else, likely
from tvmlite._core.ir.operators import as_index, maximum, minimum

p = SizeVar("p", "int32")
idx, wide = load("int32"), load("int64")

# Ranges, facts, and a goal that follows from them. The last item is a near miss, which does not.
CASES = [
    ({i: n}, [n == m], i < m, i < m - 1),
    ({i: n}, [n == m, m == p], i < p, i > 0),
    ({i: (n + 15) // 16}, [], i * 16 < n, i * 16 + 1 < n),
    ({i: n // 16}, [], i * 16 + 15 < n, i * 16 + 16 < n),
    ({i: n // 16, j: 16}, [], i * 16 + j < n, i * 16 + j + 1 < n),
    ({i: (n + 3) // 4, j: 4}, [n % 4 == 0], i * 4 + j < n, i * 4 + j + 1 < n),
    ({i: n - 2, k: 3}, [], i + k < n, i + k + 1 < n),
    ({i: n - m + 1, k: m}, [], i + k < n, i + k < m),
    ({i: (h - 3) // 2 + 1, k: 3}, [], i * 2 + k < h, i * 2 + k + 1 < h),
    ({i: (h - m) // p + 1, k: m}, [p > 0], i * p + k < h, i * p + k + 1 < h),
    ({i: n, j: m}, [], i * m + j < n * m, i * m + j + 1 < n * m),
    ({i: n, j: m, k: p}, [], (i * m + j) * p + k < n * m * p, (i * m + j) * p + k < n * m),
    ({i: n - 2, j: m - 2}, [], i * (m - 2) + j < (n - 2) * (m - 2), i * (m - 1) + j < (n - 2) * (m - 2)),
    ({f: n * m}, [], f // m < n, f // m < n - 1),
    ({f: n * m}, [], f % m < m, f % m < n),
    ({f: n * m * p}, [], f // p // m < n, f // p < n),
    ({f: n * 7}, [], f // 7 < n, f // 6 < n),
    ({f: (n + 3) // 4 * m}, [], f // m * 4 < n, f // m * 4 + 1 < n),
    ({f: (n - 2) * (m - 2)}, [n >= 2, m >= 2], f // (m - 2) < n - 2, f // (m - 2) < n - 3),
    ({}, [f < n * m, f >= 0], f // m < n, f < n),
    ({i: (n * m + 7) // 8, j: 8}, [i * 8 + j < n * m], (i * 8 + j) // m < n, (i * 8 + j + 1) // m < n),
    ({i: (n + m - 1) // m}, [m > 0], i * m < n, i * m + 1 < n),
    ({i: n, j: minimum(16, n - i * 16)}, [], i * 16 + j < n, i * 16 + j + 1 < n),
    ({i: n, j: i + 1}, [], j < n, j < i),
    ({i: n}, [], n - 1 - i >= 0, n - 2 - i >= 0),
    ({i: n + 2}, [likely((i >= 1) & (i < n + 1))], i - 1 < n, i < n),
    ({}, [], Min(x, y) <= x, Min(x, y) < x),
    ({}, [], Min(x, y) <= Max(x, k), Min(x, y) <= k),
    ({}, [n > 0], minimum(maximum(x, 0), n - 1) >= 0, minimum(x, n - 1) >= 0),
    ({}, [], Select(x >= 0, x, 0 - x) >= 0, Select(x >= 0, x, 0 - x) > 0),
    ({}, [x >= 0 - n, x < n], if_then_else(x < 0, x + n, x) < n, if_then_else(x <= 0, x + n, x) < n),
    ({}, [], x * x >= 0, x * y >= 0),
    ({i: 10}, [~((i >= 0) & (i < 4))], i >= 4, i >= 5),
    ({i: 10}, [~((i >= 2) & (i < 4)), i >= 2], i >= 4, i >= 5),
    ({i: n}, [i != 0], i - 1 >= 0, i - 2 >= 0),
    ({i: n}, [i != n - 1], i + 1 < n, i + 2 < n),
    ({}, [], x * 2 != y * 4 + 1, x * 2 != y * 3 + 1),
    ({}, [idx >= 0, idx < n], (as_index(idx) >= 0) & (as_index(idx) < n), as_index(idx) > 0),
    ({}, [wide >= 0, wide < n], (as_index(wide) >= 0) & (as_index(wide) < n), as_index(wide + 1) <= n),
    ({}, [], as_index(minimum(maximum(wide, 0), 9)) < 10, as_index(minimum(wide, 9)) >= 0),
    ({}, [], as_index(idx % 10) < 10, as_index(idx % 10) < 9),
    ({}, [], as_index(load("uint64") % 10) >= 0, as_index(load("uint64") // 1) >= 0),
    ({}, [n > 0], as_index(idx) % n < n, as_index(idx) % m < m),
    ({}, [], as_index((idx >> 3) & 255) < 256, as_index(idx | 255) < 256),
    ({}, [], as_index(load("uint8").astype("int32") + 1) > 0, as_index(load("uint8") + load("uint8", 1)) > 0),
]


@pytest.mark.parametrize("ranges, facts, goal, miss", CASES)
def test_a_goal_is_proved_and_its_near_miss_is_not(ranges, facts, goal, miss):
    analyzer = analyzer_with(ranges, facts)
    assert analyzer.can_prove(goal)
    assert not analyzer.can_prove(miss)


def test_a_variable_is_unbounded_unless_it_is_a_size():
    assert not Analyzer().can_prove(x < 2**31)
    assert not Analyzer().can_prove(x >= 0)
    assert Analyzer().can_prove(n >= 0)


def test_thousands_of_nested_loops_do_not_bury_a_fact():
    analyzer = analyzer_with({}, [n == m])
    loops = [Var(f"i{depth}", "int32") for depth in range(5000)]
    for var in loops:
        analyzer.open_scope()
        analyzer.bind_range(var, 0, n)
    assert all(analyzer.can_prove(var < m) for var in loops)
    for _ in loops:
        analyzer.close_scope()
    assert not analyzer.can_prove(loops[0] < m)

"""Random expressions over a few variables, with ranges and facts about those, and points that satisfy them."""

import operator

from support.arithmetic import buffer_of
from support.evaluation import CheckFailed, Evaluation, IndexOverflow
from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import Broadcast, Let, Ramp, SizeVar, Var
from tvmlite._core.ir.intrinsics import call_extern, checked, if_then_else, likely, message, select
from tvmlite._core.ir.operators import as_index, cast, const, maximum, minimum, truncdiv, truncmod

LANES = 4
DATA_TYPES = ("int8", "uint8", "int32", "uint32", "int64", "uint64")
COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
RING = (operator.add, operator.add, operator.sub, operator.mul)
DIVISIONS = (operator.floordiv, operator.mod) * 3 + (truncdiv, truncmod)
BITWISE = (operator.and_, operator.or_, operator.xor)
SHIFTS = (operator.lshift, operator.rshift)


class Scene:
    """Sizes, a free variable, nested loops and a few facts. Subexpressions recur, so that they can cancel."""

    def __init__(self, random):
        self.random, self.made = random, {}
        self.sizes, self.free = [SizeVar("n", "int32"), SizeVar("m", "int32")], Var("x", "int32")
        self.variables, self.ranges = [*self.sizes, self.free], {}
        self.is_plain = random.random() < 0.5
        for name in "ijk":
            var = Var(name, "int32")
            self.ranges[var] = random.choice([0, 0, 0, 1, -3, self.variables[-1]]), self.extent()
            self.variables += [var, var]
        self.facts = [self.condition(2) for _ in range(random.randrange(3))]

    def extent(self):
        n, m = self.sizes
        small = self.random.choice([1, 2, 3, 4, 8, 12])
        return as_index(self.random.choice([small, small, small, n, m, n * m, n * small, (n + 3) // 4, n - 2, n // 2]))

    def analyzer(self, with_ranges=True):
        analyzer = Analyzer()
        for var, (first, extent) in self.ranges.items() if with_ranges else ():
            analyzer.bind_range(var, first, extent)
        for fact in self.facts if with_ranges else ():
            analyzer.assume(fact)
        return analyzer

    def draw(self, key, depth, make):
        earlier = self.made.setdefault(key, [])
        if earlier and self.random.random() < 0.2:
            return self.random.choice(earlier[-6:])
        expr = make(depth - 1)
        if depth > 0:
            earlier.append(expr)
        return expr

    def number(self):
        return as_index(self.random.choice([0, 1, 1, 2, 2, 3, 4, 4, 5, 7, 8, 8, 12, 16, 24, -1, -2, -4]))

    def factor(self):
        n, m = self.sizes
        return self.random.choice([self.number()] * 6 + [m, m, n, n * m, m * 4, n - 2])

    def index(self, depth):
        pick, index = self.random.choice, self.index

        def digits(d):
            number, low, high = index(d), self.factor(), self.factor()
            parts = [number % low, number // low % high * low, number // low // high * (low * high)]
            return sum(self.random.sample(parts, pick([2, 3])), start=as_index(0))

        def let(d):
            var, value = Var("t", "int32"), index(d)
            return Let(var, value, pick(RING)(var, index(d)) % self.factor())

        plain = [
            lambda d: pick(RING)(index(d), index(d)),
            lambda d: index(d) * self.factor() + index(d),
            lambda d: index(d) + self.number(),
            lambda d: pick(DIVISIONS)(index(d), self.factor()),
            lambda d: pick(DIVISIONS)(index(d) * self.factor() + index(0), self.factor()),
            lambda d: pick((minimum, maximum))(index(d), index(d)),
            digits,
        ]
        others = [
            lambda d: pick(DIVISIONS + BITWISE)(index(d), index(d)),
            lambda d: pick(SHIFTS + BITWISE)(index(d), pick([1, 2, 3, 7])),
            lambda d: pick((select, if_then_else))(self.condition(d), index(d), index(d)),
            lambda d: as_index(self.data(pick(DATA_TYPES[:4]), d)),
            lambda d: checked(self.condition(d), message("failed"), index(d)) if pick([0, 1]) else let(d),
        ]
        if depth <= 0:
            return pick([*self.variables, self.number(), self.number()])
        return as_index(self.draw("index", depth, pick(plain if self.is_plain else plain + others)))

    def literal(self, dtype):
        kind = get_dtype(dtype)
        values = [0, 1, 2, 3, 4, 7, 8, 100, kind.max_value, kind.max_value // 2 + 1, kind.min_value, -kind.is_signed]
        return const(self.random.choice(values), dtype)

    def data(self, dtype, depth):
        pick = self.random.choice

        def operand(d):
            return self.data(dtype, d)

        if depth <= 0:
            if dtype == "int32" and self.random.random() < 0.05:
                return call_extern(dtype, "opaque")
            return pick([buffer_of(dtype)[0], buffer_of(dtype)[1], self.literal(dtype), cast(self.index(0), dtype)])
        makers = [
            lambda d: pick(RING)(operand(d), operand(d)),
            lambda d: pick(RING + DIVISIONS + BITWISE + SHIFTS + (minimum, maximum))(operand(d), operand(d)),
            lambda d: pick(RING + DIVISIONS + BITWISE + SHIFTS + (minimum, maximum))(operand(d), self.literal(dtype)),
            lambda d: pick(RING + (minimum, maximum))(operand(d), self.literal(dtype)),
            lambda d: pick((select, if_then_else))(self.condition(d), operand(d), operand(d)),
            lambda d: cast(pick([self.index, self.condition, lambda d: self.data(pick(DATA_TYPES), d)])(d), dtype),
            lambda d: buffer_of(dtype)[self.index(d)],
        ]
        return self.draw(dtype, depth, pick(makers))

    def real(self, depth):
        pick = self.random.choice
        if depth <= 0:
            return pick([buffer_of("float32")[0], const(pick([0.0, -0.0, 1.0, 1e8, float("inf")]))])
        return self.draw("float", depth, lambda d: pick(RING)(self.real(d), self.real(d)))

    def condition(self, depth):
        pick, dtype = self.random.choice, self.random.choice(DATA_TYPES)
        plain = [
            lambda d: pick(COMPARISONS)(self.index(d), self.index(d)),
            lambda d: pick(COMPARISONS)(self.index(d), self.index(0)),
            lambda d: pick((operator.and_, operator.or_))(self.condition(d), self.condition(d)),
            lambda d: pick((operator.invert, likely))(self.condition(d)),
        ]
        others = [
            lambda d: pick(COMPARISONS)(self.data(dtype, d), self.data(dtype, pick([0, d]))),
            lambda d: pick(COMPARISONS)(as_index(buffer_of("int64")[0]), self.index(d)),
            lambda d: pick(COMPARISONS)(self.real(d), self.real(d)),
        ]
        return self.draw("bool", depth, pick(plain[:2] if depth <= 1 else plain if self.is_plain else plain + others))

    def vector(self, depth):
        pick = self.random.choice
        if depth <= 0:
            return pick([Ramp(self.index(1), self.factor(), LANES), Broadcast(self.index(1), LANES)])
        other = pick([self.vector(depth - 1), Broadcast(self.factor(), LANES)])
        return pick(RING + DIVISIONS + (minimum, maximum))(self.vector(depth - 1), other)

    def expression(self):
        pick, depth = self.random.choice, self.random.choice([1, 2, 3, 3, 4])
        makers = [self.index, self.index, self.condition, self.condition, lambda d: self.data(pick(DATA_TYPES), d)]
        makers += [self.real, lambda d: self.vector(d % 3), lambda d: pick(COMPARISONS)(*map(self.vector, (d % 2, 0)))]
        return pick(makers)(depth)

    def points(self, random, attempts=40):
        """Yield the variables and the memory of points where the facts hold."""
        for _ in range(attempts):
            variables = {size: random.randrange(10) for size in self.sizes} | {self.free: random.randint(-20, 20)}
            memory = random_memory(random.random())
            try:
                for var, limits in self.ranges.items():
                    first, extent = (Evaluation(variables, memory)(as_index(limit)) for limit in limits)
                    if extent <= 0:
                        break
                    variables[var] = first + random.choice([0, extent - 1, random.randrange(extent)])
                else:
                    if all(Evaluation(variables, memory)(fact) for fact in self.facts):
                        yield variables, memory
            except (CheckFailed, IndexOverflow):
                continue


def random_memory(seed):
    def read(dtype, index):
        kind = get_dtype(dtype)
        if kind.is_float:
            values = [float("nan"), float("inf"), -0.0, 0.5, -3.0]
        else:
            values = [0, 1, 2, 5, 8, -1, -7, kind.min_value, kind.max_value, kind.max_value - 1, kind.max_value // 2]
        return values[hash((seed, index, kind.bits)) % len(values)]

    return read

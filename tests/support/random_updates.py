"""Random nests of loops, branches and calls that update int32 vectors, which share their memory in every way.

Each comes with a Python function that means the same. Many nodes of a loop's body use nothing that the loop changes.
"""

import numpy as np

import tvmlite
from tvmlite import relay, te

LENGTH = 4
ZERO, ONE = relay.const(0), relay.const(1)
WEIGHTS = np.int32([3, 1, 4, 2])


class RandomUpdates:
    """A term is a vector's expression and a function from the values of the variables to its value."""

    def __init__(self, random):
        self.random, self.mod = random, tvmlite.IRModule()
        self.length = random.choice([LENGTH, relay.Any(), te.size_var("n")])
        self.trips = relay.var("trips", "int32")
        self.params = [self.vector(), self.vector(), self.trips]
        visible = [*map(self.variable, self.params[:2]), self.leaf(relay.const(WEIGHTS.copy()), WEIGHTS)]
        self.results = self.block(visible, [], 3, 2)
        self.mod["main"] = relay.Function(self.params, relay.Tuple([expr for expr, _ in self.results]))

    def arguments(self, trips):
        return [*(np.int32([self.random.randrange(-9, 9) for _ in range(LENGTH)]) for _ in range(2)), np.int32(trips)]

    def __call__(self, *arrays):
        values = dict(zip(self.params, arrays))
        return [meaning(values) for _, meaning in self.results]

    def vector(self):
        return relay.var("v", shape=[self.length], dtype="int32")

    def variable(self, var):
        return var, lambda values: values[var]

    def leaf(self, expr, value):
        return expr, lambda values: value

    def apply(self, build, compute, *terms):
        expr = build(*(expr for expr, _ in terms))

        def meaning(values):
            if expr not in values:
                values[expr] = compute(*(operand(values) for _, operand in terms))
            return values[expr]

        return expr, meaning

    def pick(self, visible):
        return self.random.choice(visible[-3:] if self.random.random() < 0.7 else visible)

    def position(self, visible, counters):
        if counters and self.random.random() < 0.6:
            return self.random.choice(counters)
        return self.apply(
            lambda v: relay.floor_mod(relay.take(v, ONE), relay.const(LENGTH)),
            lambda v: v[1] % LENGTH,
            self.pick(visible),
        )

    def block(self, visible, counters, depth, count):
        """Return `count` terms, which may be the same, after a few steps on those that are `visible`."""
        visible = list(visible)
        nested = [self.loop, self.loop, self.branch, self.call] if depth else []
        for _ in range(self.random.randint(1, 4)):
            step = self.random.choice([self.update, self.update, self.view, self.mix, *nested])
            visible += step(visible, counters, depth - 1)
        return [self.pick(visible) for _ in range(count)]

    def update(self, visible, counters, depth):
        def build(table, target, source, place):
            element = relay.reshape(relay.take(source, place) + ONE, [1])
            return relay.scatter_nd(table, relay.reshape(target, [1, 1]), element, "add")

        def compute(table, target, source, place):
            return table + (np.arange(LENGTH) == target) * (source[[place]] + np.int32(1))

        operands = [term for _ in range(2) for term in (self.pick(visible), self.position(visible, counters))]
        return [self.apply(build, compute, *operands)]

    def view(self, visible, counters, depth):
        return [self.apply(lambda v: relay.squeeze(relay.expand_dims(v, 0), [0]), np.copy, self.pick(visible))]

    def mix(self, visible, counters, depth):
        build, compute = self.random.choice(
            [
                (relay.subtract, np.subtract),
                (lambda a, b: relay.sort(a), lambda a, b: np.sort(a)),
                (lambda a, b: a + relay.shape_of(b), lambda a, b: a + np.int32(LENGTH)),
                (
                    lambda a, b: a + relay.ndarray_size(relay.argwhere(b)),
                    lambda a, b: a + np.int32(np.count_nonzero(b)),
                ),
            ]
        )
        return [self.apply(build, compute, self.pick(visible), self.pick(visible))]

    def fields(self, whole):
        return [self.apply(lambda e, i=i: relay.TupleGetItem(e, i), lambda pair, i=i: pair[i], whole) for i in range(2)]

    def branch(self, visible, counters, depth):
        test, position = self.position(visible, counters)
        sides = [self.block(visible, counters, depth, 2) for _ in "ab"]
        expr = relay.If(test > ZERO, *(relay.Tuple([expr for expr, _ in side]) for side in sides))
        return self.fields((expr, lambda values: [f(values) for _, f in sides[0 if position(values) > 0 else 1]]))

    def loop(self, visible, counters, depth):
        start, params, following = [self.pick(visible) for _ in range(2)], [], []

        def body(*variables):
            params.extend(variables)
            counter, *state = map(self.variable, variables)
            inner = [*visible, *state] if self.random.random() < 0.7 else [*state, *visible]
            following.extend(self.block(inner, [*counters, counter], depth, 2))
            return [variables[0] + ONE, *(expr for expr, _ in following)]

        def meaning(values):
            state = [first(values) for _, first in start]
            for trip in range(values[self.trips]):
                inner = values | dict(zip(params, [np.int32(trip), *state]))
                state = [step(inner) for _, step in following]
            return state

        variables = [relay.var("i", "int32"), self.vector(), self.vector()]
        last = relay.loops.while_loop(lambda i, a, b: i < self.trips, variables, body)(ZERO, *(e for e, _ in start))
        return self.fields((relay.Tuple([relay.TupleGetItem(last, 1), relay.TupleGetItem(last, 2)]), meaning))

    def call(self, visible, counters, depth):
        # A named size keeps the function from being inlined.
        length = te.size_var("m")
        params = [relay.var("v", shape=[length], dtype="int32") for _ in range(2)]
        results = self.block([*visible, *map(self.variable, params)], counters, depth, 2)
        arguments = [self.pick(visible) for _ in params]

        def meaning(values):
            inner = values | {param: given(values) for param, (_, given) in zip(params, arguments)}
            return [result(inner) for _, result in results]

        function = relay.Function(params, relay.Tuple([expr for expr, _ in results]))
        return self.fields((function(*(expr for expr, _ in arguments)), meaning))

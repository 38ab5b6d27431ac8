"""Random nests of branches, lets, loops and calls on int32 vectors, each with a Python function that means the same."""

import numpy as np

import tvmlite
from tvmlite import relay

ZERO, ONE = relay.const(0), relay.const(1)
# None of these can fail, so it does not matter where a shared node runs.
UNARY = [
    (relay.negative, np.negative),
    (lambda e: relay.sum(e, keepdims=True), lambda a: a.sum(keepdims=True, dtype="int32")),
    (lambda e: relay.reshape(relay.argwhere(e), [-1]), lambda a: np.flatnonzero(a).astype("int32")),
    (lambda e: relay.squeeze(relay.expand_dims(e, 0), [0]), np.copy),
    (relay.shape_of, lambda a: np.int32(a.shape)),
    (lambda e: relay.ones(relay.shape_of(e), "int32"), np.ones_like),
]


def vector():
    return relay.var("v", shape=[relay.Any()], dtype="int32")


class RandomProgram:
    """A term is an expression and a function from the values of the variables to its value."""

    def __init__(self, random):
        self.random, self.mod = random, tvmlite.IRModule()
        self.params = [vector(), vector()]
        body, self.meaning = self.term([self.variable(param) for param in self.params], 4)
        self.mod["main"] = relay.Function(self.params, body)

    def __call__(self, *arrays):
        return self.meaning(dict(zip(self.params, arrays)))

    def variable(self, var):
        return var, lambda values: values[var]

    def term(self, visible, depth):
        """Return a term over those in `visible`, and add it to them."""
        if depth == 0:
            return self.random.choice([*visible, (relay.const([0, 2]), lambda values: np.int32([0, 2]))])
        kinds = [self.unary, self.unary, self.join, self.branch, self.let, self.loop, self.local_call, self.global_call]
        visible.append(self.random.choice(kinds)(visible, depth - 1))
        return visible[-1]

    def unary(self, visible, depth):
        (build, compute), (expr, meaning) = self.random.choice(UNARY), self.term(visible, depth)
        return build(expr), lambda values: compute(meaning(values))

    def join(self, visible, depth):
        (a, first), (b, second) = self.term(visible, depth), self.term(visible, depth)
        joined = relay.strided_slice(relay.concatenate([a, b], 0), [0], [5])
        return joined, lambda values: np.concatenate([first(values), second(values)])[:5]

    def branch(self, visible, depth):
        (test, condition), (a, first), (b, second) = (self.term(visible, d) for d in (depth // 2, depth, depth))
        pairs = relay.If(relay.sum(test) > ONE, relay.Tuple([test, a]), relay.Tuple([b, b]))
        return relay.TupleGetItem(pairs, 1), lambda values: (first if condition(values).sum() > 1 else second)(values)

    def let(self, visible, depth):
        var, (value, first) = self.random.choice([vector(), relay.Var("v")]), self.term(visible, depth)
        body, second = self.term([*visible, self.variable(var)], depth)
        return relay.Let(var, value, body), lambda values: second(values | {var: first(values)})

    def loop(self, visible, depth):
        (start, first), step = self.term(visible, depth // 2), []

        def body(i, state):
            expr, meaning = self.term([*visible, *[self.variable(state)] * 3], depth)
            step.append(lambda values, array: meaning(values | {state: array}))
            return [i + ONE, expr]

        loop = relay.loops.while_loop(lambda i, state: i <= ONE, [relay.var("i", "int32"), vector()], body)
        return relay.TupleGetItem(loop(ZERO, start), 1), lambda values: step[0](values, step[0](values, first(values)))

    def twice(self, callee, param, meaning, visible, depth):
        argument, first = self.term(visible, depth // 2)
        return callee(callee(argument)), lambda vs: meaning(vs | {param: meaning(vs | {param: first(vs)})})

    def local_call(self, visible, depth):
        param, name = vector(), relay.Var("f")
        body, meaning = self.term([*visible, *[self.variable(param)] * 3], depth)
        result, together = self.twice(name, param, meaning, visible, depth)
        return relay.Let(name, relay.Function([param], body), result), together

    def global_call(self, visible, depth):
        # A named size keeps the function from being inlined.
        length = self.random.choice([relay.Any(), tvmlite.te.size_var("n")])
        param = relay.var("v", shape=[length], dtype="int32")
        body, meaning = self.term([self.variable(param)], depth)
        name = relay.GlobalVar(f"g{len(self.mod.functions)}")
        self.mod[name] = relay.Function([param], body)
        return self.twice(name, param, meaning, visible, depth)

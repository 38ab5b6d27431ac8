"""Random graphs with some dimensions unknown, built side by side with NumPy's results for several shapes."""

from dataclasses import dataclass

import numpy as np

from tvmlite import relay, te

RUNS = 3
LARGEST_TENSOR = 3000
# Products and sums of whole numbers up to this stay exact in float32.
LARGEST_VALUE = 100


@dataclass
class Value:
    """An expression and what it is in each run. Only an `is_exact` one may be compared, sorted or counted."""

    expr: relay.Expr
    arrays: list[np.ndarray]
    is_exact: bool = True

    @property
    def rank(self):
        return self.arrays[0].ndim

    def extents(self, axis):
        return tuple(array.shape[axis] for array in self.arrays)


class Unfit(Exception):
    """The step that was drawn does not apply to its operands."""


def softmax(a, axis):
    weights = np.exp(a - a.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def windows(a, size, stride):
    return np.lib.stride_tricks.sliding_window_view(a, (size, size), (2, 3))[:, :, ::stride, ::stride]


class RandomGraph:
    """`function` maps `inputs` to a tuple of `outputs`."""

    def __init__(self, random):
        self.random, self.numbers = random, np.random.default_rng(random.randrange(2**32))
        self.inputs, self.names = [], {}
        self.values = [self.new_input([self.new_extents() for _ in range(random.choice([1, 2, 2, 3, 3, 4]))])]
        for _ in range(random.randint(2, 10)):
            step, operand = random.choice(STEPS), self.pick()
            try:
                self.values.append(step(self, operand))
            except Unfit:
                continue
        self.outputs = [self.values[-1], *random.sample(self.values, random.randint(0, 1))]
        body = relay.Tuple([value.expr for value in self.outputs])
        self.function = relay.Function([value.expr for value in self.inputs], body)

    def pick(self):
        return self.values[-1] if self.random.random() < 0.75 else self.random.choice(self.values)

    def axis(self, value):
        if not value.rank:
            raise Unfit
        return self.random.randrange(value.rank)

    def new_extents(self):
        lengths = [1, 1, 2, 2, 3, 3, 4, 5, 6, 17, 0]
        return tuple(self.random.choice(lengths) for _ in range(RUNS if self.random.random() < 0.6 else 1)) * RUNS

    def declared(self, extents):
        if len(set(extents)) == 1 and self.random.random() < 0.8:
            return extents[0]
        return (
            relay.Any()
            if self.random.random() < 0.5
            else self.names.setdefault(extents, te.size_var(f"n{len(self.names)}"))
        )

    def given(self, arrays, shape):
        self.inputs.append(Value(relay.var(f"x{len(self.inputs)}", shape=shape, dtype=arrays[0].dtype.name), arrays))
        return self.inputs[-1]

    def new_input(self, axes):
        """Return an input, or perhaps a constant, with these extents in each run."""
        axes = [extents[:RUNS] for extents in axes]
        shapes = [[extents[run] for extents in axes] for run in range(RUNS)]
        if max(map(np.prod, shapes)) > LARGEST_TENSOR and self.inputs:
            raise Unfit
        arrays = [self.numbers.integers(-3, 4, shape).astype("float32") for shape in shapes]
        if self.inputs and all(shape == shapes[0] for shape in shapes) and self.random.random() < 0.4:
            return Value(relay.const(arrays[0]), arrays[:1] * RUNS)
        return self.given(arrays, [self.declared(extents) for extents in axes])

    def integers(self, rows):
        """Return an int32 input that holds one of `rows` in each run."""
        arrays = [np.array(row, "int32") for row in rows]
        return self.given(arrays, arrays[0].shape)

    def apply(self, build, compute, *operands, needs_exact=False, is_exact=True):
        all_exact = all(operand.is_exact for operand in operands)
        if needs_exact and not all_exact:
            raise Unfit
        try:
            with np.errstate(all="raise", under="ignore"):
                arrays = [np.asarray(compute(*run), "float32") for run in zip(*(item.arrays for item in operands))]
        except (ValueError, IndexError, FloatingPointError):
            raise Unfit from None
        if any(a.size > LARGEST_TENSOR or a.ndim > 5 or (a.size and abs(a).max() > LARGEST_VALUE) for a in arrays):
            raise Unfit
        return Value(build(*(operand.expr for operand in operands)), arrays, is_exact and all_exact)

    def partner(self, value):
        """Return something that broadcasts with `value`, with lengths of 1 in some runs."""
        if self.random.random() < 0.4:
            return self.random.choice(self.values)
        axes = [value.extents(axis) for axis in range(self.random.randint(0, value.rank), value.rank)]
        stretch = self.random.random() < 0.4
        return self.new_input(
            [tuple(self.random.choice([n, 1]) if stretch else n for n in extents) for extents in axes]
        )


def unary(graph, x):
    build, compute, is_exact = graph.random.choice(
        [
            (relay.negative, np.negative, True),
            (relay.abs, np.abs, True),
            (relay.nn.relu, lambda a: np.maximum(a, 0), True),
            (lambda e: relay.clip(e, -2, 2), lambda a: np.clip(a, -2, 2), True),
            (lambda e: e * relay.const(2.0), lambda a: a * 2, True),
            (relay.copy, np.copy, True),
            (relay.tanh, np.tanh, False),
        ]
    )
    return graph.apply(build, compute, x, is_exact=is_exact)


def binary(graph, x):
    name = graph.random.choice(["add", "add", "subtract", "multiply", "maximum"])
    operands = graph.random.sample([x, graph.partner(x)], 2)
    return graph.apply(getattr(relay, name), getattr(np, name), *operands)


def choose(graph, x):
    def build(a, b):
        return relay.where(a < b, a, -b)

    return graph.apply(build, lambda a, b: np.where(a < b, a, -b), x, graph.partner(x), needs_exact=True)


def reduce(graph, x):
    name, axis, keep = graph.random.choice(["sum", "max", "mean", "argmax"]), graph.axis(x), graph.random.random() < 0.6
    if name == "mean" and 0 in x.extents(axis):
        raise Unfit
    return graph.apply(
        lambda e: getattr(relay, name)(e, axis, keep).astype("float32"),
        lambda a: getattr(np, name)(a, axis, keepdims=keep),
        x,
        needs_exact=name == "argmax",
        is_exact=name != "mean",
    )


def normalize(graph, x):
    axis = graph.axis(x)
    if graph.random.random() < 0.5:
        return graph.apply(lambda e: relay.nn.softmax(e, axis), lambda a: softmax(a, axis), x, is_exact=False)
    return graph.apply(lambda e: e - relay.max(e, axis, True), lambda a: a - a.max(axis, keepdims=True), x)


def transpose(graph, x):
    order = graph.random.sample(range(x.rank), x.rank)
    return graph.apply(lambda e: relay.transpose(e, order), lambda a: a.transpose(order), x)


def reshape(graph, x):
    axis = graph.axis(x)
    keep = [0] * axis
    codes, shape_for = graph.random.choice(
        [
            ([-1], lambda s: [-1]),
            ([*keep, -1], lambda s: [*s[:axis], -1]),
            ([*keep, -3, -2], lambda s: [*s[:axis], s[axis] * s[axis + 1], *s[axis + 2 :]]),
            ([*keep, -4, 1, -1, -2], lambda s: [*s[:axis], 1, *s[axis:]]),
            ([*keep, -4, -1, 2, -2], lambda s: [*s[:axis], -1, 2, *s[axis + 1 :]]),
        ]
    )
    if 2 in codes and any(extent % 2 for extent in x.extents(axis)):
        raise Unfit
    return graph.apply(lambda e: relay.reshape(e, codes), lambda a: a.reshape(shape_for(a.shape)), x)


def join(graph, x):
    axis = graph.axis(x)
    axes = [graph.new_extents() if other == axis else x.extents(other) for other in range(x.rank)]
    other = x if graph.random.random() < 0.3 else graph.new_input(axes)
    return graph.apply(lambda *e: relay.concatenate(e, axis), lambda *a: np.concatenate(a, axis), x, other)


def split(graph, x):
    axis, part = graph.axis(x), graph.random.randrange(2)
    return graph.apply(lambda e: relay.split(e, 2, axis)[part], lambda a: np.split(a, 2, axis)[part], x)


def cut(graph, x):
    axis, random = graph.axis(x), graph.random
    bounds = [[[random.randint(-3, 2)], [random.randint(-2, 9)], [random.choice([1, 1, 2, -1])]] for _ in range(RUNS)]

    def compute(a, begin, end, step):
        return a[(slice(None),) * axis + (slice(begin[0], end[0], step[0]),)]

    if random.random() < 0.7:
        return graph.apply(lambda e: relay.strided_slice(e, *bounds[0], [axis]), lambda a: compute(a, *bounds[0]), x)
    operands = [graph.integers(rows) for rows in zip(*bounds)]
    return graph.apply(lambda *e: relay.strided_slice(*e, axes=[axis]), compute, x, *operands)


def take(graph, x):
    axis, mode = graph.axis(x), graph.random.choice(["clip", "wrap"])
    if 0 in x.extents(axis):
        raise Unfit
    indices = graph.integers([[graph.random.randint(-2, 6) for _ in range(2)] for _ in range(RUNS)])
    return graph.apply(
        lambda e, i: relay.take(e, i, axis, mode=mode), lambda a, i: a.take(i, axis, mode=mode), x, indices
    )


def pad(graph, x):
    graph.axis(x)
    widths = [(graph.random.randint(0, 1), graph.random.randint(0, 1)) for _ in range(x.rank)]
    return graph.apply(lambda e: relay.nn.pad(e, widths, 1), lambda a: np.pad(a, widths, constant_values=1), x)


def tile(graph, x):
    graph.axis(x)
    reps = graph.integers([[graph.random.choice([1, 1, 2, 0]) for _ in range(x.rank)] for _ in range(RUNS)])
    return graph.apply(relay.tile, np.tile, x, reps)


def dense(graph, x):
    graph.axis(x)
    weight = graph.new_input([graph.new_extents(), x.extents(-1)])
    return graph.apply(relay.nn.dense, lambda a, w: a @ w.T, x, weight)


def batch_matmul(graph, x):
    if x.rank != 3:
        raise Unfit
    other = graph.new_input([x.extents(0), graph.new_extents(), x.extents(2)]) if graph.random.random() < 0.7 else x
    return graph.apply(relay.nn.batch_matmul, lambda a, b: a @ b.swapaxes(1, 2), x, other)


def window(graph, x):
    if not 2 <= x.rank <= 4:
        raise Unfit
    if x.rank < 4:
        x = graph.apply(lambda e: relay.expand_dims(e, 0, 4 - x.rank), lambda a: a[(None,) * (4 - a.ndim)], x)
    size, stride, margin = graph.random.randint(1, 3), graph.random.randint(1, 2), graph.random.randint(0, 1)
    if graph.random.random() < 0.3:
        return graph.apply(
            lambda e: relay.nn.max_pool2d(e, (size, size), (stride, stride)),
            lambda a: windows(a, size, stride).max((4, 5)),
            x,
        )
    weight = graph.new_input([graph.new_extents(), x.extents(1), (size,) * RUNS, (size,) * RUNS])

    def compute(a, w):
        padded = np.pad(a, [(0, 0), (0, 0), (margin, margin), (margin, margin)])
        return np.einsum("nchwij,ocij->nohw", windows(padded, size, stride), w)

    return graph.apply(lambda e, w: relay.nn.conv2d(e, w, stride, margin), compute, x, weight)


def order(graph, x):
    axis = graph.axis(x)
    if graph.random.random() < 0.3:
        return graph.apply(lambda e: relay.cumsum(e, axis), lambda a: a.cumsum(axis), x)
    if 0 in x.extents(axis):
        return graph.apply(lambda e: relay.sort(e, axis), lambda a: np.sort(a, axis), x)
    k = graph.integers([graph.random.randint(1, extent) for extent in x.extents(axis)])
    return graph.apply(
        lambda e, k: relay.topk(e, k, axis, "values"), lambda a, k: -np.sort(-a, axis).take(range(k), axis), x, k
    )


def search(graph, x):
    graph.axis(x)
    if graph.random.random() < 0.6:
        return graph.apply(lambda e: relay.argwhere(e).astype("float32"), np.argwhere, x, needs_exact=True)

    def distinct(e):
        values, _, _, count = relay.unique(relay.reshape(e, [-1]))
        return relay.strided_slice(values, [0], count)

    return graph.apply(distinct, np.unique, x, needs_exact=True)


def from_shape(graph, x):
    axis = graph.axis(x)
    build, compute = graph.random.choice(
        [
            (lambda e: relay.shape_of(e).astype("float32"), np.shape),
            (
                lambda e: relay.arange(relay.take(relay.shape_of(e), relay.const(axis))),
                lambda a: np.arange(a.shape[axis]),
            ),
            (lambda e: e + relay.full(relay.const(1.0), relay.shape_of(e)), lambda a: a + 1),
            (lambda e: relay.reshape(relay.reshape(-e, [-1]), relay.shape_of(e), allowzero=True), np.negative),
            (
                lambda e: relay.broadcast_to(relay.sum(e, axis, True), relay.shape_of(e)),
                lambda a: np.broadcast_to(a.sum(axis, keepdims=True), a.shape),
            ),
        ]
    )
    return graph.apply(build, compute, x)


def branch(graph, x):
    axis, flag = graph.axis(x), graph.integers([graph.random.randrange(2) for _ in range(RUNS)])
    return graph.apply(
        lambda e, c: relay.If(c > relay.const(0), relay.concatenate([e, -e], axis), e),
        lambda a, c: np.concatenate([a, -a], axis) if c else a,
        x,
        flag,
    )


def loop(graph, x):
    axis, trips = graph.axis(x), graph.integers([graph.random.randrange(3) for _ in range(RUNS)])

    def build(e, count):
        variables = [relay.var("i", "int32"), relay.var("rows", shape=[relay.Any()] * x.rank)]
        grow = relay.loops.while_loop(
            lambda i, rows: i < count,
            variables,
            lambda i, rows: [i + relay.const(1), relay.concatenate([-rows, e], axis)],
        )
        return relay.TupleGetItem(grow(relay.const(0), e), 1)

    def compute(a, count):
        rows = a
        for _ in range(count):
            rows = np.concatenate([-rows, a], axis)
        return rows

    return graph.apply(build, compute, x, trips)


def set_row(table, position, row):
    return relay.scatter_nd(table, relay.reshape(position, [1, 1]), relay.expand_dims(row, 0))


def with_row(table, position, row):
    changed = table.copy()
    changed[position] = row
    return changed


def update(graph, x):
    if not x.rank or 0 in x.extents(0):
        raise Unfit
    position = graph.integers([graph.random.randrange(rows) for rows in x.extents(0)])
    row = graph.new_input([x.extents(axis) for axis in range(1, x.rank)])
    return graph.apply(set_row, with_row, x, position, row)


STEPS = [
    *[unary, binary] * 4,
    *[reduce, transpose, reshape, dense, update] * 2,
    *(
        choose,
        normalize,
        join,
        split,
        cut,
        take,
        pad,
        tile,
        batch_matmul,
        window,
        order,
        search,
        from_shape,
        branch,
        loop,
    ),
]

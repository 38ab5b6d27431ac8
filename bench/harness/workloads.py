"""Work for each phase of the compiler. It uses public names only, so that it runs on any commit."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

import tvmlite
from tvmlite import relay, te

Work = Callable[[], object]

# Each kernel holds a number of its own, so that no cache of code answers.
_fresh = itertools.count(64).__next__


@dataclass(frozen=True)
class Workload:
    """`prepare` does all that must not be timed, and returns the work, which is done once."""

    prepare: Callable[[], Work]
    # The phase that is charged with the time that no phase of `record_phases` claims.
    phase: str


def nodes(scale: int) -> Work:
    def build() -> object:
        x, y = te.var("x"), te.var("y")
        for number in range(2, 2 + 1000 * scale):
            x = (x * number + y) // 3
        return x

    return build


def simplify(scale: int) -> Work:
    analyzer, indices = tvmlite.arith.Analyzer(), []
    for factor in range(2, 2 + 50 * scale):
        outer, inner, fused = te.var("outer"), te.var("inner"), te.var("fused")
        for var, extent in (outer, 64), (inner, factor), (fused, 64 * factor):
            analyzer.bind(var, tvmlite.ir.Range(0, extent))
        flat = outer * factor + inner
        indices += [flat // factor, flat % factor, fused // factor * factor + fused % factor, flat < 64 * factor]
    return lambda: [analyzer.simplify(index) for index in indices]


def hash_and_compare(scale: int) -> Work:
    def tree() -> object:
        level = [te.var("leaf") for _ in range(512 * scale)]
        while len(level) > 1:
            level = [a * b + a for a, b in zip(level[::2], level[1::2])] + level[len(level) // 2 * 2 :]
        return level[0]

    a, b, ir = tree(), tree(), tvmlite.ir
    return lambda: (ir.structural_hash(a, map_free_vars=True), ir.structural_equal(a, b, map_free_vars=True))


def calls() -> Work:
    n = te.size_var("n")
    A, B = te.placeholder((n,)), te.placeholder((n,))
    C = te.compute((n,), lambda i: A[i] + B[i])
    add = tvmlite.build(te.create_schedule(C.op), [A, B, C])
    a, b, c = np.ones((3, 16), "float32")

    def call() -> None:
        for _ in range(10_000):
            add(a, b, c)

    return call


def stages(scale: int) -> Work:
    def build() -> object:
        A = B = te.placeholder((64 * _fresh(),))
        for step in range(2 * scale):
            B = te.compute(A.shape, lambda i: B[i] * (step + 2) + 1)  # noqa: B023 (called at once)
        s = te.create_schedule(B.op)
        for stage in s.stages[1:]:
            stage.vectorize(stage.split(stage.op.axis[0], 8)[1])
        return tvmlite.build(s, [A, B])

    return build


def gemm() -> Work:
    def build() -> object:
        A, B, k = te.placeholder((4 * _fresh(), 256)), te.placeholder((256, 256)), te.reduce_axis((0, 256))
        C = te.compute(A.shape, lambda i, j: te.sum(A[i, k] * B[k, j], axis=k))
        s = te.create_schedule(C.op)
        tile = s.cache_write(C, "local")
        _, column, rows, lanes = s[C].tile(*C.op.axis, 4, 16)
        s[tile].compute_at(s[C], column)
        s[tile].reorder(*s[tile].op.reduce_axis, *s[tile].op.axis)
        for stage, (unrolled, vectorized) in (s[C], (rows, lanes)), (s[tile], s[tile].op.axis):
            stage.unroll(unrolled)
            stage.vectorize(vectorized)
        return tvmlite.build(s, [A, B, C])

    return build


def softmax() -> Work:
    def build() -> object:
        X = te.placeholder((64, 256))
        Y = tvmlite.topi.nn.softmax(X * _fresh())
        return tvmlite.build(te.auto_schedule(Y), [X, Y])

    return build


def _weights(*shape: int) -> relay.Expr:
    return relay.const(np.random.default_rng(0).standard_normal(shape, "float32"))


def _compiling(x: relay.Var, y: relay.Expr) -> Work:
    return partial(tvmlite.compile, tvmlite.IRModule.from_expr(relay.Function([x], y)))


def mlp(scale: int) -> Work:
    """All layers share one kernel, so only the graph grows."""
    x = y = relay.var("x", shape=(16, 64))
    limit = _fresh()
    for _ in range(3 * scale):
        y = relay.clip(relay.nn.dense(y, _weights(64, 64)) + _weights(64), 0, limit)
    return _compiling(x, y)


def residual_block() -> Work:
    x = relay.var("x", shape=(1, 16, 16, 16))
    y = relay.nn.conv2d(x, _weights(16, 16, 3, 3), padding=(1, 1)) + x
    return _compiling(x, relay.clip(y, 0, _fresh()))


def _at_two_sizes(name: str, prepare: Callable[[int], Work], phase: str) -> dict[str, Workload]:
    return {f"{name}-{scale}x": Workload(partial(prepare, scale), phase) for scale in (1, 10)}


WORKLOADS = {
    **_at_two_sizes("nodes", nodes, "nodes"),
    **_at_two_sizes("simplify", simplify, "simplify"),
    **_at_two_sizes("hash", hash_and_compare, "hash"),
    "calls": Workload(calls, "bind"),
    **_at_two_sizes("stages", stages, "define"),
    "gemm": Workload(gemm, "define"),
    "softmax": Workload(softmax, "define"),
    **_at_two_sizes("mlp", mlp, "graph"),
    "residual-block": Workload(residual_block, "graph"),
}


def time_phases(work: Work, own_phase: str, clock: Callable[[], float]) -> dict[str, float]:
    """Do the work once, and return the seconds of each of its phases."""
    with tvmlite.testing.record_phases() as seconds:
        start = clock()
        result = work()
        total = clock() - start
    # Freeing the result is no part of the work.
    del result
    return {own_phase: total - sum(seconds.values()), **seconds}

"""How the cost of loops grows: running ten times the trips, and compiling ten times the depth."""

import time
from functools import partial

import numpy as np
import pytest
from support.onnx_models import parse

import tvmlite
from tvmlite import relay

TABLE = "Growth of loops"
TRIPS, WIDTH, DEPTH = 10_000, 16, 3
# Linear growth takes 10 times as long, and a little more once the data leaves a cache. Quadratic takes 100.
RUN_ALLOWANCE = 15
# Each loop hands what it uses from outside to the loops inside it, so the code itself grows faster than the depth.
COMPILE_ALLOWANCE = 20
zero, one = relay.const(0), relay.const(1)


def least_time(work, repeats):
    def once():
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def onnx_loop(step, result, **weights):
    """Return a loop over the rows of x, which carries x as v and w."""
    graph = f"""(float[n, {WIDTH}] x) => (float[] y) {{ rows = Shape <end = 1> (x)  trips = Squeeze (rows)
        {result} = Loop (trips, "", x) <body = b (int64 i, bool c, float[] v) => (bool d, float[] w, float[] out) {{
            d = Identity (c)  row = Gather (v, i)  out = Neg (row)  {step} }}> }}"""
    return parse(graph, **weights)


def onnx_scan():
    return parse(f"""(float[n, {WIDTH}] x) => (float[] y) {{
        y = Scan (x) <num_scan_inputs = 1, body = b (float[] row) => (float[] out) {{ out = Neg (row) }}> }}""")


def onnx_lstm():
    graph = f"""(float[n, {WIDTH}] x) => (float[] y) {{
        steps = Unsqueeze (x, axis)  y = LSTM <hidden_size = {WIDTH}> (steps, w, w) }}"""
    return parse(graph, axis=np.int64([1]), w=np.full((1, 4 * WIDTH, WIDTH), 0.01, "float32"))


def relay_loop(step):
    x = relay.var("x", shape=(relay.Any(), WIDTH))
    trips = relay.take(relay.shape_of(x), zero)
    loop = relay.loops.while_loop(lambda i, v: i < trips, [relay.var("i", "int32"), x], partial(step, x))
    return tvmlite.IRModule.from_expr(relay.Function([x], relay.TupleGetItem(loop(zero, x), 1)))


def set_row(v, i, row):
    return [i + one, relay.scatter_nd(v, relay.reshape(i, (1, 1)), relay.reshape(row, (1, WIDTH)))]


def from_jax(function, folder):
    jax = pytest.importorskip("jax")
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape(f"n, {WIDTH}"), "float32")
    (folder / "loop.mlir").write_text(jax.export.export(jax.jit(partial(function, jax.lax)))(rows).mlir_module())
    return folder / "loop.mlir"


def jax_scan(lax, x):
    return lax.scan(lambda total, row: (total + row, total), x[0], x)[1]


def jax_nested_updates(lax, x):
    def each_element(i, v):
        return lax.fori_loop(0, WIDTH, lambda j, w: lax.cond(j > 0, lambda: w.at[i, j].add(w[i, 0]), lambda: w), v)

    return lax.fori_loop(0, x.shape[0], each_element, x)


SCATTER = "at = Reshape (i, ones)  new = Reshape (out, wide)  w = ScatterND (v, at, new)"
RUNS = {
    "ONNX Loop that stacks": lambda _: onnx_loop("w = Identity (v)", "last, y"),
    "ONNX Loop of ScatterND": lambda _: onnx_loop(SCATTER, "y, each", ones=np.int64([1, 1]), wide=np.int64([1, -1])),
    "ONNX Scan": lambda _: onnx_scan(),
    "ONNX LSTM": lambda _: onnx_lstm(),
    "Relay loop of scatter_nd": lambda _: relay_loop(lambda x, i, v: set_row(v, i, -relay.take(v, i, axis=0))),
    "Relay loop with an invariant": lambda _: relay_loop(lambda x, i, v: set_row(v, i, relay.sum(x, axis=0))),
    "JAX scan": partial(from_jax, jax_scan),
    "JAX updates in nested loops": partial(from_jax, jax_nested_updates),
}


@pytest.mark.parametrize("name", RUNS)
def test_running_grows_linearly(report, tmp_path, name):
    model = tvmlite.compile(RUNS[name](tmp_path))
    small, large = (least_time(partial(model, np.ones((n, WIDTH), "float32")), 5) for n in (TRIPS, 10 * TRIPS))
    work, peer = f"{name}, {10 * TRIPS:,} trips", f"{RUN_ALLOWANCE}× {TRIPS:,}"
    report.record(TABLE, work, large, RUN_ALLOWANCE * small, peer, floor=1)


def nested_onnx(level, depth, folder):
    text = f"r{depth} = Concat <axis = 0> (v{depth}, x)"
    for d in reversed(range(depth)):
        text = level.format(d=d, next=d + 1, inner=text)
    return parse(f"(int64 trips, bool yes, float[1] v0, float[1] x) => (float[] r0) {{ {text} }}")


ONNX_LOOP = """r{d} = Loop (trips, yes, v{d}) <body = b (int64 i{d}, bool c{d}, float[] v{next})
    => (bool d{d}, float[] r{next}) {{ d{d} = Identity (c{d})  {inner} }}>"""
ONNX_SCAN = """r{d} = Scan (v{d}, x) <num_scan_inputs = 1, body = b (float[] v{next}, float row{d})
    => (float[] r{next}) {{ {inner} }}>"""
ONNX_IF = """r{d} = If (yes) <then_branch = t () => (float[] r{next}) {{ v{next} = Neg (v{d})  {inner} }},
    else_branch = e () => (float[] e{d}) {{ e{d} = Abs (v{d}) }}>"""


def nested_whiles(depth, folder):
    scalar = "tensor<i32>"
    text = f"%r{depth}:2 = stablehlo.optimization_barrier %v{depth}, %n : {scalar}, {scalar}"
    for d in reversed(range(depth)):
        text = f"""%r{d}:2 = stablehlo.while(%v{d + 1} = %v{d}, %n{d} = %n) : {scalar}, {scalar} cond {{
            %c{d} = stablehlo.compare LT, %v{d + 1}, %n{d} : ({scalar}, {scalar}) -> tensor<i1>
            stablehlo.return %c{d} : tensor<i1>
        }} do {{ {text}
            %w{d} = stablehlo.add %r{d + 1}#0, %n : {scalar}
            stablehlo.return %w{d}, %n{d} : {scalar}, {scalar} }}"""
    text = f"func.func @main(%v0: {scalar}, %n: {scalar}) -> {scalar} {{ {text} return %r0#0 : {scalar} }}"
    (folder / "nest.mlir").write_text(text)
    return folder / "nest.mlir"


def nested_relay(depth, folder):
    x, trips = relay.var("x", shape=(relay.Any(),)), relay.var("trips", "int32")

    def nest(left, value):
        if not left:
            return relay.concatenate([value, x], 0)
        variables = [relay.var("i", "int32"), x]
        loop = relay.loops.while_loop(lambda i, v: i < trips, variables, lambda i, v: [i + one, nest(left - 1, v)])
        return relay.TupleGetItem(loop(zero, value), 1)

    return tvmlite.IRModule.from_expr(relay.Function([x, trips], nest(depth, x)))


NESTS = {
    "ONNX Loops": partial(nested_onnx, ONNX_LOOP),
    "ONNX Scans": partial(nested_onnx, ONNX_SCAN),
    "ONNX Ifs": partial(nested_onnx, ONNX_IF),
    "StableHLO whiles": nested_whiles,
    "Relay loops": nested_relay,
}


@pytest.mark.parametrize("name", NESTS)
def test_compiling_grows_with_the_depth(report, tmp_path, name):
    def measure(depth):
        return least_time(lambda: tvmlite.compile(NESTS[name](depth, tmp_path)), 3)

    small, large = measure(DEPTH), measure(10 * DEPTH)
    work, peer = f"Compile {10 * DEPTH} nested {name}", f"{COMPILE_ALLOWANCE}× {DEPTH}"
    report.record(TABLE, work, large, COMPILE_ALLOWANCE * small, peer, floor=1)

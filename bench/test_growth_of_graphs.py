"""Long chains of operators that move elements, and operators of many tensors, each at ten times its size."""

import json
import subprocess
import sys

import pytest

TABLE = "Growth of graphs"
# Linear growth gives 10 and quadratic growth 100. Between them is room for data that leaves a cache.
ALLOWED = 20

# Each compile has a process of its own, so that it finds no cache.
MEASURE = """
import functools, json, sys, time, timeit
import numpy as np
import tvmlite
from tvmlite import relay

def rows(x, begin, end):
    return relay.strided_slice(x, [begin], [end], axes=[0])

LINKS = {
    "reflecting pads": lambda x: -relay.nn.pad(x, [(1, 1), (0, 0)], pad_mode="reflect"),
    "edge pads": lambda x: -relay.nn.pad(x, [(1, 1), (0, 0)], pad_mode="edge"),
    "rolls": lambda x: relay.concatenate([relay.flip(rows(x, 1, 2**62), 0), rows(x, 0, 1)], 0),
    "shuffles": lambda x: relay.reshape(relay.transpose(x), (-1, 12)),
}
JOINS = {
    "concatenate": lambda xs: relay.concatenate(xs, 1),
    "stack": lambda xs: relay.stack(xs, 0),
    "sum": lambda xs: functools.reduce(relay.add, xs),
}

def graph(name, count, is_symbolic):
    shapes = [(4, 12)] * count if name in JOINS else [(4, 12 * count if name == "split" else 12)]
    height = tvmlite.te.size_var("height") if is_symbolic else 4
    xs = [relay.var(f"x{n}", shape=(height, width)) for n, (_, width) in enumerate(shapes)]
    if name in LINKS:
        y = functools.reduce(lambda x, _: LINKS[name](x), range(count), xs[0])
    else:
        y = JOINS[name](xs) if name in JOINS else relay.split(xs[0], count, 1)
    return tvmlite.IRModule.from_expr(relay.Function(xs, y)), [np.ones(shape, "float32") for shape in shapes]

tvmlite.compile(graph("sum", 2, True)[0])
module, arrays = graph(*json.loads(sys.argv[1]))
start = time.perf_counter()
model = tvmlite.compile(module)
print(json.dumps([time.perf_counter() - start, min(timeit.repeat(lambda: model(*arrays), number=5, repeat=9)) / 5]))
"""

on_both_kinds_of_size = pytest.mark.parametrize("sizes", ["constant", "symbolic"])


def measure(name, count, sizes):
    """Return the time to compile a graph, and to run it."""
    command = [sys.executable, "-c", MEASURE, json.dumps([name, count, sizes == "symbolic"])]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


@on_both_kinds_of_size
@pytest.mark.parametrize("name", ["reflecting pads", "edge pads", "rolls", "shuffles"])
def test_compiling_a_chain_grows_linearly(report, name, sizes):
    (short, _), (long, _) = measure(name, 20, sizes), measure(name, 200, sizes)
    report.record(TABLE, f"Compile 200 {name}, {sizes} sizes", long, ALLOWED * short, f"{ALLOWED}× 20", floor=1)


@on_both_kinds_of_size
@pytest.mark.parametrize("name", ["concatenate", "stack", "sum", "split"])
def test_many_tensors_cost_in_proportion(report, name, sizes):
    # Both counts are past those that one kernel serves, so that both copy each element equally often.
    for phase, few, many in zip(("Compile", "Run"), measure(name, 300, sizes), measure(name, 3000, sizes)):
        work = f"{phase} a {name} of 3,000 tensors, {sizes} sizes"
        report.record(TABLE, work, many, ALLOWED * few, f"{ALLOWED}× 300", floor=1)

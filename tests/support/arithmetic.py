"""Variables and shorthands for the tests of the analyzer."""

from functools import cache

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir.buffer import decl_buffer
from tvmlite._core.ir.expr import SizeVar, Var

x, y, z, i, j, k, f = (Var(name, "int32") for name in "xyzijkf")
n, m, h = (SizeVar(name, "int32") for name in "nmh")


@cache
def buffer_of(dtype):
    return decl_buffer((1000,), dtype, "A")


def load(dtype, index=0):
    return buffer_of(dtype)[index]


def analyzer_with(extents, facts=()):
    """Return an analyzer that knows `facts`, and that each variable runs from 0 over its extent."""
    analyzer = Analyzer()
    for var, extent in extents.items():
        analyzer.bind_range(var, 0, extent)
    for fact in facts:
        analyzer.assume(fact)
    return analyzer

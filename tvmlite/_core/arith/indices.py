"""Small tools for sizes and indices, which lowering, scheduling and operators share."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import reduce

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir.expr import IntImm, PrimExpr
from tvmlite._core.ir.operators import as_index


def constant(size: PrimExpr | int) -> int | None:
    """Return the value of an integer, or None if it is symbolic."""
    expr = size if isinstance(size, PrimExpr) else as_index(size)
    return expr.value if isinstance(expr, IntImm) else None


def product(sizes: Iterable[PrimExpr | int]) -> PrimExpr:
    result = as_index(1)
    for size in sizes:
        result = result * as_index(size)
    return result


def distinct(exprs: Iterable[PrimExpr]) -> list[PrimExpr]:
    """Return each expression once. They are told apart by identity, since == builds a comparison."""
    return list({id(expr): expr for expr in exprs}.values())


def extreme(analyzer: Analyzer, pick: Callable[[PrimExpr, PrimExpr], PrimExpr], bounds: Iterable[PrimExpr]) -> PrimExpr:
    """Return the `minimum` or the `maximum` of `bounds`, simplified at each step so that it stays small."""
    return reduce(lambda a, b: analyzer.simplify(pick(a, b)), distinct(bounds))


@contextmanager
def assuming(analyzer: Analyzer, conditions: Iterable[PrimExpr] = ()) -> Iterator[None]:
    """Open a scope of `analyzer` in which `conditions` hold."""
    analyzer.open_scope()
    try:
        for condition in conditions:
            analyzer.assume(condition)
        yield
    finally:
        analyzer.close_scope()

"""Size symbols: which node gives an anonymous one its value, and a renaming under which equal work looks equal."""

from typing import Any
from weakref import WeakValueDictionary

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir.expr import IntImm, PrimExpr, SizeVar, Var
from tvmlite._core.ir.node import Node, children_of
from tvmlite._core.ir.walk import substitute
from tvmlite._graph.ir.types import fresh_symbol, symbols_in

# A dimension of more nodes than this is opaque to operators, or a long chain would take quadratic time.
LARGEST_TRANSPARENT_SIZE = 40

_ORIGINS: WeakValueDictionary[Var, Any] = WeakValueDictionary()
_NUMBERED: dict[int, Var] = {}


def introduce(origin: Node) -> Var:
    """Return a new symbol, which stands as a whole dimension in the type of `origin`."""
    symbol = fresh_symbol()
    _ORIGINS[symbol] = origin
    return symbol


def origin_of(symbol: Var) -> Any:
    """Return the node that introduced `symbol`, or None if that node is gone."""
    return _ORIGINS.get(symbol)


def _numbered(position: int) -> Var:
    """Return the symbol that every renaming uses at `position`."""
    symbol = _NUMBERED.get(position)
    return _NUMBERED.setdefault(position, SizeVar(f"?{position}", "int32")) if symbol is None else symbol


def is_large(size: PrimExpr) -> bool:
    nodes: list[Node] = [size]
    for node in nodes:
        nodes.extend(children_of(node))
        if len(nodes) > LARGEST_TRANSPARENT_SIZE:
            return True
    return False


def replace_symbols(size: PrimExpr, values: dict[Var, PrimExpr]) -> PrimExpr:
    """Return `size` with `values` for its symbols, simplified unless it is large."""
    replaced = substitute(size, values)
    if isinstance(size, Var | IntImm) or is_large(replaced):
        return replaced
    # An analyzer orders terms as it meets them. This makes a * b and b * a one node.
    analyzer = Analyzer()
    for symbol in sorted(symbols_in(replaced), key=lambda symbol: symbol.name):
        analyzer.simplify(symbol + 1)
    return analyzer.simplify(replaced)


class Renaming:
    """Gives symbols the names ?0, ?1 and so on, in order of appearance. `originals` leads back."""

    def __init__(self) -> None:
        self.originals: dict[Var, PrimExpr] = {}
        self._symbols: dict[PrimExpr, Var] = {}

    def symbol(self, size: PrimExpr) -> Var:
        """Return the symbol that stands for all of `size`."""
        symbol = self._symbols.get(size)
        if symbol is None:
            symbol = self._symbols[size] = _numbered(len(self._symbols))
            self.originals[symbol] = size
        return symbol

    def expression(self, size: PrimExpr) -> PrimExpr:
        if size in self._symbols:
            return self._symbols[size]
        return replace_symbols(size, {symbol: self.symbol(symbol) for symbol in symbols_in(size)})

    def dimension(self, size: PrimExpr) -> int | PrimExpr:
        """Rename a size that is at least 0. A constant becomes a Python integer."""
        if isinstance(size, IntImm):
            return size.value
        return self.symbol(size) if isinstance(size, Var) or is_large(size) else self.expression(size)

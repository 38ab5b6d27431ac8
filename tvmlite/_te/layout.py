"""Changes of storage order. An index map is inverted, so that a stage can loop over its new layout."""

from collections.abc import Callable
from typing import NamedTuple

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.expr import Add, FloorDiv, FloorMod, IntImm, Mul, PrimExpr, Sub, Var
from tvmlite._core.ir.intrinsics import all_of
from tvmlite._core.ir.operators import as_index, is_const
from tvmlite._core.ir.walk import substitute, uses
from tvmlite._te.operations import ComputeOp, PlaceholderOp, data_axis, substitute_body
from tvmlite._te.tensor import Operation, as_list

# Scripts put this between the indices of a map to shape GPU memory. A CPU's memory is flat, so it is dropped.
AXIS_SEPARATOR = "axis_separator"


class Layout(NamedTuple):
    """The element at `logical` is stored at `physical`, which is in terms of those variables."""

    logical: list[Var]
    physical: list[PrimExpr]

    def apply(self, indices: list[PrimExpr]) -> list[PrimExpr]:
        """Return where the element at `indices` is stored."""
        values = dict(zip(self.logical, indices))
        return [substitute(index, values) for index in self.physical]


def transformed(op: ComputeOp | PlaceholderOp, mapping: Callable[..., object]) -> tuple[Layout, Operation]:
    """Return the layout that `mapping` describes, and `op` rewritten to produce its elements in that layout."""
    shape = op.output(0).shape
    logical = [axis.var for axis in op.axis] if isinstance(op, ComputeOp) else [Var("i", "int32") for _ in shape]
    try:
        mapped = as_list(mapping(*logical))
    except TypeError as error:
        raise TVMValueError(f"the map must take {len(shape)} indices: {error}") from None
    layout = Layout(logical, [as_index(index) for index in mapped if not isinstance(index, str)])
    inverse = _Inverse(dict(zip(logical, shape)))
    axes = [data_axis(f"ax{n}", inverse.extent(index)) for n, index in enumerate(layout.physical)]
    values = inverse.solve(layout.physical, [axis.var for axis in axes])
    if isinstance(op, PlaceholderOp):
        return layout, PlaceholderOp(op.name, [axis.dom.extent for axis in axes], op.dtype)

    analyzer = Analyzer()
    for axis in axes:
        analyzer.bind(axis.var, axis.dom)
    values = {variable: analyzer.simplify(value) for variable, value in values.items()}
    # A place is padding unless it maps back to an element, and that element maps to it.
    is_element = all_of(
        True if op.predicate is None else substitute(op.predicate, values),
        *(all_of(values[variable] >= 0, values[variable] < size) for variable, size in zip(logical, shape)),
        *(substitute(index, values).equal(axis.var) for index, axis in zip(layout.physical, axes)),
    )
    predicate = analyzer.simplify(is_element)
    body = substitute_body(op.body, values)
    laid_out = ComputeOp(op.name, op.tag, op.attrs, axes, body, None if is_const(predicate, 1) else predicate)
    laid_out._derive_from(op, values)
    return layout, laid_out


class _Digits(NamedTuple):
    """`value` is `base % upper // lower`. Without `upper`, it is `base // lower`."""

    lower: int
    upper: int | None
    value: PrimExpr


class _Inverse:
    """Solves maps that cut indices into digits with // and %, and join digits with * and +."""

    def __init__(self, extents: dict[Var, PrimExpr]) -> None:
        self.extents, self.analyzer = extents, Analyzer()
        self.digits: dict[PrimExpr, list[_Digits]] = {}
        self.solved: dict[Var, PrimExpr] = {}

    def span(self, index: PrimExpr) -> tuple[PrimExpr, PrimExpr]:
        if isinstance(index, FloorMod) and isinstance(index.b, IntImm):
            return as_index(0), index.b - 1
        ranges = {variable: (as_index(0), size - 1) for variable, size in self.extents.items()}
        low, high = self.analyzer.interval_of(index, ranges)
        if low is None or high is None:
            raise TVMValueError(f"the index {index} has no known range")
        return low, high

    def extent(self, index: PrimExpr) -> PrimExpr:
        low, high = self.span(index)
        if isinstance(low, IntImm) and low.value < 0:
            raise TVMValueError(f"the index {index} must be at least 0, but reaches {low}")
        size = self.analyzer.simplify(high + 1)
        return as_index(0) if isinstance(size, IntImm) and size.value < 0 else size

    def solve(self, indices: list[PrimExpr], values: list[Var]) -> dict[Var, PrimExpr]:
        for index, value in zip(indices, values):
            self.learn(index, value)
        for variable, size in self.extents.items():
            if variable not in self.solved and not (isinstance(size, IntImm) and size.value <= 1):
                raise TVMValueError(f"the map to {indices} must be one to one, but {variable} cannot be recovered")
        return {variable: self.solved.get(variable, as_index(0)) for variable in self.extents}

    def learn(self, index: PrimExpr, value: PrimExpr) -> None:
        """Record that `index` equals `value`, and whatever follows from it."""
        if isinstance(index, Var):
            self.solved.setdefault(index, value)
        elif isinstance(index, FloorDiv | FloorMod) and isinstance(index.b, IntImm) and index.b.value > 0:
            self.learn_digits(index, value)
        elif isinstance(index, Add | Sub | Mul):
            self.learn_terms(index, value)

    def learn_digits(self, index: PrimExpr, value: PrimExpr) -> None:
        lower = 1
        upper: int | None = None
        # From the outside in: what is known so far is `index % upper // lower`.
        while isinstance(index, FloorDiv | FloorMod) and isinstance(index.b, IntImm) and index.b.value > 0:
            size = index.b.value
            if isinstance(index, FloorDiv):
                lower *= size
                upper = None if upper is None else upper * size
            elif size % (upper or lower) == 0:
                upper = upper or size
            else:
                break
            index = index.a
        self.digits.setdefault(index, []).append(_Digits(lower, upper, value))
        total, reached = as_index(0), 1
        for digits in sorted(self.digits[index], key=lambda known: known.lower):
            if digits.lower != reached:
                continue
            total = total + digits.value * digits.lower
            if digits.upper is None or self.lies_below(index, digits.upper):
                return self.learn(index, total)
            reached = digits.upper

    def lies_below(self, index: PrimExpr, limit: int) -> bool:
        low, high = self.span(index)
        return self.analyzer.can_prove(all_of(low >= 0, high < limit))

    def learn_terms(self, index: PrimExpr, value: PrimExpr) -> None:
        """Take apart a sum whose terms are the digits of a number in mixed radix."""
        terms = [term for term in self.terms(index, 1) if uses(term[1], self.extents)]
        if any(isinstance(term, Mul) for _, term in terms):
            return
        # Count each digit from the end at which its term is least.
        rest = value - self.span(index)[0]
        terms.sort(key=lambda term: -abs(term[0]))
        for position, (scale, term) in enumerate(terms):
            low, high = self.span(term)
            lesser = sum(abs(s) * (self.span(t)[1] - self.span(t)[0]) for s, t in terms[position + 1 :])
            if not self.analyzer.can_prove(as_index(lesser) < abs(scale)):
                return
            self.learn(term, low + rest // scale if scale > 0 else high - rest // -scale)
            rest = rest % abs(scale)

    def terms(self, index: PrimExpr, scale: int) -> list[tuple[int, PrimExpr]]:
        if isinstance(index, Add | Sub):
            return self.terms(index.a, scale) + self.terms(index.b, scale if isinstance(index, Add) else -scale)
        if isinstance(index, Mul) and isinstance(index.b, IntImm):
            return self.terms(index.a, scale * index.b.value)
        if isinstance(index, Mul) and isinstance(index.a, IntImm):
            return self.terms(index.b, scale * index.a.value)
        return [(scale, index)]

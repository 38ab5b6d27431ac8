"""Dataflow patterns: descriptions of a piece of a graph, to match, to rewrite or to lift into a function."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tvmlite._core.errors import TVMError, TVMTypeError
from tvmlite._core.ir.structural import structural_equal
from tvmlite._graph.ir import nodes
from tvmlite._graph.ir.attributes import Attrs
from tvmlite._graph.ir.infer_types import infer_expr, type_of
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, Op, Tuple, TupleGetItem, Var, as_expr, unwrapped
from tvmlite._graph.ir.traverse import Rebuilt, graph_nodes, operands, replace_nodes, replace_parts, use_counts
from tvmlite._graph.ir.types import TensorType, Type, erased
from tvmlite._ops.base.registry import Size

# The node that each pattern has matched so far.
Bindings = dict["DFPattern", Expr]
_Test = Callable[[Any], bool]
# TVM's limit on the rounds of `rewrite`.
MAX_ROUNDS = 100


class DFPattern:
    """A pattern. One that appears twice in a larger pattern must match the same node both times."""

    def __init__(self, *parts: "DFPattern") -> None:
        for part in parts:
            if not isinstance(part, DFPattern):
                raise TVMTypeError(f"a pattern is made of patterns, got {type(part).__name__}; use is_expr or wildcard")
        self._parts = parts

    def _fits(self, node: Expr, bindings: Bindings) -> bool:
        raise NotImplementedError

    def _bind(self, node: Any, bindings: Bindings) -> bool:
        """Match `node` and record that, or leave `bindings` as they were."""
        if self in bindings:
            return bindings[self] is node
        mark = len(bindings)
        if self._fits(node, bindings):
            bindings[self] = node
            return True
        _forget_after(mark, bindings)
        return False

    def _leaves(self, bindings: Bindings) -> list["DFPattern"]:
        """Return the patterns that matched the inputs of the whole, from left to right."""
        return [leaf for part in self._parts for leaf in part._leaves(bindings)] if self._parts else [self]

    def match(self, expr: Expr) -> bool:
        """Return whether the pattern describes `expr`."""
        return self._bind(unwrapped(expr), {})

    def has_attr(self, attrs: Mapping[str, object]) -> "DFPattern":
        """Also require these attributes of a call or a function."""
        wanted = Attrs(attrs).items()

        def holds(node: Expr) -> bool:
            given = node.attrs.as_dict() if isinstance(node, Call | Function) else {}
            return all(name in given and given[name] == value for name, value in wanted)

        return _Condition(holds, self)

    def has_type(self, ttype: Type) -> "DFPattern":
        """Also require this type."""
        return _Condition(lambda node: _type_or_none(node) == ttype, self)

    def has_dtype(self, dtype: str) -> "DFPattern":
        """Also require a tensor of this dtype."""
        name = TensorType((), dtype).dtype
        return _Condition(lambda node: isinstance(kind := _type_or_none(node), TensorType) and kind.dtype == name, self)

    def has_shape(self, shape: Sequence[Size]) -> "DFPattern":
        """Also require a tensor of this shape."""

        def holds(node: Expr) -> bool:
            kind = _type_or_none(node)
            return isinstance(kind, TensorType) and kind == TensorType(shape, kind.dtype)

        return _Condition(holds, self)

    def optional(self, option_constructor: Callable[["DFPattern"], "DFPattern"]) -> "DFPattern":
        """Return the pattern that matches this one, with or without what the function puts after it."""
        return self | option_constructor(self)

    def partition(self, expr: Expr, attrs: Mapping[str, object] | None = None, check: _Test | None = None) -> Expr:
        """Move each match that passes `check` into a function of its own, which has the attributes `attrs`."""
        return partition(self, expr, attrs, check)

    def __call__(self, *args: Any) -> "DFPattern":
        return _CallPattern(self, None if args == (None,) else args)

    def __or__(self, other: "DFPattern") -> "DFPattern":
        return _Either(self, other)

    def __add__(self, other: "DFPattern") -> "DFPattern":
        return is_op("add")(self, other)

    def __sub__(self, other: "DFPattern") -> "DFPattern":
        return is_op("subtract")(self, other)

    def __mul__(self, other: "DFPattern") -> "DFPattern":
        return is_op("multiply")(self, other)

    def __truediv__(self, other: "DFPattern") -> "DFPattern":
        return is_op("divide")(self, other)


def _forget_after(mark: int, bindings: Bindings) -> None:
    while len(bindings) > mark:
        bindings.popitem()


def _bind_all(patterns: Sequence[DFPattern], given: Sequence[Expr], bindings: Bindings) -> bool:
    mark = len(bindings)
    if len(patterns) == len(given) and all(pattern._bind(node, bindings) for pattern, node in zip(patterns, given)):
        return True
    _forget_after(mark, bindings)
    return False


def _type_or_none(node: Expr) -> Type | None:
    try:
        return None if isinstance(node, Op) else type_of(node)
    except TVMError:
        return None


class _Condition(DFPattern):
    """A node that fits each of `parts` and passes `test`. Partitioning leaves an `internal` constant in place."""

    def __init__(self, test: _Test, *parts: DFPattern, internal: bool = False) -> None:
        super().__init__(*parts)
        self._test, self._internal = test, internal

    def _fits(self, node: Expr, bindings: Bindings) -> bool:
        return all(part._bind(node, bindings) for part in self._parts) and self._test(node)


class _Either(DFPattern):
    def _fits(self, node: Expr, bindings: Bindings) -> bool:
        return any(part._bind(node, bindings) for part in self._parts)

    def _leaves(self, bindings: Bindings) -> list[DFPattern]:
        return next(part for part in self._parts if bindings.get(part) is bindings[self])._leaves(bindings)


class _CallPattern(DFPattern):
    def __init__(self, callee: DFPattern, args: Sequence[DFPattern] | None) -> None:
        super().__init__(*(args or ()))
        self._callee, self._any_arguments = callee, args is None

    def _fits(self, node: Expr, bindings: Bindings) -> bool:
        if not isinstance(node, Call) or not self._callee._bind(node.op, bindings):
            return False
        if self._any_arguments or _bind_all(self._parts, node.args, bindings):
            return True
        return nodes.commutes(node) and _bind_all(self._parts, node.args[::-1], bindings)

    def _leaves(self, bindings: Bindings) -> list[DFPattern]:
        return super()._leaves(bindings) if self._parts else []


class _TuplePattern(DFPattern):
    """A tuple or a field of one, which passes `test` and whose children fit `parts`."""

    def __init__(self, test: _Test, *parts: DFPattern) -> None:
        super().__init__(*parts)
        self._test = test

    def _fits(self, node: Expr, bindings: Bindings) -> bool:
        return self._test(node) and _bind_all(self._parts, operands(node), bindings)

    def __getitem__(self, index: int) -> DFPattern:
        return self._parts[index]


def wildcard() -> DFPattern:
    """Match anything."""
    return _Condition(lambda node: True)


def is_op(op_name: str) -> DFPattern:
    """Match an operator. Call the result on patterns for the arguments, or on None for any arguments."""
    return _Condition(Op.get(op_name).__eq__)


def is_var(name: str = "") -> DFPattern:
    """Match a variable, of this name if one is given."""
    return _Condition(lambda node: isinstance(node, Var) and name in ("", node.name_hint))


def is_constant() -> DFPattern:
    """Match a constant."""
    return _Condition(lambda node: isinstance(node, Constant), internal=True)


def is_expr(expr: Expr) -> DFPattern:
    """Match what is structurally equal to `expr`."""
    return _Condition(lambda node: structural_equal(node, expr), internal=True)


def is_tuple(fields: Sequence[DFPattern] | None) -> DFPattern:
    """Match a tuple with these fields, or with None any tuple."""
    kind = _Condition if fields is None else _TuplePattern
    return kind(lambda node: isinstance(node, Tuple), *(fields or ()))


def is_tuple_get_item(tuple_value: DFPattern, index: int | None = None) -> DFPattern:
    """Match a field of a tuple: the one at `index`, if that is given."""
    return _TuplePattern(lambda node: isinstance(node, TupleGetItem) and index in (None, node.index), tuple_value)


def has_dtype(dtype: str, pattern: DFPattern | None = None) -> DFPattern:
    """Match a tensor of this dtype."""
    return (pattern or wildcard()).has_dtype(dtype)


def has_shape(shape: Sequence[Size], pattern: DFPattern | None = None) -> DFPattern:
    """Match a tensor of this shape."""
    return (pattern or wildcard()).has_shape(shape)


def has_type(ttype: Type, pattern: DFPattern | None = None) -> DFPattern:
    """Match a value of this type."""
    return (pattern or wildcard()).has_type(ttype)


class Occurrence:
    """A place where a pattern fits. `covered` lists its nodes, the root last, and `operands` what they read."""

    def __init__(self, pattern: DFPattern, root: Expr, bindings: Bindings) -> None:
        self.root, self.bindings = root, bindings
        leaves = dict.fromkeys(pattern._leaves(bindings))
        named = [bindings[leaf] for leaf in leaves]
        matched = [node for part, node in bindings.items() if isinstance(part, _CallPattern | _TuplePattern)]
        self.covered = [node for node in dict.fromkeys(matched) if node not in named]
        internal = [bindings[leaf] for leaf in leaves if isinstance(leaf, _Condition) and leaf._internal]
        self.kept_inside = {node for node in internal if isinstance(node, Constant)}
        self.used = [operand for node in self.covered for operand in operands(node)]
        # A pattern that takes any arguments does not name its operands.
        self.operands = [*named, *(node for node in self.used if node not in named and node not in self.covered)]


def occurrence_at(pattern: DFPattern, root: Expr, counts: Counter[Expr]) -> Occurrence | None:
    """Return the match that ends at `root`, unless the use `counts` show that something else needs a node inside it."""
    bindings: Bindings = {}
    if not pattern._bind(root, bindings):
        return None
    found = Occurrence(pattern, root, bindings)
    return found if all(node is root or found.used.count(node) == counts[node] for node in found.covered) else None


def _find_all(pattern: DFPattern, expr: Expr, accepts: Callable[[Occurrence], bool]) -> dict[Expr, Occurrence]:
    """Return matches by their roots. They do not overlap, and later roots win."""
    matches, order, counts = {}, graph_nodes(expr), use_counts(expr)
    lifted = [node.body for node in order if isinstance(node, Function) and "PartitionedFromPattern" in node.attrs]
    taken = set(graph_nodes(lifted))
    for node in reversed(order):
        found = None if node in taken else occurrence_at(pattern, node, counts)
        if found is not None and taken.isdisjoint(found.covered) and accepts(found):
            matches[node] = found
            taken.update(found.covered)
    return matches


class DFPatternCallback:
    """A rewrite rule. A subclass sets `pattern` and defines `callback`."""

    pattern: DFPattern
    require_type = rewrite_once = False

    def __init__(self, require_type: bool = False, rewrite_once: bool = False) -> None:
        self.require_type, self.rewrite_once = require_type, rewrite_once

    def callback(self, pre: Expr, post: Expr, node_map: Mapping[DFPattern, list[Expr]]) -> Expr:
        """Return the replacement of the match `pre`. `post` and `node_map` hold its rewritten inputs."""
        raise TVMError(f"{type(self).__name__} must define callback(pre, post, node_map)")

    def rewrite(self, expr: Expr) -> Expr:
        """Apply this rule to `expr`."""
        return rewrite(self, expr)


def _apply_rule(rule: DFPatternCallback, expr: Expr) -> Expr:
    def replace(found: Occurrence, done: Rebuilt) -> Expr:
        node_map = {pattern: [done.get(node, node)] for pattern, node in found.bindings.items()}
        return as_expr(unwrapped(rule.callback(found.root, done[found.root], node_map)))

    return replace_parts(expr, _find_all(rule.pattern, expr, lambda found: True), replace)


def rewrite(callbacks: DFPatternCallback | Sequence[DFPatternCallback], expr: Expr, mod: None = None) -> Expr:
    """Apply the rules in turn, again and again until the graph stays as it is."""
    rules = [callbacks] if isinstance(callbacks, DFPatternCallback) else list(callbacks)
    result = as_expr(expr)
    for _ in range(MAX_ROUNDS):
        before = result
        for rule in rules:
            result = _apply_rule(rule, infer_expr(result) if rule.require_type else result)
        rules = [rule for rule in rules if not rule.rewrite_once]
        if not rules or structural_equal(before, result):
            return result
    raise TVMError(f"the graph still changes after {MAX_ROUNDS} rounds of rewriting: do two rules undo each other?")


def match(pattern: DFPattern, expr: Expr) -> bool:
    """Return whether `pattern` describes `expr`."""
    return pattern.match(expr)


def partition(
    pattern: DFPattern, expr: Expr, attrs: Mapping[str, object] | None = None, check: _Test | None = None
) -> Expr:
    """Move each match of `pattern` into a function of its own."""

    def lift(found: Occurrence, done: Rebuilt) -> Expr:
        inputs = [node for node in dict.fromkeys(found.operands) if node not in found.kept_inside]
        kinds = map(nodes.known_type, inputs)
        params = [Var(f"FunctionVar_{i}", kind and erased(kind)) for i, kind in enumerate(kinds)]
        names = [node.op.name if isinstance(node, Call) else type(node).__name__ for node in found.covered]
        marked = {"PartitionedFromPattern": "".join(f"{name}_" for name in names), **(attrs or {})}
        function = Function(params, replace_nodes(found.root, dict(zip(inputs, params))), attrs=marked)
        return Call(function, [done[node] for node in inputs])

    def accepts(found: Occurrence) -> bool:
        return bool(found.covered) and (check is None or check(found.root))

    return replace_parts(expr, _find_all(pattern, as_expr(expr), accepts), lift)

"""Walk an ONNX graph, and convert each node through the table or by expanding the function that defines it."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
import onnx

from tvmlite._core.errors import TVMError, TVMValueError
from tvmlite._frontends.common.building import constant, rank
from tvmlite._frontends.common.files import ModelFile
from tvmlite._frontends.common.imported import PlacedError, UnsupportedOperators, placed
from tvmlite._frontends.onnx.converters.indexing import with_checked_indices
from tvmlite._frontends.onnx.forks import UNDECIDED, Fork, Misfit, Outcome, joined, on_each_path, paths_of
from tvmlite._frontends.onnx.reading import (
    PACKED_TYPES,
    Malformed,
    Unsupported,
    declared_shape,
    read_packed,
    read_sparse_tensor,
    read_tensor,
)
from tvmlite._frontends.onnx.schemas import Attributes, Opsets, opsets_of, standard_domain
from tvmlite._frontends.onnx.structure import all_nodes, free_names, in_dependency_order, names_read, operator_name
from tvmlite._frontends.onnx.table import TAKE_SEQUENCES, find_operator
from tvmlite._frontends.onnx.values import SEQUENCE, Unavailable, Value, packed_integers, tensors_of
from tvmlite._frontends.onnx.view import NodeView, Subgraph
from tvmlite._graph.ir.nodes import Expr
from tvmlite._graph.ir.traverse import mark_place

# Limits on what a small file can ask for, through functions that call functions.
MAX_DEPTH = 48
MAX_EXPANDED_NODES = 200_000
# Of the operators that take integers of less than a byte, the first ones also give them.
_MOVE_PACKED = ("Gather", "Identity", "Reshape", "Transpose")
_TAKE_PACKED = (*_MOVE_PACKED, "Cast", "DequantizeLinear", "GatherBlockQuantized", "QuantizeLinear")


class _Blocked(Exception):
    """A node depends on one that is already reported."""


class Scope(NamedTuple):
    """The names that a node sees. In a function, `arguments` are the attributes of the call, and `caller` names it."""

    values: ChainMap[str, Value]
    opsets: Opsets
    arguments: Attributes = {}
    caller: str = ""
    depth: int = 0

    def given(self, names: Iterable[str], values: Iterable[Value]) -> "Scope":
        """Return a scope inside this one, with some more values."""
        return self._replace(values=self.values.new_child(dict(zip(names, values))))


class Importer:
    """Converts the nodes of one model, and gathers those that it cannot convert."""

    def __init__(self, model: onnx.ModelProto, file: ModelFile | None, opsets: Opsets) -> None:
        self._file, self._opsets = file, opsets
        self._functions = {(standard_domain(f.domain), f.name, f.overload): f for f in model.functions}
        self._unsupported: dict[str, dict[str, None]] = {}
        self._declared = {output.name: declared_shape(output) for output in model.graph.output}
        self._expanded = 0
        self._numbers = count()

    def initializers(self, graph: onnx.GraphProto, raw_data: Mapping[int, np.ndarray] = {}) -> dict[str, Value]:
        """Return the constants of `graph`. `raw_data` is that of a `ParsedFile`."""
        values: dict[str, Value] = {}
        readers = []
        for position, tensor in enumerate(graph.initializer):
            source = tensor, self._file, raw_data.get(position)
            if tensor.data_type in PACKED_TYPES:
                values[tensor.name] = packed_integers(read_packed(*source), tensor.data_type)
            else:
                readers.append((tensor.name, partial(read_tensor, *source)))
        readers += [(t.values.name, partial(read_sparse_tensor, t, self._file)) for t in graph.sparse_initializer]
        for name, read in readers:
            try:
                values[name] = constant(read())
            except Unsupported as reason:
                values[name] = Unavailable(str(reason))
        return values

    def convert(self, nodes: Sequence[onnx.NodeProto], names: Sequence[str], values: dict[str, Value]) -> list[Value]:
        """Return the values `names`, given the model's inputs and initializers. Raise if any node is unsupported."""
        self._report_unknown_operators(nodes)
        try:
            outputs = joined(self._convert_nodes(nodes, names, Scope(ChainMap({}, values), self._opsets)))
        except TVMError:
            # An error may follow from what we lack, and the list says more.
            if not self._unsupported:
                raise
        if self._unsupported:
            raise UnsupportedOperators({name: list(places) for name, places in self._unsupported.items()})
        if isinstance(outputs, Fork):
            outputs = joined(on_each_path(outputs, partial(self._of_declared_ranks, names)))
        if isinstance(outputs, Fork):
            raise UnsupportedOperators({f"Output {UNDECIDED}": list(map(repr, names))})
        return outputs

    def _of_declared_ranks(self, names: Sequence[str], outputs: list[Value]) -> list[Value]:
        for name, value in zip(names, outputs):
            if (
                isinstance(value, Expr)
                and (sizes := self._declared.get(name)) is not None
                and len(sizes) != rank(value)
            ):
                raise Misfit(f"the output {name!r} must have its declared rank {len(sizes)}, got {rank(value)}")
        return outputs

    def _report(self, node: onnx.NodeProto, detail: str, caller: str = "") -> None:
        self._unsupported.setdefault(f"{operator_name(node)} {detail}".strip(), {})[_label(node, caller)] = None

    def _report_unknown_operators(self, main: Sequence[onnx.NodeProto]) -> None:
        """Look at every node by name, also at those that conversion will not reach."""
        bodies, seen = [(main, self._opsets, "")], set()
        for nodes, opsets, caller in bodies:
            for node in all_nodes(nodes):
                function = self._local_function(node)
                if function is None:
                    try:
                        find_operator(node, opsets)
                    except Unsupported as detail:
                        self._report(node, str(detail), caller)
                elif id(function) not in seen:
                    seen.add(id(function))
                    bodies.append((function.node, opsets | opsets_of(function.opset_import), _call(node, caller)))

    def _local_function(self, node: onnx.NodeProto) -> onnx.FunctionProto | None:
        return self._functions.get((standard_domain(node.domain), node.op_type, node.overload))

    def _convert_nodes(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str], scope: Scope) -> Outcome:
        self._expanded += len(nodes) if scope.depth else 0
        if scope.depth > MAX_DEPTH:
            raise Malformed(f"functions and subgraphs nest more than {MAX_DEPTH} deep, or a function calls itself")
        if self._expanded > MAX_EXPANDED_NODES:
            raise Malformed(f"functions and subgraphs expand to more than {MAX_EXPANDED_NODES:,} nodes")
        order = list(in_dependency_order(nodes))
        readers = cache(lambda: {name: node for node in order for name in names_read(node)} | dict.fromkeys(outputs))
        # The values that differ between the paths through Ifs, and whose last reader is yet to come.
        names: list[str] = []
        paths: Outcome = []
        for node in order:
            is_on_paths = bool(names) and not set(names).isdisjoint(names_read(node))
            results = None if is_on_paths else self._convert_or_report(node, scope)
            if isinstance(results, list):
                scope.values.update((name, value) for name, value in zip(node.output, results) if name)
                continue
            wanted = [name for name in (*names, *node.output) if name and readers().get(name, node) is not node]
            paths = on_each_path(paths, partial(self._go_on, node, scope, names, wanted, None if names else results))
            # A model that is refused anyway goes on only to show what else it lacks.
            names, paths = wanted, paths_of(paths)[0] if self._unsupported else joined(paths, keeps_sizes_apart=True)
            if isinstance(paths, list):
                scope.values.update(zip(names, paths))
                names, paths = [], []
        return on_each_path(paths, lambda values: [_look_up(name, scope.given(names, values)) for name in outputs])

    def _go_on(
        self,
        node: onnx.NodeProto,
        scope: Scope,
        names: list[str],
        wanted: list[str],
        results: Outcome | None,
        values: list[Value],
    ) -> Outcome:
        """Return the values `wanted` after `node`, on a path where `names` have `values`. It may have its `results`."""

        def select(new: list[Value]) -> list[Value]:
            return [_look_up(name, inner.given(node.output, new)) for name in wanted]

        inner = scope.given(names, values)
        return on_each_path(self._convert_or_report(node, inner) if results is None else results, select)

    def _convert_or_report(self, node: onnx.NodeProto, scope: Scope) -> Outcome:
        place = f"{node.op_type} {_label(node, scope.caller)}"
        try:
            results = self._convert_node(node, scope)
            if any(node.output[(given := len(paths_of(results)[0])) :]):
                raise TVMValueError(f"the number of outputs must be {given}, got {len(node.output)}")
            for value in chain.from_iterable(paths_of(results)):
                for tensor in value if isinstance(value, list) else [value]:
                    mark_place(tensor.unpacked if isinstance(tensor, Unavailable) else tensor, place)
            return results
        except Unsupported as detail:
            self._report(node, str(detail), scope.caller)
        except _Blocked:
            pass
        except (Malformed, PlacedError) as error:
            raise placed(error, place) from None
        except TVMError as error:
            raise Misfit(*placed(error, place).args) from None
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            # The schema says nothing of ranks or of the lengths of lists, and a converter unpacks them as they come.
            problem = f"its inputs or attributes do not fit the operator ({error})"
            raise Misfit(*placed(problem, place).args) from error
        return [Unavailable()] * len(node.output)

    def _convert_node(self, node: onnx.NodeProto, scope: Scope) -> Outcome:
        inputs: list[Any] = [_look_up(name, scope) if name else None for name in node.input]
        # An attribute may refer to one of the enclosing function, which the call may have left out.
        found = {a.name: scope.arguments.get(a.ref_attr_name) if a.ref_attr_name else a for a in node.attribute}
        attributes = {name: attribute for name, attribute in found.items() if attribute is not None}
        if (function := self._local_function(node)) is not None:
            _require_available(inputs)
            return self._expand(function, node, inputs, attributes, scope)
        schema, convert = find_operator(node, scope.opsets)
        first, packed = next(iter(inputs), None), [x for x in inputs if isinstance(x, Unavailable)]
        if node.op_type in _TAKE_PACKED:
            inputs = [x.unpacked or x if isinstance(x, Unavailable) else x for x in inputs]
        _require_available(inputs)
        schema.check(inputs, attributes)
        if node.op_type not in TAKE_SEQUENCES and any(isinstance(value, SEQUENCE) for value in inputs):
            raise Unsupported("on a sequence")
        complete = schema.defaults | attributes
        if convert:
            decoded = {name: self._decode(attribute, scope) for name, attribute in complete.items()}
            if packed:
                # Unpacked, they look like bytes.
                decoded["packed_type"] = packed[-1].code
            result = convert(NodeView(decoded, node.output, next(self._numbers)), *inputs)
            if isinstance(first, Unavailable) and node.op_type in _MOVE_PACKED:
                return [first._replace(unpacked=result)]
            if isinstance(result, Fork):
                return result
            if result is not NotImplemented:
                return list(result) if isinstance(result, tuple) else [result]
        function = schema.function(node, inputs, attributes, scope.opsets[standard_domain(node.domain)])
        return self._expand(function, node, with_checked_indices(node.op_type, inputs), complete, scope)

    def _expand(
        self, function: onnx.FunctionProto, node: onnx.NodeProto, inputs: list[Value], given: Attributes, scope: Scope
    ) -> Outcome:
        if len(inputs) > len(function.input):
            raise TVMValueError(f"the function has {len(function.input)} inputs, got {len(inputs)}")
        inner = Scope(
            ChainMap(dict.fromkeys(function.input) | dict(zip(function.input, inputs))),
            scope.opsets | opsets_of(function.opset_import),
            {default.name: default for default in function.attribute_proto} | given,
            _call(node, scope.caller),
            scope.depth + 1,
        )
        names = list(zip(function.output, node.output))
        inner.values[""] = None
        return self._convert_nodes(function.node, [formal if actual else "" for formal, actual in names], inner)

    def _decode(self, attribute: onnx.AttributeProto, scope: Scope) -> object:
        match attribute.type:
            case attribute.STRING:
                return attribute.s.decode(errors="replace")
            case attribute.STRINGS:
                return [text.decode(errors="replace") for text in attribute.strings]
            case attribute.TENSOR:
                return read_tensor(attribute.t, self._file)
            case attribute.SPARSE_TENSOR:
                return read_sparse_tensor(attribute.sparse_tensor, self._file)
            case attribute.GRAPH:
                captured = tensors_of(map(scope.values.get, free_names(attribute.g)))
                return Subgraph(partial(self._convert_subgraph, attribute.g, scope), captured)
        return onnx.helper.get_attribute_value(attribute)

    def _convert_subgraph(self, graph: onnx.GraphProto, scope: Scope, *inputs: Value) -> Outcome:
        values, names = self.initializers(graph), [formal.name for formal in graph.input]
        if len(inputs) != len(names):
            # Old exporters list a graph's initializers among its inputs.
            names = [name for name in names if name not in values]
        if len(inputs) != len(names):
            raise TVMValueError(f"the subgraph {graph.name!r} must have {len(inputs)} inputs, got {len(names)}")
        values |= zip(names, inputs)
        inner = scope._replace(values=scope.values.new_child(values), depth=scope.depth + 1)
        outputs = self._convert_nodes(graph.node, [output.name for output in graph.output], inner)
        for path in paths_of(outputs):
            _require_available(path)
        return outputs


def _label(node: onnx.NodeProto, caller: str = "") -> str:
    label = f"node {node.name!r}" if node.name or not node.output else f"node giving {node.output[0]!r}"
    return f"{label} in {caller}" if caller else label


def _call(node: onnx.NodeProto, caller: str) -> str:
    """Name the call of a function. Of nested calls the outermost is the one that users can find in their graph."""
    return caller or f"{node.op_type} {_label(node)}"


def _look_up(name: str, scope: Scope) -> Value:
    if name not in scope.values:
        raise Malformed(f"no node, input or initializer gives the value {name!r}")
    return scope.values[name]


def _require_available(values: Sequence[Value]) -> None:
    missing = [value for value in values if isinstance(value, Unavailable)]
    for value in missing:
        if value.reason:
            raise Unsupported(value.reason)
    if missing:
        raise _Blocked

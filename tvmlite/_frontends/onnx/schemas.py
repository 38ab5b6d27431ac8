"""What the ONNX standard says about an operator: its inputs, its attributes, and the function that defines it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import onnx

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.onnx.reading import Malformed, type_proto
from tvmlite._graph.ir.nodes import Expr

OLDEST_OPSET = 7
# The converters follow the standard up to this opset. A later model is read by these rules too, so that an attribute
# that was added since is refused rather than ignored.
NEWEST_OPSET = 29

Opsets = dict[str, int]
Attributes = dict[str, onnx.AttributeProto]


class Schema:
    """One version of an operator. It keeps what the importer asks for each node, which is slow to get from onnx."""

    def __init__(self, standard: Any) -> None:
        self.standard = standard  # An onnx.defs.OpSchema, whose stub lacks what concerns functions.
        self.since: int = standard.since_version
        # Whether the standard defines the operator by other operators.
        self.is_function: bool = standard.has_function or standard.has_context_dependent_function
        attributes = standard.attributes.items()
        self.defaults = {name: formal.default_value for name, formal in attributes if formal.default_value.type}
        self._types = {name: int(formal.type) for name, formal in attributes}
        self._required = [name for name, formal in attributes if formal.required]
        self._input_counts = range(standard.min_input, standard.max_input + 1)
        self._optional_inputs = [n for n, formal in enumerate(standard.inputs) if formal.option.name == "Optional"]

    def check(self, inputs: Sequence[object], attributes: Attributes) -> None:
        """Refuse a node whose inputs or attributes the operator does not have."""
        if len(inputs) not in self._input_counts:
            least, most = self._input_counts[0], self._input_counts[-1]
            expected = f"at least {least}" if most > 2**30 else " to ".join(map(str, sorted({least, most})))
            raise Malformed(f"the number of inputs must be {expected}, got {len(inputs)}")
        for index, value in enumerate(inputs):
            if value is None and index not in self._optional_inputs:
                raise Malformed(f"input {index} is missing")
        for name in self._required:
            if name not in attributes:
                raise Malformed(f"the attribute {name!r} is missing")
        for name, attribute in attributes.items():
            if name not in self._types:
                raise Malformed(f"the attributes in this opset are {sorted(self._types)}, got {name!r}")
            if attribute.type != self._types[name]:
                expected, got = map(attribute.AttributeType.Name, (self._types[name], attribute.type))
                raise Malformed(f"the attribute {name!r} must be of type {expected}, got {got}")

    def function(
        self, node: onnx.NodeProto, inputs: Sequence[Expr | None], attributes: Attributes, opset: int
    ) -> onnx.FunctionProto:
        """Return the definition of the operator for `node`, as that would stand outside any function."""
        standard = self.standard
        versions = [*standard.function_opset_versions, *standard.context_dependent_function_opset_versions]
        # A body names the opset that it is written in, so one from a later opset serves as well.
        version = max((version for version in versions if version <= opset), default=min(versions))
        names = [name if value is not None else "" for name, value in zip(node.input, inputs)]
        alone = onnx.helper.make_node(node.op_type, names, node.output, domain=node.domain)
        for name, attribute in attributes.items():
            alone.attribute.append(attribute)
            alone.attribute[-1].name = name
        context = alone.SerializeToString(), [type_proto(value).SerializeToString() for value in inputs]
        try:
            if version in standard.function_opset_versions:
                body = standard.get_function_with_opset_version(version)
            else:
                body = standard.get_context_dependent_function_with_opset_version(version, *context)
        except (RuntimeError, ValueError, onnx.shape_inference.InferenceError) as error:
            raise TVMValueError(f"the standard does not define it for these inputs and attributes: {error}") from None
        function = onnx.FunctionProto.FromString(body)
        if not function.node:
            raise TVMValueError("the standard does not define it for these inputs and attributes")
        return function


def standard_domain(domain: str) -> str:
    """Return `domain`, with the two names of the standard one made equal."""
    return "" if domain == "ai.onnx" else str(domain)


def opsets_of(imports: Sequence[onnx.OperatorSetIdProto]) -> Opsets:
    """Return the version of each domain that a model or a function imports."""
    return {standard_domain(entry.domain): entry.version for entry in imports}


@lru_cache(maxsize=1024)
def find_schema(domain: str, op_type: str, opset: int) -> Schema | None:
    """Return the version of an operator that `opset` holds, if there is one."""
    try:
        return Schema(onnx.defs.get_schema(op_type, max(0, min(opset, NEWEST_OPSET)), domain))
    except (onnx.defs.SchemaError, TypeError, UnicodeDecodeError):
        return None

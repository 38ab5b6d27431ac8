"""What the ONNX standard says about an operator: its inputs, its attributes, and the function that defines it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import onnx

from tvmlite._core.errors import TVMValueError

OLDEST_OPSET = 7
# The converters follow the standard up to this opset. A later model is read by these rules too, so that an attribute
# that was added since is refused rather than ignored.
NEWEST_OPSET = 29

Opsets = dict[str, int]


@dataclass(frozen=True)
class Schema:
    """One version of an operator. It keeps what the importer asks for each node, which is slow to get from onnx."""

    standard: Any  # An onnx.defs.OpSchema, whose stub lacks what concerns functions.
    since: int
    input_counts: range
    optional_inputs: tuple[int, ...]
    attribute_types: dict[str, int]
    required_attributes: tuple[str, ...]
    defaults: dict[str, onnx.AttributeProto]

    def check(self, inputs: Sequence[Any], attributes: dict[str, onnx.AttributeProto]) -> None:
        """Refuse a node whose inputs or attributes the operator does not have."""
        if len(inputs) not in self.input_counts:
            least, most = self.input_counts[0], self.input_counts[-1]
            expected = least if least == most else f"at least {least}" if most > 2**30 else f"{least} to {most}"
            raise TVMValueError(f"the number of inputs must be {expected}, got {len(inputs)}")
        for index, value in enumerate(inputs):
            if value is None and index not in self.optional_inputs:
                raise TVMValueError(f"input {index} is missing")
        for name in self.required_attributes:
            if name not in attributes:
                raise TVMValueError(f"the attribute {name!r} is missing")
        for name, attribute in attributes.items():
            if name not in self.attribute_types:
                raise TVMValueError(f"the attributes in this opset are {sorted(self.attribute_types)}, got {name!r}")
            if attribute.type != self.attribute_types[name]:
                expected, got = map(attribute.AttributeType.Name, (self.attribute_types[name], attribute.type))
                raise TVMValueError(f"the attribute {name!r} must be of type {expected}, got {got}")

    @property
    def is_function(self) -> bool:
        """Whether the standard defines the operator by other operators."""
        return self.standard.has_function or self.standard.has_context_dependent_function

    def function(self, node: onnx.NodeProto, types: Sequence[onnx.TypeProto], opset: int) -> onnx.FunctionProto:
        """Return the definition of the operator for `node`, whose inputs have `types`."""
        standard = self.standard
        versions = [*standard.function_opset_versions, *standard.context_dependent_function_opset_versions]
        # A body names the opset that it is written in, so one from a later opset serves as well.
        version = max((version for version in versions if version <= opset), default=min(versions))
        try:
            if version in standard.function_opset_versions:
                body = standard.get_function_with_opset_version(version)
            else:
                body = standard.get_context_dependent_function_with_opset_version(
                    version, node.SerializeToString(), [kind.SerializeToString() for kind in types]
                )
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
        standard: Any = onnx.defs.get_schema(op_type, max(0, min(opset, NEWEST_OPSET)), domain)
    except (onnx.defs.SchemaError, TypeError, UnicodeDecodeError):
        return None
    attributes = standard.attributes
    optional = onnx.defs.OpSchema.FormalParameterOption.Optional
    return Schema(
        standard,
        standard.since_version,
        range(standard.min_input, standard.max_input + 1),
        tuple(index for index, formal in enumerate(standard.inputs) if formal.option == optional),
        {name: int(attribute.type) for name, attribute in attributes.items()},
        tuple(name for name, attribute in attributes.items() if attribute.required),
        {name: attribute.default_value for name, attribute in attributes.items() if attribute.default_value.type},
    )

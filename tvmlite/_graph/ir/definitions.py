"""Applies the one definition of an operator to symbolic tensors. Types, shape functions and kernels follow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from tvmlite._core.errors import TVMError, TVMTypeError
from tvmlite._core.ir.expr import IntImm, Mul, PrimExpr, SizeVar, Var
from tvmlite._core.ir.intrinsics import message, quoted
from tvmlite._core.ir.walk import collect, substitute
from tvmlite._graph.ir.attributes import map_sizes, value_key
from tvmlite._graph.ir.nodes import Op
from tvmlite._graph.ir.symbols import Renaming, replace_symbols
from tvmlite._graph.ir.types import TensorType, TupleType, Type
from tvmlite._ops.base.registry import REQUIRED, Arguments, Operator, Size
from tvmlite._ops.base.shapes import HUGE
from tvmlite._te.declare import placeholder
from tvmlite._te.tensor import Requirement, Tensor, as_list, post_order_ops

# The dtype and the shape of a tensor.
Spec = tuple[str, tuple[Size, ...]]
# A smaller factor cannot make the length of an array that fits in memory overflow.
LARGE_FACTOR = 1 << 16


@dataclass(frozen=True)
class Form:
    """An operator with its attributes and argument types. Its symbols are renamed, so equal work has one form."""

    op: Op
    # The spec of each tensor. A tuple has None for a dtype, and specs for a shape.
    arguments: tuple[Any, ...]
    attribute_key: object
    attributes: Arguments = field(compare=False)


def tensor_spec(kind: TensorType, renaming: Renaming) -> Spec:
    return kind.dtype, tuple(map(renaming.dimension, kind.shape))


def _argument_spec(op: Op, kind: Type, renaming: Renaming) -> Spec | tuple[None, tuple[Spec, ...]]:
    if isinstance(kind, TensorType):
        return tensor_spec(kind, renaming)
    if not isinstance(kind, TupleType) or not all(isinstance(item, TensorType) for item in kind.fields):
        raise TVMTypeError(f"{op.name} takes tensors and tuples of tensors, got {kind}")
    return None, tuple(tensor_spec(item, renaming) for item in kind.tensors())


def _keywords(operator: Operator, arguments: Sequence[object], attributes: Arguments) -> Arguments:
    """Match tensors, lists of tensors and attributes to the parameters of a definition. An empty list is absent."""
    name, inputs = operator.name, operator.inputs
    fewest = sum(not parameter.optional for parameter in inputs)
    if not fewest <= len(arguments) <= len(inputs):
        raise TVMTypeError(f"{name} takes the arguments {[item.name for item in inputs]}, got {len(arguments)}")
    keywords = dict(attributes)
    for parameter, argument in zip(inputs, arguments):
        if isinstance(argument, list) and not argument and parameter.optional:
            continue
        if isinstance(argument, list) != parameter.is_list:
            raise TVMTypeError(f"{name}: {parameter.name} must be a {'tuple' if parameter.is_list else 'tensor'}")
        keywords[parameter.name] = argument
    for attribute in attributes.keys() - operator.attributes.keys():
        raise TVMTypeError(f"{name} has no attribute {attribute!r}, only {list(operator.attributes)}")
    for attribute, default in operator.attributes.items():
        if default is REQUIRED and attribute not in attributes:
            raise TVMTypeError(f"{name} needs the attribute {attribute!r}")
    return keywords


def _check_dtypes(operator: Operator, keywords: Arguments) -> None:
    """Refuse the mixed dtypes that a definition would promote."""
    alike = [item for key in operator.one_dtype for item in as_list(keywords.get(key))]
    dtypes = list(dict.fromkeys(item.dtype for item in alike if isinstance(item, Tensor)))
    if len(dtypes) > 1:
        raise TVMTypeError(f"{operator.name} needs one dtype, got {' and '.join(dtypes)}; convert with astype")


def _against_overflow(name: str, outputs: Sequence[Tensor]) -> list[Requirement]:
    """Return the conditions under which sizes with large factors, as from `repeat`, do not wrap to small ones."""
    requirements = []
    for product in collect([size for output in outputs for size in output.shape], Mul):
        if isinstance(product.b, IntImm) and abs(product.b.value) >= LARGE_FACTOR:
            text = message(f"{quoted(name)[1:-1]}: the size {{0}} * {{1}} is too large", product.a, product.b)
            requirements.append((product.a <= HUGE // abs(product.b.value), text))
    return requirements


class Definition:
    """The tensor expressions of a form.

    If values decide some output sizes, `sizes` computes them, and the outputs have `size_symbols` in their place.
    """

    def __init__(self, form: Form) -> None:
        self.form, self.operator = form, form.op.operator(len(form.arguments), list(form.attributes))
        arguments = [
            [placeholder(item[1], item[0]) for item in shape] if dtype is None else placeholder(shape, dtype)
            for dtype, shape in form.arguments
        ]
        self.inputs: list[Tensor] = [t for item in arguments for t in as_list(item)]
        keywords = _keywords(self.operator, arguments, form.attributes)
        _check_dtypes(self.operator, keywords)
        updated = as_list(keywords[self.operator.updates]) if self.operator.updates else []
        # For each output of an update, the position of the input that it starts from.
        self.inputs_updated = [position for position, t in enumerate(self.inputs) if any(t is u for u in updated)]
        self.sizes = self.operator.sizes(**keywords) if self.operator.sizes else None
        count = 0 if self.sizes is None else TensorType(self.sizes.shape).concrete_shape[0]
        self.size_symbols = [SizeVar(f"size{position}", "int32") for position in range(count)]
        result = self.apply(arguments, form.attributes, self.size_symbols)
        is_view = self.operator.is_view
        self.is_view = is_view(keywords) if callable(is_view) else is_view
        self.is_tuple = isinstance(result, list | tuple)
        self.outputs: list[Tensor] = as_list(result)
        self.requirements: list[Requirement] = list(self.outputs[0].op.requirements) if self.outputs else []
        self.requirements += _against_overflow(form.op.name, self.outputs)

    def apply(self, arguments: Sequence[object], attributes: Arguments, sizes: Sequence[Size]) -> Any:
        """Call the definition on other tensors."""
        keywords = _keywords(self.operator, arguments, attributes)
        return self.operator.define(**keywords, **({"sizes": sizes} if self.operator.sizes else {}))

    def inputs_read_by(self, tensors: Sequence[Tensor]) -> list[int]:
        """Return the positions of the inputs whose values `tensors` need. Of the others they use the shape at most."""
        reached = set(post_order_ops([tensor.op for tensor in tensors]))
        return [position for position, tensor in enumerate(self.inputs) if tensor.op in reached]

    @cached_property
    def inputs_read(self) -> list[int]:
        return self.inputs_read_by(self.outputs)


@lru_cache(maxsize=2048)
def define(form: Form) -> Definition:
    try:
        return Definition(form)
    except TVMError:
        raise
    except (TypeError, ValueError, IndexError) as error:
        # Attributes come from users and from model files.
        raise TVMTypeError(f"{form.op.name} cannot take the attributes {form.attributes}: {error}") from error


class Application:
    """A definition at one place in a graph. `originals` gives the graph's size for each symbol of the definition."""

    def __init__(self, op: Op, types: Sequence[Type], attributes: Arguments, new_symbol: Callable[[], Var]) -> None:
        renaming = Renaming()
        arguments = tuple(_argument_spec(op, kind, renaming) for kind in types)
        renamed = {name: map_sizes(value, renaming.expression) for name, value in attributes.items()}
        self.definition = define(Form(op, arguments, value_key(tuple(renamed.items())), renamed))
        self.sized_by_values = [new_symbol() for _ in self.definition.size_symbols]
        self.originals = renaming.originals | dict(zip(self.definition.size_symbols, self.sized_by_values))

    def size(self, size: PrimExpr) -> PrimExpr:
        """Translate a size of the definition into the graph's symbols."""
        return replace_symbols(size, self.originals) if self.originals else size

    def result_type(self) -> Type:
        fields = [TensorType(map(self.size, output.shape), output.dtype) for output in self.definition.outputs]
        return TupleType(fields) if self.definition.is_tuple else fields[0]

    def requirements(self) -> list[Requirement]:
        sizes = self.originals
        return [(substitute(test, sizes), substitute(text, sizes)) for test, text in self.definition.requirements]

"""The kinds of operation: inputs, element-by-element definitions, recurrences, and loop IR given whole."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.expr import PrimExpr, ProducerLoad, Reduce, Var
from tvmlite._core.ir.iteration import CommReducer, IterVar, Range
from tvmlite._core.ir.node import Node, children_of
from tvmlite._core.ir.stmt import Stmt
from tvmlite._core.ir.walk import collect, contains, rewrite, substitute
from tvmlite._te.tensor import Attributes, Operation, Tensor


def data_axis(name: str, extent: PrimExpr) -> IterVar:
    """Return an axis from 0 whose iterations are independent."""
    return IterVar(Range.from_min_extent(0, extent), name, IterVar.DataPar)


class PlaceholderOp(Operation):
    """An input of the kernel, or the state of a scan."""

    _is_variable = True

    def __init__(self, name: str, shape: list[PrimExpr], dtype: str) -> None:
        super().__init__(name, "", None, [shape], [dtype])

    @property
    def shape(self) -> list[PrimExpr]:
        return list(self.shapes[0])

    @property
    def dtype(self) -> str:
        return self.dtypes[0]


class ComputeOp(Operation):
    """Tensors whose element at `axis` is given by `body`, one expression for each."""

    # The changes of variables by which primitives made this operation from the user's.
    substitutions: tuple[dict[Var, PrimExpr], ...] = ()
    _scalars: Mapping[Var, PrimExpr] = {}

    def __init__(
        self, name: str, tag: str, attrs: Attributes, axis: Sequence[IterVar], body: Sequence[PrimExpr],
        predicate: PrimExpr | None = None,
    ) -> None:  # fmt: skip
        _check_body(name, body)
        shape = [variable.dom.extent for variable in axis]
        super().__init__(name, tag, attrs, [shape] * len(body), [value.dtype for value in body])
        self._axis, self._body = tuple(axis), tuple(body)
        # A schedule may round a shape up. The elements where this is false are padding, which nothing reads.
        self.predicate = predicate
        self._inputs: list[Tensor] | None = None

    @property
    def axis(self) -> list[IterVar]:
        return list(self._axis)

    @property
    def reduce_axis(self) -> list[IterVar]:
        return self._body[0].axis if isinstance(self._body[0], Reduce) else []

    @property
    def is_reduction(self) -> bool:
        return isinstance(self._body[0], Reduce)

    @property
    def body(self) -> list[PrimExpr]:
        return list(self._body)

    @property
    def intrinsic_scalars(self) -> Mapping[Var, PrimExpr]:
        """The values of the sizes and scalar parameters of the tensor intrinsic that this calls, if any."""
        return self._scalars

    @property
    def input_tensors(self) -> list[Tensor]:
        if self._inputs is None:
            self._inputs = list(dict.fromkeys(load.producer for load in collect(self._body, ProducerLoad)))
        return list(self._inputs)

    def root_axes(self) -> list[IterVar]:
        return [*self._axis, *self.reduce_axis]

    def _structure(self) -> object:
        return self._axis, self._body, self.predicate, super()._structure()

    def _derive_from(self, source: "ComputeOp", values: Mapping[Var, PrimExpr]) -> None:
        self.substitutions = (*source.substitutions, dict(values))

    def in_own_axes(self, expr: PrimExpr) -> PrimExpr:
        """Return `expr`, which is in terms of the axes that the user's operation has, in terms of these."""
        return reduce(substitute, self.substitutions, expr)

    def _with_inputs(self, replace: Callable[[Tensor], Tensor]) -> "ComputeOp":
        return self._with_loads(lambda load: ProducerLoad(replace(load.producer), load.indices))

    def _with_loads(self, redirect: Callable[[ProducerLoad], PrimExpr | None]) -> "ComputeOp":
        def keep_axis(node: Node) -> Node | None:
            # The stage knows its axes by identity, so an extent that is read from a tensor stays as it is.
            return node if isinstance(node, IterVar) else None

        twin = self._copy()
        twin._body = tuple(rewrite(value, (ProducerLoad, IterVar), redirect, keep_axis) for value in self._body)
        twin._inputs = None
        return twin


def substitute_body(body: Sequence[PrimExpr], values: dict[Var, PrimExpr]) -> list[PrimExpr]:
    """Substitute in the values of a compute, so that those of a reduction still share their operands."""
    first = substitute(body[0], values)
    if not isinstance(first, Reduce):
        return [first, *(substitute(value, values) for value in body[1:])]
    return like_reduction(body, first.source, first.axis, first.condition, first.init, first.combiner)


def like_reduction(
    body: Sequence[Any],
    source: Sequence[PrimExpr],
    axis: Sequence[IterVar],
    where: PrimExpr | None,
    init: Sequence[PrimExpr],
    combiner: CommReducer | None = None,
) -> list[PrimExpr]:
    """Return the results that `body` takes from its reducer, for other operands, and perhaps another `combiner`."""
    return [Reduce(combiner or body[0].combiner, source, axis, where, value.value_index, init) for value in body]


def _check_body(name: str, body: Sequence[PrimExpr]) -> None:
    if not body:
        raise TVMValueError(f"compute {name!r} must give at least one value")
    for value in body:
        if value.type.is_handle:
            raise TVMTypeError(f"compute {name!r} must give numbers, got {value!r}")
        if any(contains(part, Reduce) for part in children_of(value)):
            raise TVMValueError(
                f"compute {name!r}: a reduction must be the whole body; give it a compute of its own and read that"
            )
    has_reduction = any(isinstance(value, Reduce) for value in body)
    if has_reduction and not all(_is_one_reduction(body[0], value) for value in body):
        raise TVMValueError(f"compute {name!r}: the values of a reduction must all come from one call of its reducer")


def _is_one_reduction(a: PrimExpr, b: PrimExpr) -> bool:
    these, those = children_of(a), children_of(b)
    return isinstance(b, Reduce) and len(these) == len(those) and all(map(Node.same_as, these, those))


class TensorComputeOp(ComputeOp):
    """A compute that calls a tensor intrinsic directly. The intrinsic covers the last axes of each kind."""

    intrin: Any  # a TensorIntrin, which is defined above this module
    _intrinsic_axes: list[IterVar]


class ScanOp(Operation):
    """A recurrence along axis 0: `init` gives the first steps of each state, and `update` every later one."""

    def __init__(
        self, name: str, tag: str, attrs: Attributes, axis: IterVar, init: list[Tensor], update: list[Tensor],
        state_placeholder: list[Tensor], inputs: list[Tensor],
    ) -> None:  # fmt: skip
        shapes, dtypes = [state.shape for state in state_placeholder], [state.dtype for state in state_placeholder]
        super().__init__(name, tag, attrs, shapes, dtypes)
        self.scan_axis, self.init, self.update = axis, init, update
        self.state_placeholder, self.inputs = state_placeholder, inputs

    @property
    def input_tensors(self) -> list[Tensor]:
        return list(dict.fromkeys([*self.init, *self.update, *self.state_placeholder]))

    def root_axes(self) -> list[IterVar]:
        return [self.scan_axis]

    def _declared(self) -> list[Tensor]:
        return self.state_placeholder

    def _structure(self) -> object:
        return self.scan_axis, self.init, self.update, super()._structure()

    def _with_inputs(self, replace: Callable[[Tensor], Tensor]) -> "ScanOp":
        twin = self._copy()
        twin.init, twin.update = list(map(replace, self.init)), list(map(replace, self.update))
        return twin


class ExternOp(Operation):
    """A statement that reads `inputs` and writes its outputs through buffers that stand for them."""

    def __init__(
        self, name: str, tag: str, attrs: Attributes, inputs: Sequence[Tensor], input_placeholders: Sequence[Buffer],
        output_placeholders: Sequence[Buffer], body: Stmt,
    ) -> None:  # fmt: skip
        self.inputs, self.body = list(inputs), body
        self.input_placeholders, self.output_placeholders = list(input_placeholders), list(output_placeholders)
        shapes = [buffer.shape for buffer in output_placeholders]
        super().__init__(name, tag, attrs, shapes, [buffer.dtype for buffer in output_placeholders])

    @property
    def input_tensors(self) -> list[Tensor]:
        # The body may also read a tensor that it captured.
        return list(dict.fromkeys([*self.inputs, *(load.producer for load in collect(self.body, ProducerLoad))]))

    def _structure(self) -> object:
        return self.inputs, self.input_placeholders, self.output_placeholders, self.body, super()._structure()

    def _with_inputs(self, replace: Callable[[Tensor], Tensor]) -> "ExternOp":
        twin = self._copy()
        twin.inputs = [replace(tensor) for tensor in self.inputs]
        return twin


class HybridOp(ExternOp):
    """Tensors that a hybrid script writes. `axis` holds its loops, outermost and earliest first."""

    axis: list[IterVar]

    def root_axes(self) -> list[IterVar]:
        return list(self.axis)

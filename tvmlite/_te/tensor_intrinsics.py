"""Tensor intrinsics: a small computation, and the user's own code for it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.buffer import Buffer, decl_buffer
from tvmlite._core.ir.expr import PrimExpr, ProducerLoad, Reduce, Var
from tvmlite._core.ir.iteration import IterVar, Range
from tvmlite._core.ir.operators import as_expr, as_index
from tvmlite._core.ir.protocols import ExprLike
from tvmlite._core.ir.stmt import Stmt, as_stmt
from tvmlite._core.ir.walk import rewrite, substitute
from tvmlite._core.portable import Immutable
from tvmlite._te.operations import ComputeOp, PlaceholderOp, TensorComputeOp, like_reduction
from tvmlite._te.tensor import Attributes, Tensor, TensorSlice, as_list, check_callable


class TensorIntrin(Immutable):
    """Code that computes `op` on `buffers`: its inputs' first, then its outputs'."""

    def __init__(
        self, name: str, op: ComputeOp, buffers: list[Buffer], scalar_params: list[Var], code: Sequence[Stmt | None]
    ) -> None:
        self.name, self.op, self.inputs = name, op, op.input_tensors
        self.buffers, self.scalar_params = buffers, scalar_params
        self.body, self.reduce_init, self.reduce_update = code

    def __call__(self, *args: ExprLike, reduce_axis: IterVar | Sequence[IterVar] = ()) -> "TensorIntrinCall":
        """Apply the intrinsic to slices of tensors and to scalars, as the body of a `te.compute`."""
        slices = [argument for argument in args if isinstance(argument, TensorSlice)]
        scalars = [as_expr(argument) for argument in args if not isinstance(argument, TensorSlice)]
        if (len(slices), len(scalars)) != (len(self.inputs), len(self.scalar_params)):
            raise TVMValueError(
                f"intrinsic {self.name!r} takes {len(self.inputs)} slices and {len(self.scalar_params)} scalars, "
                f"got {len(slices)} and {len(scalars)}"
            )
        return TensorIntrinCall(self, slices, scalars, as_list(reduce_axis))

    def __repr__(self) -> str:
        return f"TensorIntrin({self.name!r})"


class TensorIntrinCall:
    """An intrinsic with its arguments. It becomes an ordinary definition whose inner axes are already tensorized."""

    def __init__(
        self, intrin: TensorIntrin, slices: list[TensorSlice], scalars: list[PrimExpr], reduce_axis: list[IterVar]
    ) -> None:
        self.intrin, self.reduce_axis, self.scalar_inputs = intrin, reduce_axis, scalars
        self.tensors = [part.tensor for part in slices]
        self.regions = [_region_of(part) for part in slices]

    def _as_operation(
        self, name: str, tag: str, attrs: Attributes, outer: list[IterVar], inner: list[IterVar]
    ) -> TensorComputeOp:
        pattern = self.intrin.op
        values: dict[Var, PrimExpr] = dict(zip(self.intrin.scalar_params, self.scalar_inputs))
        for formal, region in zip(self.intrin.inputs, self.regions):
            self._bind_sizes(formal, [part.extent for part in region], values)
        self._bind_sizes(pattern.output(0), [axis.dom.extent for axis in inner], values)
        scalars = dict(values)
        positions = _aligned_right([axis.var for axis in inner], len(pattern.axis), 0)
        values.update(zip((axis.var for axis in pattern.axis), positions))
        inner_reduce = [
            IterVar(substitute(axis.dom, scalars), axis.var.name, IterVar.CommReduce) for axis in pattern.reduce_axis
        ]
        values.update((old.var, new.var) for old, new in zip(pattern.reduce_axis, inner_reduce))

        def actual(expr: PrimExpr) -> PrimExpr:
            return substitute(rewrite(expr, ProducerLoad, self._read_slice), values)

        first = pattern.body[0]
        if isinstance(first, Reduce):
            source, init = [actual(value) for value in first.source], [actual(value) for value in first.init]
            body = like_reduction(
                pattern.body, source, [*self.reduce_axis, *inner_reduce], actual(first.condition), init
            )
        elif self.reduce_axis:
            raise TVMValueError(f"compute {name!r} gives a reduce_axis, but {self.intrin.name!r} is not a reduction")
        else:
            body = [actual(value) for value in pattern.body]
        op = TensorComputeOp(name, tag, attrs, [*outer, *inner], body)
        op.intrin, op._intrinsic_axes, op._scalars = self.intrin, [*inner, *inner_reduce], scalars
        return op

    def _bind_sizes(self, formal: Tensor, extents: list[PrimExpr], values: dict[Var, PrimExpr]) -> None:
        """Match the shape of one of the intrinsic's tensors with the last of `extents`."""
        rank = max(formal.ndim, len(extents))
        for size, extent in zip(_aligned_right(formal.shape, rank, 1), _aligned_right(extents, rank, 1)):
            if isinstance(size, Var):
                size = values.setdefault(size, extent)
            if not Analyzer().can_prove_equal(size, extent):
                raise TVMValueError(
                    f"intrinsic {self.intrin.name!r} needs the shape {formal.shape} for {formal.name!r}, got {extents}"
                )

    def _read_slice(self, load: ProducerLoad) -> PrimExpr:
        position = self.intrin.inputs.index(load.producer)
        tensor, region = self.tensors[position], self.regions[position]
        if tensor.dtype != load.dtype:
            raise TVMTypeError(
                f"intrinsic {self.intrin.name!r} reads {load.dtype}, but {tensor.name!r} is {tensor.dtype}"
            )
        offsets = _aligned_right(load.indices, len(region), 0)
        return tensor(*(part.min + offset for part, offset in zip(region, offsets)))


def _aligned_right(indices: Sequence[PrimExpr], length: int, filler: int) -> list[PrimExpr]:
    """Return the last `length` of `indices`, with `filler` in front where they are too few."""
    return [*[as_index(filler)] * length, *indices][len(indices) :]


def _region_of(part: TensorSlice) -> list[Range]:
    region = []
    indices = (*part.indices, *[slice(None)] * (part.tensor.ndim - len(part.indices)))
    for index, size in zip(indices, part.tensor.shape):
        if not isinstance(index, slice):
            region.append(Range.from_min_extent(index, 1))
            continue
        if index.step is not None:
            raise TVMValueError(f"a slice of {part.tensor.name!r} for an intrinsic cannot have a step")
        span = Range(0 if index.start is None else index.start, size if index.stop is None else index.stop)
        region.append(Range.from_min_extent(span.min, Analyzer().simplify(span.extent)))
    return region


def as_binds(binds: object) -> Mapping[Tensor, Buffer]:
    """Return the user's map from tensors to buffers, which is empty for None."""
    if not isinstance(binds, Mapping | None):
        raise TVMTypeError(f"binds must be a dictionary from tensors to buffers, got {type(binds).__name__}")
    for tensor, buffer in (binds or {}).items():
        if not isinstance(tensor, Tensor) or not isinstance(buffer, Buffer):
            raise TVMTypeError(f"binds must map a tensor to a buffer, got {tensor!r} to {type(buffer).__name__}")
    return binds or {}


def decl_tensor_intrin(
    op: ComputeOp,
    fcompute: Callable[..., object],
    name: str = "tensor_intrin",
    binds: Mapping[Tensor, Buffer] | None = None,
    scalar_params: Sequence[Var] | None = None,
    default_buffer_params: Mapping[str, Any] | None = None,
) -> TensorIntrin:
    """Declare that the code from `fcompute(ins, outs)` computes `op`, so that `tensorize` can put it in place of loops.

    `fcompute` returns a body, or (body, reset, update) to serve inside a reduction loop. Without a reset, the body
    runs first and the update after. `binds` gives the buffers of `op`'s tensors; others are compact.
    """
    if not isinstance(op, ComputeOp):
        raise TVMTypeError(f"intrinsic {name!r} needs the op of a te.compute, got {type(op).__name__}")
    check_callable(name, "fcompute", fcompute)
    inputs, scalars, binds = op.input_tensors, list(scalar_params or ()), as_binds(binds)
    buffers = []
    for tensor in [*inputs, *op.all_outputs()]:
        if tensor in inputs and not isinstance(tensor.op, PlaceholderOp):
            raise TVMValueError(f"intrinsic {name!r} must read placeholders only, but {tensor.name!r} is computed")
        buffer = binds.get(tensor)
        if buffer is None:
            buffer = decl_buffer(tensor.shape, tensor.dtype, tensor.name, **(default_buffer_params or {}))
        if buffer.dtype != tensor.dtype or len(buffer.shape) != tensor.ndim:
            raise TVMValueError(
                f"intrinsic {name!r}: {tensor.name!r} is {tensor.dtype}{tensor.shape}, "
                f"got a buffer of {buffer.dtype}{buffer.shape}"
            )
        buffers.append(buffer)
    ins, outs = buffers[: len(inputs)], buffers[len(inputs) :]
    takes_scalars = scalars and len(inspect.signature(fcompute).parameters) != 2
    parts = as_list(fcompute(ins, outs, scalars) if takes_scalars else fcompute(ins, outs))
    if not 1 <= len(parts) <= 3 or all(part is None for part in parts):
        raise TVMValueError(f"intrinsic {name!r}: its function must return a body, or (body, reset, update)")
    code = [None if part is None else as_stmt(part) for part in (*parts, None, None)[:3]]
    return TensorIntrin(name, op, buffers, scalars, code)

"""The functions that declare variables, axes and tensors."""

import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.buffer import Buffer, as_shape, decl_buffer
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import IntImm, PrimExpr, SizeVar, Var
from tvmlite._core.ir.iteration import Domain, IterVar
from tvmlite._core.ir.operators import as_expr
from tvmlite._core.ir.protocols import DTypeLike, IndicesLike
from tvmlite._core.ir.stmt import Stmt, as_stmt
from tvmlite._te.operations import ComputeOp, ExternOp, PlaceholderOp, ScanOp, data_axis
from tvmlite._te.tags import current_tag
from tvmlite._te.tensor import Attributes, Results, Tensor, as_list, check_callable
from tvmlite._te.tensor_intrinsics import TensorIntrinCall


def var(name: str = "tindex", dtype: str = "int32", span: None = None) -> Var:
    """Declare a variable: a symbolic size, or a scalar argument."""
    return Var(name, dtype)


def size_var(name: str = "size", dtype: str = "int32", span: None = None) -> Var:
    """Declare a variable that is at least 0."""
    return SizeVar(name, dtype)


def reduce_axis(dom: Domain, name: str = "rv", thread_tag: str = "", span: None = None) -> IterVar:
    """Declare an axis to reduce over, from `dom[0]` up to `dom[1]`, which is left out."""
    if dom is None:
        raise TVMTypeError(f"the reduction axis {name!r} needs a domain (begin, end), got None")
    return IterVar(dom, name, IterVar.CommReduce, thread_tag)


def thread_axis(dom: Domain | str | None = None, tag: str = "", name: str = "", span: None = None) -> IterVar:
    """Name a GPU thread for `Stage.bind`, by a tag such as "blockIdx.x", "threadIdx.y" or "vthread"."""
    if isinstance(dom, str):
        tag, dom = dom, None
    return IterVar(dom, name or tag, IterVar.ThreadIndex, tag)


def placeholder(shape: IndicesLike, dtype: DTypeLike | None = None, name: str = "placeholder") -> Tensor:
    """Declare an input tensor. The default `dtype` is float32."""
    return PlaceholderOp(name, as_shape(shape, name), get_dtype("float32" if dtype is None else dtype).name).output(0)


def compute(
    shape: IndicesLike,
    fcompute: Callable[..., object],
    name: str = "compute",
    tag: str = "",
    attrs: Attributes = None,
    varargs_names: Sequence[str] | None = None,
) -> Results:
    """Declare the tensor whose element at (i, j, ...) is `fcompute(i, j, ...)`. A tuple gives a tuple of tensors."""
    tag, extents = current_tag(tag), as_shape(_truncated(shape), name)
    names = _axis_names(name, fcompute, len(extents), varargs_names)
    axes = [data_axis(axis_name, extent) for axis_name, extent in zip(names, extents)]
    body = fcompute(*(axis.var for axis in axes))
    if isinstance(body, TensorIntrinCall):
        inner = [data_axis(f"ax{n}", extent) for n, extent in enumerate(extents[len(axes) :])]
        op: ComputeOp = body._as_operation(name, tag, attrs, axes, inner)
    elif len(axes) == len(extents):
        op = ComputeOp(name, tag, attrs, axes, [as_expr(value) for value in as_list(body)])
    else:
        raise TVMValueError(
            f"compute {name!r} has {len(extents)} dimensions, but its function takes {len(axes)} indices"
        )
    return op.output(0) if op.num_outputs == 1 else tuple(op.all_outputs())


def _truncated(shape: Any) -> Any:
    """Apply `int` to each float of a shape, as TVM does, since scripts write a size as `n / 32`."""
    if not isinstance(shape, list | tuple | float):
        return shape
    return [int(size) if isinstance(size, float) and math.isfinite(size) else size for size in as_list(shape)]


def _axis_names(
    name: str, fcompute: Callable[..., object], rank: int, varargs_names: Sequence[str] | None
) -> list[str]:
    check_callable(name, "fcompute", fcompute)
    if isinstance(fcompute, FunctionType):
        code = fcompute.__code__
        names, takes_more = list(code.co_varnames[: code.co_argcount]), bool(code.co_flags & inspect.CO_VARARGS)
        required = len(names) - len(fcompute.__defaults__ or ())
    else:
        parameters = inspect.signature(fcompute).parameters.values()
        positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        names, takes_more = [p.name for p in positional], any(p.kind is p.VAR_POSITIONAL for p in parameters)
        required = sum(p.default is p.empty for p in positional)
    if required > rank:
        raise TVMValueError(f"compute {name!r} has {rank} dimensions, but its function takes {required} indices")
    if takes_more and len(names) < rank:
        if varargs_names is not None and len(names) + len(varargs_names) != rank:
            raise TVMValueError(f"compute {name!r} needs {rank - len(names)} varargs_names, got {len(varargs_names)}")
        names += varargs_names or [f"i{n}" for n in range(rank - len(names))]
    return names[:rank]


def _tensors(owner: str, role: str, value: object) -> list[Tensor]:
    tensors = as_list(value)
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise TVMTypeError(f"the {role} of {owner!r} must be tensors, got {type(tensor).__name__}")
    return tensors


def plainly_differ(these: Sequence[PrimExpr], those: Sequence[PrimExpr]) -> bool:
    """Return whether two shapes differ in rank or in a constant size."""
    return len(these) != len(those) or any(
        isinstance(a, IntImm) and isinstance(b, IntImm) and a.value != b.value for a, b in zip(these, those)
    )


def check_distinct_storage(bindings: Iterable[tuple[object, Buffer]], owner: str) -> None:
    """Refuse two tensors, among pairs of a tensor and its buffer, whose buffers have the same `data`."""
    tensor_of: dict[Var, object] = {}
    for tensor, buffer in bindings:
        if tensor_of.setdefault(buffer.data, tensor) is not tensor:
            raise TVMValueError(
                f"{owner} gives the storage of buffer {buffer.name!r} to two tensors, but each needs its own. "
                "To work in place, pass the same array for both when calling the kernel."
            )


def scan(
    init: Tensor | Sequence[Tensor],
    update: Tensor | Sequence[Tensor],
    state_placeholder: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor] | None = None,
    name: str = "scan",
    tag: str = "",
    attrs: Attributes = None,
) -> Results:
    """Declare a recurrence along axis 0.

    The first steps of each state are `init`. Every later one is `update`, which reads earlier steps through
    `state_placeholder`. Each of the three is a tensor, or a list with one for each state.
    """
    firsts, steps = _tensors(name, "init", init), _tensors(name, "update", update)
    states = _tensors(name, "state_placeholder", state_placeholder)
    if not 0 < len(firsts) == len(steps) == len(states):
        raise TVMValueError(
            f"scan {name!r} needs an init and an update for each state, got {len(firsts)} and {len(steps)} "
            f"for {len(states)}"
        )
    for first, step, state in zip(firsts, steps, states):
        if not isinstance(state.op, PlaceholderOp) or not state.ndim or not first.ndim:
            raise TVMValueError(f"scan {name!r}: the state {state.name!r} must be a placeholder with a time axis")
        if not first.dtype == step.dtype == state.dtype:
            raise TVMTypeError(f"scan {name!r}: the state is {state.dtype}, got {first.dtype} and {step.dtype}")
        for tensor, like in (first, firsts[0]), (step, states[0]), (state, states[0]):
            shape = [like.shape[0], *state.shape[1:]]
            if plainly_differ(tensor.shape, shape):
                raise TVMValueError(f"scan {name!r}: {tensor.name!r} must have the shape {shape}, got {tensor.shape}")
    axis = IterVar((firsts[0].shape[0], states[0].shape[0]), f"{name}.idx", IterVar.Ordered)
    sources = [] if inputs is None else _tensors(name, "inputs", inputs)
    return ScanOp(name, current_tag(tag), attrs, axis, firsts, steps, states, sources)._results()


def extern(
    shape: IndicesLike | Sequence[IndicesLike],
    inputs: Sequence[Tensor],
    fcompute: Callable[[list[Buffer], list[Buffer]], object],
    name: str = "extern",
    dtype: DTypeLike | Sequence[DTypeLike] | None = None,
    in_buffers: Buffer | Sequence[Buffer] | None = None,
    out_buffers: Buffer | Sequence[Buffer] | None = None,
    tag: str = "",
    attrs: Attributes = None,
) -> Results:
    """Declare tensors that the statement or call `fcompute(ins, outs)` writes, given buffers for both.

    `shape` is one shape or a list of them. `dtype` defaults to the common dtype of `inputs`.
    """
    sources = _tensors(name, "inputs", inputs)
    is_many = isinstance(shape, list | tuple) and bool(shape) and isinstance(shape[0], list | tuple)
    shapes = [as_shape(one, name) for one in (as_list(shape) if is_many else [shape])]
    ins = [decl_buffer(t.shape, t.dtype, t.name) for t in sources] if in_buffers is None else as_list(in_buffers)
    outs = _output_buffers(name, shapes, dtype, sources) if out_buffers is None else as_list(out_buffers)
    if (len(ins), len(outs)) != (len(sources), len(shapes)):
        raise TVMValueError(
            f"extern {name!r} has {len(sources)} inputs and {len(shapes)} outputs, "
            f"got {len(ins)} and {len(outs)} buffers"
        )
    for buffer in *ins, *outs:
        if not isinstance(buffer, Buffer):
            raise TVMTypeError(f"extern {name!r} needs buffers from decl_buffer, got {type(buffer).__name__}")
    check_distinct_storage(zip([*sources, *range(len(outs))], [*ins, *outs]), f"extern {name!r}")
    check_callable(name, "fcompute", fcompute)
    body = fcompute(list(ins), list(outs))
    if not isinstance(body, Stmt | PrimExpr):
        raise TVMValueError(
            f"extern {name!r}: its function must return a statement or a call, got {type(body).__name__}"
        )
    op = ExternOp(name, current_tag(tag), attrs, sources, ins, outs, as_stmt(body))
    op.shapes = shapes
    return op._results()


def _output_buffers(name: str, shapes: list[list[PrimExpr]], dtype: Any, inputs: list[Tensor]) -> list[Buffer]:
    if dtype is None:
        found = list(dict.fromkeys(tensor.dtype for tensor in inputs))
        if len(found) != 1:
            raise TVMValueError(f"extern {name!r} needs a dtype, since those of its inputs are {found}")
        dtype = found[0]
    dtypes = dtype if isinstance(dtype, list | tuple) else [dtype] * len(shapes)
    if len(dtypes) != len(shapes):
        raise TVMValueError(f"extern {name!r} has {len(shapes)} outputs, got {len(dtypes)} dtypes")
    return [decl_buffer(shape, element, name) for shape, element in zip(shapes, dtypes)]

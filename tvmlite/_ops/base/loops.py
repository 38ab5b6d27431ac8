"""Help for operators that are written as loops, because a sum of independent elements cannot express them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from tvmlite._core.arith.indices import product
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.expr import IntImm, PrimExpr
from tvmlite._core.ir.operators import as_index, cast, minimum
from tvmlite._core.ir.stmt import Stmt
from tvmlite._ops.base.registry import Scalar, Size
from tvmlite._ops.base.requirements import in_bounds_attrs
from tvmlite._ops.base.shapes import Coordinate, Index, flatten_index, simplify
from tvmlite._te import ir_builder
from tvmlite._te.declare import extern
from tvmlite._te.ir_builder import BufferVar, IRBuilder
from tvmlite._te.tensor import Tensor

# A task of fewer simple steps than this costs more to hand to a thread than it saves.
TASK_WORK = 20_000
# It takes the values so far and the next ones, one of each operand, and returns the new values so far.
Combine = Callable[[Sequence[PrimExpr], Sequence[PrimExpr]], Sequence[PrimExpr]]
# It emits loops, given a pointer to each input and to each output.
Write = Callable[[IRBuilder, list[BufferVar], list[BufferVar]], None]

_is_in_place = ContextVar("updates are in place", default=False)


def loop_stage(
    inputs: Sequence[Tensor],
    outputs: Sequence[tuple[Sequence[Size], str]],
    write: Write,
    name: str,
    in_bounds: bool = True,
) -> list[Tensor]:
    """Return the tensors of the given shapes and dtypes that `write(builder, inputs, outputs)` fills.

    It gets a pointer for each tensor, which takes a flat index. Its parallel and vector loops must be independent.
    Unless it is said to stay `in_bounds`, its accesses are checked.
    """
    distinct = list(dict.fromkeys(inputs))

    def body(ins: list[Buffer], outs: list[Buffer]) -> Stmt:
        ib = ir_builder.create()
        pointers = dict(zip(distinct, map(ib.buffer_ptr, ins)))
        write(ib, [pointers[tensor] for tensor in inputs], [ib.buffer_ptr(buffer) for buffer in outs])
        return ib.get()

    shapes, dtypes = [list(shape) for shape, _ in outputs], [dtype for _, dtype in outputs]
    attrs = (in_bounds_attrs() if in_bounds else {}) or {"independent": True}
    result = extern(shapes, distinct, body, name=name, dtype=dtypes, attrs=attrs)
    return [result] if isinstance(result, Tensor) else list(result)


def update_stage(
    originals: Sequence[Tensor],
    inputs: Sequence[Tensor],
    write: Write,
    name: str,
) -> list[Tensor]:
    """Return copies of `originals`, as `write(builder, inputs, copies)` leaves them."""
    copied = [] if _is_in_place.get() else originals

    def copy_and_write(ib: IRBuilder, pointers: list[BufferVar], outputs: list[BufferVar]) -> None:
        for original, source, output in zip(copied, pointers, outputs):
            with ib.for_range(0, product(original.shape)) as i:
                output[i] = source[i]
        write(ib, pointers[len(copied) :], outputs)

    return loop_stage([*copied, *inputs], [(tensor.shape, tensor.dtype) for tensor in originals], copy_and_write, name)


@contextmanager
def updating_in_place() -> Iterator[None]:
    """Make `update_stage` leave out the copy, for a kernel whose outputs hold the originals when it starts."""
    token = _is_in_place.set(True)
    try:
        yield
    finally:
        _is_in_place.reset(token)


class Cell:
    """A scalar variable that can be assigned. It ends up in a register."""

    def __init__(self, ib: IRBuilder, name: str, value: Scalar, dtype: str = "int64") -> None:
        self._ib, self._name, self._dtype = ib, name, dtype
        self._storage = ib.allocate(dtype, (1,), name=name, scope="local")
        self.set(value)

    @property
    def value(self) -> PrimExpr:
        """The value at the place where the expression is used."""
        return self._storage[0]

    def snapshot(self) -> PrimExpr:
        """Return the value at this place, which later assignments leave alone."""
        return self._ib.let(self._name, self.value)

    def set(self, value: Scalar) -> None:
        self._storage[0] = cast(value, self._dtype)

    def add(self, amount: Size) -> None:
        self.set(self.value + cast(amount, self._dtype))


class Rows(NamedTuple):
    """A tensor seen as rows along one axis: how many there are, and how far apart the elements of one lie."""

    total: PrimExpr
    stride: PrimExpr

    @classmethod
    def along(cls, shape: Sequence[PrimExpr], axis: int) -> "Rows":
        return cls(product([*shape[:axis], *shape[axis + 1 :]]), product(shape[axis + 1 :]))

    def start(self, row: PrimExpr, length: Size) -> PrimExpr:
        """Return the flat index at which `row` begins, in a tensor whose rows have `length` elements."""
        return row // self.stride * length * self.stride + row % self.stride


@contextmanager
def share_of(ib: IRBuilder, count: PrimExpr, work_each: Size) -> Iterator[tuple[PrimExpr, PrimExpr]]:
    """Run the body once for each share (begin, end) of `count` independent items, on threads if the work pays."""
    tasks = simplify(minimum(count, count * work_each // TASK_WORK + 1))
    if isinstance(tasks, IntImm) and tasks.value <= 1:
        with ib.new_scope():
            yield as_index(0), count
        return
    with ib.for_range(0, tasks, name="task", kind="parallel") as task:
        size, extra = count // tasks, count % tasks
        begin = ib.let("begin", task * size + minimum(task, extra))
        yield begin, ib.let("end", (task + 1) * size + minimum(task + 1, extra))


@contextmanager
def loop_nest(ib: IRBuilder, extents: Sequence[Size]) -> Iterator[Index]:
    """Run the body for each index of a shape, in row-major order."""
    with ExitStack() as loops:
        loops.enter_context(ib.new_scope())
        yield [loops.enter_context(ib.for_range(0, extent)) for extent in extents]


def at(index: Sequence[Coordinate], tensor: Tensor) -> PrimExpr:
    """Return where the storage of `tensor` holds the element `index`."""
    return flatten_index(index, tensor.shape)

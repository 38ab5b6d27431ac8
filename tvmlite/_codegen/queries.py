"""Questions about loop IR that both back ends ask."""

from collections.abc import Callable

from tvmlite._core.calls import MATH
from tvmlite._core.dtype import INT64, get_dtype
from tvmlite._core.errors import TVMTypeError
from tvmlite._core.expr import BufferLoad, Call, Constant, Let, PrimExpr, Ramp, Shuffle, StringImm, Var
from tvmlite._core.intrinsics import is_call, message, quoted
from tvmlite._core.node import Node, NodeMap, has_effects, is_pure
from tvmlite._core.operators import as_index, cast, is_const
from tvmlite._core.stmt import Allocate, AttrStmt, BufferStore, Stmt
from tvmlite._core.walk import collect, post_order


def imported_sources(body: Stmt, pragma: str) -> list[str]:
    """Return the distinct values of a pragma such as "import_c"."""
    values = [note.value for note in collect(body, AttrStmt) if note.attr_key == f"pragma_{pragma}"]
    for value in values:
        if not isinstance(value, StringImm):
            raise TVMTypeError(f"the pragma {pragma} takes source text, got {value!r}")
    return list(dict.fromkeys(value.value for value in values))


def written_storage(body: Stmt) -> dict[Var, None]:
    """Return the data variables of the stores in `body`, in order."""
    return dict.fromkeys([store.buffer.data for store in collect(body, BufferStore)])


def is_opaque(call: Call) -> bool:
    """Return whether this very call, its arguments aside, may write to any storage."""
    return call.name in ("tir.call_extern", "tir.call_llvm_intrin", "tir.tvm_call_packed")


def lanewise_arguments(call: Call) -> list[PrimExpr]:
    """Return the arguments of a lane-wise call, each in the call's type. A hand-made Call may have any."""
    if call._type.is_handle or call._type.is_float != (call.name.removeprefix("tir.") in MATH):
        raise TVMTypeError(f"{call.name} cannot give {call.dtype}")
    return [cast(argument, call._type) for argument in call.args]


def element_index(access: BufferLoad | BufferStore) -> PrimExpr:
    """Return the index of an access, counted in scalars even if the buffer's elements are vectors."""
    (index,), width = access.indices, get_dtype(access.buffer.dtype).lanes
    if width == 1:
        return index
    count = index._type.lanes
    if count == 1:
        return Ramp(index * width, 1, width)
    if isinstance(index, Ramp) and is_const(index.stride, 1):
        return Ramp(index.base * width, 1, width * count)
    lanes = range(width * count)
    starts = Shuffle([cast(index * width, INT64.with_lanes(count))], [lane // width for lane in lanes])
    return as_index(starts) + Ramp(as_index(0), 1, len(lanes)) % width


def out_of_memory(allocation: Allocate) -> PrimExpr:
    """Return the message for an allocation that fails."""
    extents = allocation.extents
    shape = " x ".join(f"{{{axis}}}" for axis in range(len(extents))) or "1"
    name = quoted(allocation.buffer_var.name)
    return message(f"out of memory: cannot allocate {shape} elements of {allocation.dtype} for {name}", *extents)


def needed_by_both(first: PrimExpr, second: PrimExpr, is_known: Callable[[Node], bool]) -> list[PrimExpr]:
    """Return what each branch of an `if_then_else` is certain to evaluate.

    Evaluating that before the branch keeps a chain of branches that share an operand from doubling at each link.
    """
    if isinstance(first, Constant) or isinstance(second, Constant) or has_effects(first) or has_effects(second):
        return []

    def is_boundary(node: Node) -> bool:
        return (
            not isinstance(node, PrimExpr) or type(node) is Let or is_call(node, "tir.if_then_else") or is_known(node)
        )

    in_first: NodeMap[bool] = NodeMap()
    for node in post_order(first, is_boundary):
        in_first[node] = True
    return [
        node
        for node in post_order(second, lambda node: node in in_first or is_boundary(node))
        if node in in_first and isinstance(node, PrimExpr) and not node._type.is_handle and not _is_trivial(node)
    ]


def _is_trivial(node: PrimExpr) -> bool:
    return not node._children or (node._type.is_index and is_pure(node) and not is_call(node, "tir.if_then_else"))

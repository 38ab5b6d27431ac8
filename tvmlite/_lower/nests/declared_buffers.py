"""Binding the buffers that an intrinsic or an extern operation declares to parts of real storage."""

from collections.abc import Callable, Sequence

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.errors import TVMError
from tvmlite._core.ir.buffer import Buffer, pointer_to
from tvmlite._core.ir.expr import Call, PrimExpr, Var
from tvmlite._core.ir.intrinsics import is_call, message, quoted
from tvmlite._core.ir.node import children_of, with_children
from tvmlite._core.ir.operators import as_index, is_const
from tvmlite._core.ir.stmt import AssertStmt, Stmt
from tvmlite._core.ir.walk import rewrite, substitute, uses
from tvmlite._lower.nests.plan import Element


class Binding:
    """Gives values to the variables in declared buffers, and checks whatever else they declare."""

    def __init__(
        self, owner: str, analyzer: Analyzer, refuse: Callable[[str], TVMError], is_free: Callable[[Var], bool],
        values: dict[Var, PrimExpr] | None = None,
    ) -> None:  # fmt: skip
        self.owner, self.analyzer, self.refuse, self.is_free = owner, analyzer, refuse, is_free
        self.values = dict(values or {})
        self._storage: dict[Var, tuple[Buffer, PrimExpr]] = {}
        self._unit_strides: list[tuple[PrimExpr, PrimExpr]] = []
        # What was declared, what is so, a condition under which they may differ, and words for the message.
        self._claims: list[tuple[PrimExpr, PrimExpr, PrimExpr | bool, str]] = []
        self._checks: list[tuple[PrimExpr, PrimExpr]] = []

    def _match(self, declared: PrimExpr, actual: PrimExpr, what: str, excuse: PrimExpr | bool = False) -> None:
        if declared is actual:
            return
        if isinstance(declared, Var) and declared not in self.values and self.is_free(declared):
            self.values[declared] = actual
        else:
            self._claims.append((declared, actual, excuse, what))

    def bind(self, declared: Buffer, corner: Element, axes: Sequence[int | None], extents: Sequence[PrimExpr]) -> None:
        """Make `declared` a view of the buffer of `corner`, from that element on.

        Its dimension n has `extents[n]` elements along dimension `axes[n]` of that buffer, or one element and no axis.
        """
        parent, origin = corner
        subject = f"buffer {quoted(declared.name)} for {quoted(parent.name)}"
        if declared.dtype != parent.dtype or len(declared.shape) != len(extents):
            shapes = f"{declared.dtype}{declared.shape}, got {parent.dtype}{list(extents)}"
            raise self.refuse(f"{self.owner} declares {subject.format()} as {shapes}")
        strides = parent.all_strides()
        for n, (size, stride, axis, extent) in enumerate(zip(declared.shape, declared.all_strides(), axes, extents)):
            self._match(size, extent, f"the size of dimension {n} of {subject}")
            actual = as_index(1) if axis is None else strides[axis]
            # No access uses the stride of a dimension of one element, so it is never checked.
            if is_const(extent, 1):
                self._unit_strides.append((stride, actual))
            elif declared.strides:
                self._match(stride, actual, f"the stride of dimension {n} of {subject}", extent <= 1)
            else:
                what = f"the stride of dimension {n} of {subject} (compact, since it has no strides)"
                self._claims.append((stride, actual, extent <= 1, what))
        offset = self.analyzer.simplify(parent.flat_offset(origin))
        if isinstance(declared.elem_offset, Var):
            self._match(declared.elem_offset, offset, f"the elem_offset of {subject}")
            if declared.offset_factor > 1:
                what = f"the elem_offset of {subject}, modulo its offset_factor {declared.offset_factor},"
                self._claims.append((as_index(0), offset % declared.offset_factor, False, what))
            self._storage[declared.data] = parent, as_index(0)
        else:
            self._storage[declared.data] = parent, offset - declared.elem_offset

    def _settle(self) -> None:
        for stride, actual in self._unit_strides:
            if isinstance(stride, Var) and self.is_free(stride):
                self.values.setdefault(stride, actual)
        for declared, actual, excuse, what in self._claims:
            expected, found = (self.analyzer.simplify(substitute(side, self.values)) for side in (declared, actual))
            holds = self.analyzer.simplify(expected.equal(found) | excuse)
            template = f"declares {what} as {{0}}, but it is {{1}}"
            if is_const(holds, 0):
                raise self.refuse(f"{self.owner} {template.format(expected, found)}")
            if not is_const(holds, 1):
                owner = self.owner.replace("{", "{{").replace("}", "}}")
                self._checks.append((holds, message(f"{owner} {template}", expected, found)))
        self._unit_strides, self._claims = [], []

    def apply(self, body: Stmt, unbound: set[Var] | None = None) -> Stmt:
        """Return `body` on the real storage, after the checks that wait for sizes, except those that need `unbound`."""
        self._settle()

        def relocate(buffer: Buffer) -> Buffer | None:
            if buffer.data not in self._storage:
                return None
            parent, shift = self._storage[buffer.data]
            return with_children(buffer, (parent.data, buffer.elem_offset + shift, *children_of(buffer)[2:]))

        # What is left of a declared `data` after that is a bare pointer, which must carry the shift itself.
        pointers = {
            data: parent.data if is_const(shift, 0) else pointer_to(parent.dtype, parent.data, shift)
            for data, (parent, shift) in self._storage.items()
        }
        body = substitute(substitute(rewrite(body, Buffer, relocate), self.values), pointers)
        body = rewrite(body, Call, _joined_offsets)
        for condition, text in reversed(self._checks):
            if not unbound or not uses(condition, unbound):
                body = AssertStmt(condition, text, body)
        return body


def _joined_offsets(call: Call) -> PrimExpr | None:
    """Return an offset from a pointer that is itself an offset as one offset."""
    if not is_call(call, "tir.tvm_access_ptr") or not is_call(call.args[1], "tir.tvm_access_ptr"):
        return None
    (dtype, _, offset), (inner_dtype, data, shift) = children_of(call), children_of(call.args[1])
    return pointer_to(dtype.value, data, shift + offset) if dtype is inner_dtype else None

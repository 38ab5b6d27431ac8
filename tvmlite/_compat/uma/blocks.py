"""A view of loop IR as TensorIR's blocks, for passes that only read them.

A block is an `AttrStmt` with the key "block", which tvmlite can print and lower. The walks here show it as a `Block`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from tvmlite._core.errors import TVMAttributeError, TVMTypeError, TVMValueError
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.expr import BufferLoad
from tvmlite._core.ir.function import PrimFunc
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._core.ir.iteration import IterVar, Range
from tvmlite._core.ir.node import children_of
from tvmlite._core.ir.stmt import AttrStmt, BufferStore, For, Stmt
from tvmlite._core.ir.walk import collect, rewrite
from tvmlite._core.transform import stmt_functor
from tvmlite._core.transform.stmt_functor import Callback

_KEY = "block"


def block(name: str, axes: Sequence[IterVar], body: Stmt) -> Stmt:
    return AttrStmt(tuple(axes), _KEY, name, body)


def _is_block(node: object) -> bool:
    return isinstance(node, AttrStmt) and node.attr_key == _KEY


def without_blocks(body: Stmt) -> Stmt:
    return rewrite(body, AttrStmt, lambda node: node.body if _is_block(node) else None)


class BufferRegion(NamedTuple):
    buffer: Buffer
    region: list[Range]


@dataclass(frozen=True)
class Block:
    """The statement that computes one element of a tensor, or one step of its reduction."""

    _statement: Any

    @property
    def name_hint(self) -> str:
        return self._statement.value.value

    @property
    def iter_vars(self) -> list[IterVar]:
        return list(self._statement.node)

    @property
    def body(self) -> Stmt:
        return self._statement.body

    @property
    def writes(self) -> list[BufferRegion]:
        return _regions(collect(self.body, BufferStore))

    @property
    def reads(self) -> list[BufferRegion]:
        written = {region.buffer for region in self.writes}
        return _regions(load for load in collect(self.body, BufferLoad) if load.buffer not in written)

    def same_as(self, other: object) -> bool:
        return self == other

    def __repr__(self) -> str:
        return repr(self._statement)


def _regions(accesses: Iterable[BufferLoad | BufferStore]) -> list[BufferRegion]:
    """Return a region for each buffer: the element of its only access, or else all of it."""
    regions: dict[Buffer, list[Range]] = {}
    for access in accesses:
        element = [Range.from_min_extent(index, 1) for index in access.indices]
        regions[access.buffer] = list(map(Range, access.buffer.shape)) if access.buffer in regions else element
    return [BufferRegion(*pair) for pair in regions.items()]


def _shown(node: Any) -> Any:
    return Block(node) if _is_block(node) else node


def _stored(value: Any) -> Any:
    return value._statement if isinstance(value, Block) else value


def post_order_visit(stmt: Any, fvisit: Callback) -> None:
    """Call `fvisit` once on each statement, block and expression of `stmt`, children first."""
    stmt_functor.post_order_visit(_stored(stmt), lambda node: fvisit(_shown(node)))


def ir_transform(
    stmt: Any, preorder: Callback | None, postorder: Callback | None, only_enable: Iterable[str] | None = None
) -> Any:
    """Return `stmt` with nodes replaced by what the callbacks return for them. `only_enable` may list "tir.Block"."""
    classes = [str(name).removeprefix("tir.") for name in only_enable or ()]

    def adapted(callback: Callback | None) -> Callback | None:
        def call(node: Any) -> object:
            shown = _shown(node)
            if callback is None or (classes and isinstance(node, AttrStmt) and type(shown).__name__ not in classes):
                return None
            return _stored(callback(shown))

        return callback and call

    enabled = [f"tir.{'AttrStmt' if name == 'Block' else name}" for name in classes]
    return stmt_functor.ir_transform(_stored(stmt), adapted(preorder), adapted(postorder), enabled)


class Schedule:
    """Finds the blocks of a function and their loops. What it returns needs no `get`, and is unchanged by it."""

    def __init__(self, mod: PrimFunc | IRModule, **options: object) -> None:
        if not isinstance(mod, PrimFunc | IRModule):
            raise TVMTypeError(f"tir.Schedule takes a PrimFunc or an IRModule, got {type(mod).__name__}")
        self.mod = IRModule({"main": mod}) if isinstance(mod, PrimFunc) else mod

    def get_block(self, name: str, func_name: str = "main") -> Block:
        """Return the one block of this name."""
        blocks = [Block(node) for node in collect(self.mod[func_name].body, AttrStmt) if _is_block(node)]
        found = [candidate for candidate in blocks if candidate.name_hint == name]
        if len(found) != 1:
            raise TVMValueError(f"expected one block named {name!r}, got the blocks {[b.name_hint for b in blocks]}")
        return found[0]

    def get_loops(self, block: Block | str) -> list[For]:
        """Return the loops around a block, from the outermost on."""
        node = _stored(self.get_block(block) if isinstance(block, str) else block)
        statements = collect([function.body for function in self.mod.functions.values()], Stmt)
        parents = {child: parent for parent in statements for child in children_of(parent) if isinstance(child, Stmt)}
        if not _is_block(node) or node not in statements:
            raise TVMValueError(f"get_loops takes a block of this schedule, got {type(block).__name__} from elsewhere")
        loops = []
        while node in parents:
            node = parents[node]
            if isinstance(node, For):
                loops.append(node)
        return loops[::-1]

    def get(self, rand_var_or_sref: Block | For) -> Block | For:
        return rand_var_or_sref

    def __getattr__(self, name: str) -> NoReturn:
        raise TVMAttributeError(
            f"tir.Schedule has no {name!r} in tvmlite, where it only reads, with get_block, get_loops and get. "
            "Schedule tensors with te.create_schedule, or change loops with tir.stmt_functor.ir_transform"
        )

"""Shape functions: kernels that check the conditions of a group's operators and compute the sizes that it needs."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.buffer import decl_buffer
from tvmlite._core.ir.expr import PrimExpr, Var
from tvmlite._core.ir.function import PrimFunc
from tvmlite._core.ir.operators import cast
from tvmlite._core.ir.stmt import NOTHING, AssertStmt, BufferStore, sequence
from tvmlite._core.ir.walk import rewrite
from tvmlite._graph.ir.symbols import Renaming
from tvmlite._lower.pipeline import lower_function
from tvmlite._targets.target import Target
from tvmlite._te.tensor import Requirement


@dataclass(frozen=True)
class ShapeFunction:
    """Its arguments are an int64 vector, which receives `sizes`, and the values of `symbols`."""

    requirements: tuple[Requirement, ...]
    sizes: tuple[PrimExpr, ...]
    symbols: tuple[Var, ...]

    def lower(self, target: Target) -> PrimFunc:
        result = decl_buffer([len(self.sizes)], "int64", "sizes")
        checks = [AssertStmt(condition, message, NOTHING) for condition, message in self.requirements]
        stores = [BufferStore(result, cast(size, "int64"), [position]) for position, size in enumerate(self.sizes)]
        body = sequence([*checks, *stores])
        return lower_function(PrimFunc([result, *self.symbols], body, attrs={"global_symbol": "shape function"}))


def shape_function(
    requirements: Sequence[Requirement], sizes: Sequence[PrimExpr], known: Container[PrimExpr]
) -> tuple[ShapeFunction, list[PrimExpr]]:
    """Return the function for `requirements` and `sizes`, and its arguments, which are sizes that are `known`."""
    renaming = Renaming()

    def argument(node: PrimExpr) -> PrimExpr | None:
        if node in known:
            return renaming.symbol(node)
        if isinstance(node, Var):
            raise TVMValueError(f"the size {node.name} has no value: it must be a whole dimension of some parameter")
        return None

    def renamed(expr: PrimExpr) -> PrimExpr:
        return rewrite(expr, PrimExpr, None, argument)

    checks = tuple((renamed(condition), renamed(message)) for condition, message in requirements)
    results = tuple(map(renamed, sizes))
    return ShapeFunction(checks, results, tuple(renaming.originals)), list(renaming.originals.values())

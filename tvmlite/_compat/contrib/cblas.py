"""Matrix products as calls of packed functions, as `contrib.cblas` had them. tvmlite's own kernels stand for BLAS."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from tvmlite._codegen.build import build
from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.buffer import call_packed
from tvmlite._ops.tensor import products
from tvmlite._runtime.module import Module
from tvmlite._runtime.ndarray import NDArray
from tvmlite._schedule.auto import auto_schedule
from tvmlite._te.declare import extern, placeholder
from tvmlite._te.tensor import Tensor

_PREFIX = "tvm.contrib.cblas."
_RANKS = {"matmul": 2, "batch_matmul": 3, "batch_matmul_iterative": 3}


def matmul(lhs: Tensor, rhs: Tensor, transa: bool = False, transb: bool = False, **kwargs: Any) -> Tensor:
    """Return the product of two matrices, either of which may be transposed. `kwargs` are for `te.extern`."""
    return _external("matmul", lhs, rhs, transa, transb, kwargs)


def batch_matmul(
    lhs: Tensor, rhs: Tensor, transa: bool = False, transb: bool = False, iterative: bool = False, **kwargs: Any
) -> Tensor:
    """Return the products of two batches of matrices. A batch of 1 broadcasts."""
    return _external("batch_matmul", lhs, rhs, transa, transb, kwargs)


def _product(name: str, lhs: Tensor, rhs: Tensor, transa: bool, transb: bool) -> Tensor:
    if not lhs.ndim == rhs.ndim == _RANKS[name]:
        raise TVMValueError(f"cblas.{name}: expected operands of rank {_RANKS[name]}, got {lhs.shape} and {rhs.shape}")
    return products.matmul(lhs, rhs, bool(transa), bool(transb))


def _external(name: str, lhs: Tensor, rhs: Tensor, transa: bool, transb: bool, options: dict[str, Any]) -> Tensor:
    def call(inputs: list[Any], outputs: list[Any]) -> object:
        return call_packed(_PREFIX + name, *inputs, *outputs, bool(transa), bool(transb))

    return extern(_product(name, lhs, rhs, transa, transb).shape, [lhs, rhs], call, **{"name": "C", **options})


@lru_cache(maxsize=64)
def _kernel(name: str, dtype: str, shapes: tuple[tuple[int, ...], ...], transa: bool, transb: bool) -> Module:
    lhs, rhs = (placeholder(shape, dtype, operand) for shape, operand in zip(shapes, "AB"))
    result = _product(name, lhs, rhs, transa, transb)
    return build(auto_schedule([result], "llvm"), [lhs, rhs, result], "llvm", name=name)


def _multiply(name: str, a: NDArray, b: NDArray, out: NDArray, transa: bool, transb: bool) -> None:
    _kernel(name, str(a.dtype), (a.shape, b.shape), bool(transa), bool(transb))(a, b, out)


def packed_function(name: str) -> Callable[..., None] | None:
    """Return the function that TVM has registered as `name`, if it is one of these."""
    short = name.removeprefix(_PREFIX)
    return partial(_multiply, short) if short in _RANKS else None

"""The functions of `topi` itself whose names or parameters differ from those of the operators behind them."""

from collections.abc import Sequence

from tvmlite._core.ir.expr import PrimExpr, SizeVar
from tvmlite._ops.base.arguments import as_list
from tvmlite._ops.base.broadcast import map_elements
from tvmlite._ops.base.registry import Operand, Size
from tvmlite._ops.base.requirements import check, definition
from tvmlite._ops.sorting import topk as selection
from tvmlite._ops.tensor import create, products, transform
from tvmlite._ops.tensor.elementwise import mod
from tvmlite._ops.tensor.reshape import reshape as reshape_by_codes
from tvmlite._ops.tensor.sizes import shape_of
from tvmlite._te.tensor import Tensor

fmod, shape = mod, shape_of


@definition("full")
def full(shape: Sequence[Size], dtype: str, fill_value: Operand) -> Tensor:
    """Return a tensor of `shape` that holds `fill_value`."""
    return create.full(fill_value, shape, dtype)


@definition("flip")
def flip(a: Tensor, axis: int | Sequence[int] | None = 0) -> Tensor:
    """Return `a` with the elements along one axis, several or all in reverse order."""
    return transform.flip(a, axis)


def reshape(a: Tensor, newshape: Sequence[Size]) -> Tensor:
    """Return the elements of `a` in the shape `newshape`. As in NumPy, one size may be -1, and 0 is a size."""
    return reshape_by_codes(a, newshape, allowzero=True)


def einsum(subscripts: str, *operand: Tensor) -> Tensor:
    """Return the Einstein sum that `subscripts` describes, in NumPy's notation."""
    return products.einsum(operand, subscripts)


@definition("topk")
def topk(
    data: Tensor,
    k: Size | Tensor = 1,
    axis: int = -1,
    ret_type: str = "both",
    is_ascend: bool = False,
    dtype: str = "int64",
) -> Tensor | list[Tensor]:
    """Return the k largest values along `axis` in order, or the smallest, their positions, or "both" as a list.

    Ties go to the lower position, and NaN counts as the greatest value. A constant k below 1 means the whole axis.
    k may be a size variable, or a scalar tensor; the arrays passed for the results must then have that length.
    """
    if not isinstance(k, Tensor):
        return selection.topk(data, k, axis, ret_type, is_ascend, dtype)
    length, wanted = SizeVar("k", "int32"), selection.topk_sizes(data, k, axis)(0)

    def confirmed(value: PrimExpr) -> PrimExpr:
        return check(value, wanted == length, "k is {0}, but the results have length {1}", wanted, length)

    results = as_list(selection.top_values(data, length, axis, ret_type, is_ascend, dtype))
    results = [map_elements(confirmed, result, name="T_topk_result") for result in results]
    return results if ret_type == "both" else results[0]

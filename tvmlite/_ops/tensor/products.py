"""Products of matrices and tensors. Each is a contraction over labelled axes."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import reduce
from operator import mul
from typing import NamedTuple

from tvmlite._core.errors import TVMTypeError
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import popcount
from tvmlite._core.ir.operators import cast, const, is_const, promote
from tvmlite._ops.base import arguments
from tvmlite._ops.base.arguments import agree, as_int, as_list, require_rank, require_shape
from tvmlite._ops.base.broadcast import broadcast_extents, broadcast_index, map_elements
from tvmlite._ops.base.dtypes import accumulator_dtype
from tvmlite._ops.base.registry import Arguments, Size, operator
from tvmlite._ops.base.requirements import refuse, require
from tvmlite._ops.base.shapes import Index, reduce_axes, replaced, simplify, stage
from tvmlite._ops.base.tags import BROADCAST
from tvmlite._ops.tensor.elementwise import converted
from tvmlite._te import reducers
from tvmlite._te.tensor import Tensor

WORD_BITS = 32


class Term(NamedTuple):
    """A factor of a contraction, with a label for each axis.

    Axes that share a text label must be equal, and those that share a number broadcast. None marks an axis of length 1.
    """

    tensor: Tensor
    labels: Sequence[Hashable]


def contract(terms: Sequence[Term], output: Sequence[Hashable], dtype: str, name: str, tag: str) -> Tensor:
    """Return the product of `terms`, summed over the labels that are not in `output`, in an accumulator's dtype."""
    extents: dict[Hashable, PrimExpr] = {}
    for tensor, labels in terms:
        for label, extent in zip(labels, tensor.shape):
            known = extents.get(label, extent)
            matched = isinstance(label, str)
            extents[label] = agree(known, extent, "the matching sizes") if matched else broadcast_extents(known, extent)
    summed = [label for label in extents if label not in output and label is not None]
    loops = reduce_axes(extents[label] for label in summed)

    def element(index: Index) -> PrimExpr:
        coordinates = dict(zip(output, index)) | {label: loop.var for label, loop in zip(summed, loops)}

        def position(label: Hashable, extent: PrimExpr) -> Size:
            if isinstance(label, str):
                return coordinates[label]
            return 0 if label is None else broadcast_index([extent], [coordinates[label]], [extents[label]])[0]

        factors = (tensor(*list(map(position, labels, tensor.shape))) for tensor, labels in terms)
        value = reduce(mul, (cast(factor, accumulator_dtype(dtype)) for factor in factors))
        return reducers.sum(value, axis=loops) if loops else value

    return stage([extents[label] for label in output], element, name, tag)


def _common_dtype(*tensors: Tensor) -> str:
    return reduce(lambda a, b: promote(a, b)[0], (const(0, tensor.dtype) for tensor in tensors)).dtype


def _matrix_product(a: Tensor, b: Tensor, transpose_a: bool, transpose_b: bool, dtype: str, tag: str) -> Tensor:
    """Return NumPy's matmul of two tensors whose last two axes may each be swapped."""
    require(a.ndim > 0 and b.ndim > 0, "the operands need at least one axis")

    def labels(tensor: Tensor, matrix: str) -> list[Hashable]:
        return ["k"] if tensor.ndim == 1 else [*range(2 - tensor.ndim, 0), *matrix]

    terms = [Term(a, labels(a, "ki" if transpose_a else "ik")), Term(b, labels(b, "jk" if transpose_b else "kj"))]
    free = [label for label, operand in (("i", a), ("j", b)) if operand.ndim > 1]
    output = [*range(2 - max(a.ndim, b.ndim), 0), *free]
    return contract(terms, output, dtype, f"T_{tag}", tag)


@operator("matmul")
def matmul(a: Tensor, b: Tensor, transp_a: bool = False, transp_b: bool = False) -> Tensor:
    """Return the matrix product. As in NumPy, leading axes broadcast, and a vector counts as a row or a column."""
    dtype = _common_dtype(a, b)
    return converted(_matrix_product(a, b, transp_a, transp_b, dtype, "matmul"), dtype)


def _require_units(result: Tensor, units: Size | None) -> None:
    if units is not None:
        agree(result.shape[-1], units, "the weight's output size and units")


def _dense_weight(attributes: Arguments, shape: Sequence[Size]) -> list[Size] | None:
    return None if attributes.get("units") is None else [attributes["units"], shape[-1]]


@operator("nn.dense", weight_shape=_dense_weight)
def dense(
    data: Tensor, weight: Tensor, bias: Tensor | None = None, out_dtype: str | None = None, units: Size | None = None
) -> Tensor:
    """Return data @ weight.T + bias, for a weight of shape (out, in). `data` may have any leading axes."""
    require_rank(weight, 2, "weight")
    dtype = out_dtype or data.dtype
    result = _matrix_product(data, weight, False, True, dtype, "dense")
    _require_units(result, units)
    if bias is None:
        return converted(result, dtype)
    require_shape(bias, weight.shape[:1], "bias")

    def element(index: Index) -> PrimExpr:
        return cast(result(*index) + cast(bias(*index[-1:]), result.dtype), dtype)

    return stage(result.shape, element, "T_dense_bias", BROADCAST)


def _matmul_weight(attributes: Arguments, shape: Sequence[Size]) -> list[Size] | None:
    if attributes.get("units") is None:
        return None
    weight = [shape[-2 if attributes.get("transpose_a") else -1], attributes["units"]]
    return weight[::-1] if attributes.get("transpose_b") else weight


@operator("nn.matmul", weight_shape=_matmul_weight)
def matmul_layer(
    tensor_a: Tensor,
    tensor_b: Tensor,
    units: Size | None = None,
    out_dtype: str | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Tensor:
    """Return the product of two matrices, either of which may be transposed, in `out_dtype`."""
    require(tensor_b.ndim > 1, "tensor_b needs at least two axes")
    dtype = out_dtype or tensor_a.dtype
    result = _matrix_product(tensor_a, tensor_b, transpose_a, transpose_b, dtype, "matmul")
    _require_units(result, units)
    return converted(result, dtype)


@operator("nn.batch_matmul")
def batch_matmul(
    tensor_a: Tensor,
    tensor_b: Tensor,
    oshape: Sequence[Size] | None = None,
    out_dtype: str | None = None,
    transpose_a: bool = False,
    transpose_b: bool = True,
) -> Tensor:
    """Return the products of (batch, m, k) by (batch, n, k) matrices. A batch of 1 broadcasts."""
    require_rank(tensor_a, 3, "tensor_a")
    require_rank(tensor_b, 3, "tensor_b")
    dtype = out_dtype or tensor_a.dtype
    result = _matrix_product(tensor_a, tensor_b, transpose_a, transpose_b, dtype, "batch_matmul")
    if oshape is not None:
        require_shape(result, as_list(oshape), "by oshape, the result")
    return converted(result, dtype)


@operator("tensordot")
def tensordot(a: Tensor, b: Tensor, axes: int | Sequence[int | Sequence[int]]) -> Tensor:
    """Return the product summed over the last `axes` of a and the first of b, or over a pair of lists of axes."""
    if not isinstance(axes, list | tuple):
        count = as_int(axes, "axes")
        require(0 <= count <= min(a.ndim, b.ndim), "cannot contract {0} axes", count)
        axes = (range(a.ndim - count, a.ndim), range(count))
    require(len(axes) == 2, "axes must be a number or a pair, got {0}", axes)
    of_a, of_b = arguments.normalize_axes(axes[0], a.ndim), arguments.normalize_axes(axes[1], b.ndim)
    require(len(of_a) == len(of_b), "the axes {0} and {1} differ in number", of_a, of_b)
    left = [f"a{axis}" for axis in range(a.ndim)]
    right = replaced([f"b{axis}" for axis in range(b.ndim)], {theirs: left[ours] for ours, theirs in zip(of_a, of_b)})
    output = [label for label in left + right if (label in left) != (label in right)]
    dtype = _common_dtype(a, b)
    return converted(contract([Term(a, left), Term(b, right)], output, dtype, "T_tensordot", "matmul"), dtype)


@operator("products.contract")
def dot(a: Tensor, b: Tensor, left: Sequence[str], right: Sequence[str], output: Sequence[str], dtype: str) -> Tensor:
    """Return the product of two tensors whose axes have the labels `left` and `right`, summed to those of `output`."""
    return converted(contract([Term(a, left), Term(b, right)], output, dtype, "T_dot", "matmul"), dtype)


def _labels(subscript: str, spare: int) -> list[Hashable]:
    """Return the labels of a subscript whose ellipsis, if it has one, stands for `spare` axes."""
    if not re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", subscript):
        raise refuse("a subscript holds letters and at most one '...', got {0}", repr(subscript))
    head, ellipsis, tail = subscript.partition("...")
    return [*head, *(range(-spare, 0) if ellipsis else ()), *tail]


def _parse_equation(equation: str, operands: Sequence[Tensor]) -> tuple[list[Term], list[Hashable]]:
    sources, arrow, target = equation.replace(" ", "").partition("->")
    subscripts = sources.split(",")
    require(len(subscripts) == len(operands), "{0} is not for {1} operands", repr(equation), len(operands))
    terms = [Term(x, _labels(text, x.ndim - len(text.replace("...", "")))) for x, text in zip(operands, subscripts)]
    for (tensor, labels), text in zip(terms, subscripts):
        require(len(labels) == tensor.ndim, "the subscript {0} does not fit rank {1}", repr(text), tensor.ndim)
    counts = Counter(label for term in terms for label in term.labels)
    spare = sum(isinstance(label, int) for label in counts)
    single = "".join(sorted(label for label, count in counts.items() if isinstance(label, str) and count == 1))
    output = _labels(target if arrow else f"...{single}", spare)
    valid = len(set(output)) == len(output) and all(label in counts for label in output)
    require(valid, "the output of {0} repeats a label, or has one that no operand has", repr(equation))
    return terms, output


def _without_stretched_axes(terms: Sequence[Term]) -> list[Term]:
    """Unlabel each axis of length 1 whose letter is longer in another operand, so that it broadcasts."""
    longer = {label for x, labels in terms for label, extent in zip(labels, x.shape) if not is_const(extent, 1)}

    def unlabelled(term: Term) -> Term:
        pairs = zip(term.labels, term.tensor.shape)
        stretched = [
            label in longer and is_const(extent, 1) and term.labels.count(label) == 1 for label, extent in pairs
        ]
        return Term(term.tensor, [None if drop else label for label, drop in zip(term.labels, stretched)])

    return list(map(unlabelled, terms))


@operator("einsum")
def einsum(data: Sequence[Tensor], equation: str) -> Tensor:
    """Return the Einstein sum that `equation` describes, in NumPy's notation."""
    if not isinstance(equation, str):
        raise TVMTypeError(f"the equation must be a string, got {type(equation).__name__}")
    terms, output = _parse_equation(equation, data)
    terms, dtype = _without_stretched_axes(terms), _common_dtype(*data)
    # One nest over all the labels would take time exponential in the number of operands.
    while len(terms) > 2:
        first, *rest = terms
        partner = max(range(len(rest)), key=lambda n: len(set(first.labels) & set(rest[n].labels)))
        pair = [first, rest.pop(partner)]
        needed = {*output, *(label for term in rest for label in term.labels)} - {None}
        kept = list(dict.fromkeys(label for term in pair for label in term.labels if label in needed))
        terms = [Term(contract(pair, kept, dtype, "T_einsum_step", "einsum"), kept), *rest]
    return converted(contract(terms, output, dtype, "T_einsum", "einsum"), dtype)


@operator("nn.binarize_pack")
def binarize_pack(data: Tensor, axis: int | None = None, name: str = "PackedInput") -> Tensor:
    """Return the signs along `axis` (None: the last), 32 to a uint32. x >= 0 is 1, and the first is the top bit."""
    along = arguments.normalize_axis(-1 if axis is None else axis, data.ndim)
    extent = data.shape[along]
    require(extent % WORD_BITS == 0, "the size of axis {0} must be a multiple of 32, got {1}", along, extent)
    (bit,) = reduce_axes([WORD_BITS], "bit")

    def element(index: Index) -> PrimExpr:
        value = data(*replaced(index, {along: index[along] * WORD_BITS + bit}))
        return reducers.sum(cast(value >= 0, "uint32") << cast(WORD_BITS - 1 - bit, "uint32"), axis=bit)

    return stage(replaced(data.shape, {along: simplify(extent // WORD_BITS)}), element, name, "binarize_pack")


@operator("nn.binary_dense")
def binary_dense(data: Tensor, weight: Tensor) -> Tensor:
    """Return `dense` of two matrices of 1 and -1 that `binarize_pack` has packed, as float32."""
    require_rank(data, 2, "data")
    require_rank(weight, 2, "weight")
    if not data.dtype == weight.dtype == "uint32":
        raise TVMTypeError("both operands must be uint32, as binarize_pack gives them")
    words = agree(data.shape[1], weight.shape[1], "the numbers of words")
    (k,) = reduce_axes([words])

    def element(index: Index) -> PrimExpr:
        return reducers.sum(popcount(data(index[0], k) ^ weight(index[1], k)), axis=k)

    differences = stage([data.shape[0], weight.shape[0]], element, "T_binary_dense", "binary_dense")
    total = cast(words * WORD_BITS, "int32")
    return map_elements(lambda n: cast(total - 2 * cast(n, "int32"), "float32"), differences, name="T_binary_dot")

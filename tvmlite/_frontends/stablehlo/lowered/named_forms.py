"""Converters of linalg's named forms. Each is a generic whose maps, and often whose body, the name implies."""

from collections.abc import Sequence

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._frontends.common.building import rank
from tvmlite._frontends.mlir.syntax import DTYPES, Operation, Ranked, Region, Scalar, Value
from tvmlite._frontends.stablehlo.lowered.linalg import run_nest, stated_maps
from tvmlite._frontends.stablehlo.view import OpView, Table
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.lowered.nests import Affine, Map

# The axes of each operand, as in einsum. A window's axis is Y or X: its position y or x, and the offset p or q in it.
_PRODUCTS = {
    "batch_matmul": "bmk,bkn,bmn",
    "batch_matmul_transpose_a": "bkm,bkn,bmn",
    "batch_matmul_transpose_b": "bmk,bnk,bmn",
    "conv_2d": "YX,pq,yx",
    "conv_2d_nchw_fchw": "ncYX,fcpq,nfyx",
    "conv_2d_nhwc_fhwc": "nYXc,fpqc,nyxf",
    "conv_2d_nhwc_hwcf": "nYXc,pqcf,nyxf",
    "depthwise_conv_2d_nchw_chw": "ncYX,cpq,ncyx",
    "depthwise_conv_2d_nhwc_hwc": "nYXc,pqc,nyxc",
    "dot": "k,k,",
    "matmul": "mk,kn,mn",
    "matmul_transpose_a": "km,kn,mn",
    "matmul_transpose_b": "mk,nk,mn",
    "matvec": "mk,k,m",
    "vecmat": "k,kn,n",
}
_POOLS = {"nchw": "ncYX,pq,ncyx", "nhwc": "nYXc,pq,nyxc"}


class _Writer:
    """Writes the body that a pretty form leaves out. Its arguments are an element of each operand."""

    def __init__(self, op: OpView) -> None:
        kinds = [operand.type for operand in op.operation.operands if isinstance(operand.type, Ranked)]
        if not kinds or len(kinds) < len(op.operation.operands):
            raise TVMTypeError("the operands must be tensors or scalars")
        self._op, self._region = op, Region([Value("", Scalar((), kind.element)) for kind in kinds], [])
        self.elements = self._region.arguments
        self._kind = Scalar((), op.result.element)

    def add(self, name: str, operands: Sequence[Value], attributes: dict[str, object] | None = None) -> Value:
        result = Value("", self._kind)
        step = Operation(name, self._op.operation.offset, list(operands), attributes or {}, results=[result])
        self._region.operations.append(step)
        return result

    def converted(self, value: Value) -> Value:
        """Return an element in the type of the result."""
        sign = "u" if "cast_unsigned" in str(self._op.attributes.get("cast")) else "s"
        casts = [[f"ext{sign}i", f"{sign}itofp"], [f"fpto{sign}i", "extf"]]
        return self.add(f"arith.{casts['float' in DTYPES[str(value.type)]]['float' in self._op.dtype]}", [value])

    def giving(self, result: Value) -> Region:
        self._region.operations.append(Operation("linalg.yield", self._op.operation.offset, [result]))
        return self._region


def _loops(numbers: Sequence[int]) -> Map:
    return [(f"d{number}",) for number in numbers]


def _labelled(op: OpView, labels: str) -> tuple[list[Map], int]:
    """Return the maps of a row of the tables above, and the number of loops. Those of the output come first."""
    if "indexing_maps" in op.attributes:
        return stated_maps(op)
    parts = labels.split(",")
    letters = [letter for letter in dict.fromkeys(parts[-1] + "".join(parts)) if letter.islower()]
    formulas: dict[str, Affine] = {letter: (f"d{number}",) for number, letter in enumerate(letters)}
    if "Y" in labels:
        steps = zip("YX", "yx", op.integers("strides", 2, 1), "pq", op.integers("dilations", 2, 1))
        formulas |= {axis: (*formulas[i], a, "*", *formulas[k], b, "*", "+") for axis, i, a, k, b in steps}
    return [[formulas[letter] for letter in part] for part in parts], len(letters)


def _product(op: OpView, a: Expr, b: Expr, start: Expr) -> Sequence[Expr]:
    body = _Writer(op)
    term = body.add("stablehlo.multiply", list(map(body.converted, body.elements[:2])))
    region = body.giving(body.add("stablehlo.add", [body.elements[2], term]))
    return run_nest(op, [a, b, start], *_labelled(op, _PRODUCTS[op.operation.name.removeprefix("linalg.")]), region)


def _pool(op: OpView, x: Expr, window: Expr, start: Expr) -> Sequence[Expr]:
    body, (_, layout, kind) = _Writer(op), op.operation.name.split("_")
    combination = "stablehlo.add" if kind == "sum" else "stablehlo.maximum"
    region = body.giving(body.add(combination, [body.elements[2], body.converted(body.elements[0])]))
    return run_nest(op, [x, window, start], *_labelled(op, _POOLS[layout]), region)


def _moved(op: OpView, x: Expr, output: Expr, loops: Sequence[int]) -> Sequence[Expr]:
    """Return `x` in the shape and type of `output`, whose axes `loops` are those of `x`."""
    body = _Writer(op)
    region = op.operation.regions[0] if op.operation.regions else body.giving(body.converted(body.elements[0]))
    return run_nest(op, [x, output], [_loops(loops), _loops(range(rank(output)))], rank(output), region)


def _transpose(op: OpView, x: Expr, output: Expr) -> Sequence[Expr]:
    order = op.axes("permutation", rank(output), rank(output))
    return _moved(op, x, output, sorted(order, key=order.__getitem__))


def _without(op: OpView, count: int) -> list[int]:
    named = op.axes("dimensions", count)
    return [axis for axis in range(count) if axis not in named]


def _own_body(op: OpView, operands: Sequence[Expr], order: Sequence[int]) -> Region:
    """Return the region, or that which applies the one operation of a short form to the elements in `order`."""
    if "payload" not in op.attributes or op.operation.regions:
        return op.regions(1)[0]
    body, (name, attributes) = _Writer(op), op.get("payload", tuple, "an operation")
    return body.giving(body.add(name, [body.elements[number] for number in order], attributes))


def _map(op: OpView, *operands: Expr) -> Sequence[Expr]:
    count, region = len(op.result.shape), _own_body(op, operands, range(len(operands) - 1))
    # Until 2025 the body did not take the element of the output.
    if len(region.arguments) == len(operands) - 1:
        arguments = [*region.arguments, Value("", Scalar((), op.result.element))]
        region = Region(arguments, region.operations, later=region.later)
    return run_nest(op, operands, [_loops(range(count))] * len(operands), count, region)


def _reduce(op: OpView, first: Expr, *others: Expr) -> Sequence[Expr]:
    operands, count, half = [first, *others], rank(first), len(op.operation.results)
    if len(operands) != 2 * half:
        raise TVMValueError(f"expected an input and an output for each of {half} results, got {len(operands)} operands")
    maps = [_loops(range(count))] * half + [_loops(_without(op, count))] * half
    # The short form passes the total first.
    return run_nest(op, operands, maps, count, _own_body(op, operands, [-1, *range(len(operands) - 1)]))


CONVERTERS: Table = {
    **{f"linalg.{name}": _product for name in _PRODUCTS},
    **{f"linalg.pooling_{layout}_{kind}": _pool for layout in _POOLS for kind in ("max", "sum")},
    "linalg.broadcast": lambda op, x, output: _moved(op, x, output, _without(op, rank(output))),
    "linalg.copy": lambda op, x, output: _moved(op, x, output, range(rank(output))),
    "linalg.fill": lambda op, value, output: _moved(op, value, output, []),
    "linalg.map": _map,
    "linalg.reduce": _reduce,
    "linalg.transpose": _transpose,
}

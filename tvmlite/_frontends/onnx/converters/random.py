"""The operators that draw random numbers. Each draws from a key that no other node, trip or call has."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, reduce

import numpy as np

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import pick, positions, section
from tvmlite._frontends.common.building import apply, cast, constant, full, numbers, rank, where
from tvmlite._frontends.onnx.converters.elementwise import affine
from tvmlite._frontends.onnx.reading import element_type
from tvmlite._frontends.onnx.view import Maybe, NodeView, Table, in_float32
from tvmlite._graph.ir.build import call, dtype, shape
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size

_trips: ContextVar[tuple[Expr, ...]] = ContextVar("trips of the loops being converted", default=())


@contextmanager
def on_trip(trip: Expr) -> Iterator[None]:
    """Make the nodes that are converted meanwhile draw other numbers for each value of `trip`."""
    token = _trips.set((*_trips.get(), trip))
    try:
        yield
    finally:
        _trips.reset(token)


def _drawn(distribution: str, node: NodeView, sizes: Sequence[Size], element: str) -> Expr:
    seeds = call("random.of_call")
    fresh, calls_before = pick(seeds, 0), pick(seeds, 1)
    seed = fresh if node["seed"] is None else constant(np.float64(node["seed"]).view("uint64"))
    key = reduce(partial(apply, "random.fold_in"), [constant(node.number), calls_before, *_trips.get()], seed)
    return apply(f"random.{distribution}", key, shape=tuple(sizes), dtype=element)


def _result_dtype(node: NodeView, like: Maybe) -> str:
    return dtype(like) if like is not None and node["dtype"] is None else element_type(node["dtype"])


def _computed_in(element: str) -> str:
    return "float32" if element == "float16" else element


def normal(node: NodeView, like: Maybe = None) -> Expr:
    element = _result_dtype(node, like)
    standard = _drawn("normal", node, node["shape"] if like is None else shape(like), _computed_in(element))
    return cast(affine(node["scale"], node["mean"], standard), element)


def uniform(node: NodeView, like: Maybe = None) -> Expr:
    element, low, high = _result_dtype(node, like), node["low"], node["high"]
    unit = _drawn("uniform", node, node["shape"] if like is None else shape(like), _computed_in(element))
    # Rounding must not reach `high`.
    last = np.nextafter(constant(high, element).array, constant(low, element).array)
    return apply("minimum" if low < high else "maximum", cast(affine(high - low, low, unit), element), constant(last))


def bernoulli(node: NodeView, chances: Expr) -> Expr:
    wide = cast(chances, _computed_in(dtype(chances)))
    return cast(_drawn("uniform", node, shape(wide), dtype(wide)) < wide, _result_dtype(node, chances))


def multinomial(node: NodeView, logits: Expr) -> Expr:
    if rank(logits) != 2 or node["sample_size"] < 0:
        given = f"the shape {shape(logits)} and {node['sample_size']}"
        raise TVMValueError(f"it needs an input of shape (batch, classes) and a sample_size of at least 0, got {given}")
    batch, classes = shape(logits)
    weights = apply("exp", logits - apply("max", logits, axis=(1,), keepdims=True))
    ends = apply("cumsum", cast(weights, "float64"), axis=1)
    places = _drawn("uniform", node, (batch, node["sample_size"]), "float64") * section(ends, 1, classes - 1, classes)
    # In a row with NaN, or with no chance at all, nothing ends after the place, which `pick` makes an error.
    chosen = pick(positions(classes), apply("searchsorted", ends, places, right=True))
    return cast(chosen, element_type(node["dtype"]))


def dropout(node: NodeView, x: Expr, ratio: Maybe = None, training: Maybe = None) -> tuple[Expr, Expr]:
    if training is None or numbers(training) == [False] or (ratio is not None and numbers(ratio) == [0]):
        return x, full(shape(x), 1, "bool")
    wide = cast(x, _computed_in(dtype(x)))
    rate = where(training, cast(constant(0.5) if ratio is None else ratio, dtype(wide)), 0)
    is_kept = _drawn("uniform", node, shape(x), dtype(wide)) >= rate
    return cast(where(is_kept, wide / apply("subtract", 1, rate), 0), dtype(x)), is_kept


CONVERTERS: Table = {
    "Bernoulli": bernoulli,
    "Dropout": {1: lambda node, x: (x, full(shape(x), 1, dtype(x))), 10: dropout},
    "Multinomial": in_float32(multinomial),
    **dict.fromkeys(("RandomNormal", "RandomNormalLike"), normal),
    **dict.fromkeys(("RandomUniform", "RandomUniformLike"), uniform),
}

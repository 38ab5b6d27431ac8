"""Fourier transforms and their windows. The last axis of a signal holds its real and perhaps its imaginary part."""

import math

from tvmlite._frontends.common.axes import along, from_start, move_axis, positions, scalar, section
from tvmlite._frontends.common.building import apply, cast, constant, rank, size, where
from tvmlite._frontends.onnx.converters.shapes import on_axis
from tvmlite._frontends.onnx.reading import element_type
from tvmlite._frontends.onnx.view import Maybe, NodeView, Table
from tvmlite._graph.ir.build import shape, size_tensor
from tvmlite._graph.ir.nodes import Expr


def dft(node: NodeView, x: Expr, length: Maybe = None, axis: Maybe = None) -> Expr:
    def transform(known: int) -> Expr:
        count = shape(x)[known] if length is None else node.sizes(length)[0]
        if length is None and node["inverse"] and node["onesided"]:
            count = size(2 * (count - 1))
        result = apply("fourier.dft", move_axis(x, known, -2), length=count, **node.flags("inverse", "onesided"))
        return move_axis(result, -2, known)

    # The last axis is not one to choose from, yet negative axes count it.
    chosen = from_start(constant(node.get("axis", -2)) if axis is None else axis, rank(x))
    return on_axis(chosen, rank(x) - 1, transform)


def stft(node: NodeView, x: Expr, step: Expr, window: Maybe = None, length: Maybe = None) -> Expr:
    # The standard asks for an axis of parts, which torch leaves out of a real signal.
    x = apply("expand_dims", x, axis=2) if rank(x) == 2 else x
    (hop,) = node.sizes(step)
    whole = shape(x)[1] if window is None else shape(window)[0]
    width = whole if length is None else node.sizes(length)[0]
    by_part = apply("sliding_window", move_axis(x, 1, 2), axis=2, window_shape=(width,), strides=(hop,))
    frames = move_axis(by_part, 1, 3)
    windowed = frames if window is None else frames * along(window, 0, 2)
    return apply("fourier.dft", windowed, length=width, inverse=False, onesided=bool(node["onesided"]))


def cosine_window(node: NodeView, length: Expr, *coefficients: float) -> Expr:
    """Return the sum of cos(2 pi k n / period) over k, each times its coefficient."""
    (count,) = node.sizes(length)
    period = cast(size_tensor([count if node["periodic"] else size(count - 1)], shape=()), "float64")
    turns = cast(positions(count), "float64") / period
    waves = (apply("cos", apply("multiply", turns, 2 * math.pi * k)) for k in range(1, len(coefficients)))
    terms = (apply("multiply", wave, factor) for wave, factor in zip(waves, coefficients[1:]))
    return cast(sum(terms, start=constant(coefficients[0], "float64")), element_type(node["output_datatype"]))


def mel_weights(node: NodeView, bands: Expr, length: Expr, rate: Expr, lowest: Expr, highest: Expr) -> Expr:
    """Return a triangle for each band, whose corners are whole bins at equal distances on the mel scale."""
    (count,), (points,) = node.sizes(bands), node.sizes(length)
    low, high = (apply("log1p", apply("divide", cast(scalar(hertz), "float64"), 700)) for hertz in (lowest, highest))
    steps = cast(positions(count + 2), "float64") / size_tensor([count + 2], "float64", ())
    hertz = apply("multiply", apply("expm1", low + steps * (high - low)), 700)
    corners = apply("floor", hertz * size_tensor([points + 1], "float64", ()) / cast(scalar(rate), "float64"))
    left, peak, right = (section(corners, 0, first, count + first) for first in range(3))
    bins = cast(positions(size(points // 2 + 1), 0, 2), "float64")
    slope = where(bins < peak, (bins - left) / (peak - left), (right - bins) / (right - peak))
    return cast(where(apply("equal", bins, peak), 1, apply("maximum", slope, 0)), element_type(node["output_datatype"]))


CONVERTERS: Table = {
    "BlackmanWindow": lambda node, length: cosine_window(node, length, 0.42, -0.5, 0.08),
    "DFT": dft,
    "HammingWindow": lambda node, n: cosine_window(node, n, node.get("alpha", 25 / 46), -node.get("beta", 21 / 46)),
    "HannWindow": lambda node, length: cosine_window(node, length, 0.5, -0.5),
    "MelWeightMatrix": mel_weights,
    "STFT": stft,
}

"""TFLite's int8 layers, on each dot-product instruction that this CPU has, against a NumPy model."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tvmlite
from tvmlite import relay
from tvmlite._graph.ir.build import call
from tvmlite._graph.ir.traverse import graph_nodes
from tvmlite._graph.passes.layouts import quantized as quantized_layouts
from tvmlite._targets.target import as_target

X86 = ["llvm -mcpu=haswell", "llvm -mcpu=x86-64"] if as_target("llvm").machine.has("avx2") else []


def requantize(sums, multiplier, shift, zero_point):
    high = ((sums << np.maximum(shift, 0)) * multiplier + 2**30) >> 31
    count = np.maximum(-shift, 0).astype("int64")
    return np.clip(np.sign(high) * ((np.abs(high) + (1 << count >> 1)) >> count) + zero_point, -100, 127).astype("int8")


def convolve(x, weight, is_depthwise, strides, padding, dilation):
    padded = np.pad(x, [(0, 0), padding[::2], padding[1::2], (0, 0)])
    spans = [(size - 1) * gap + 1 for size, gap in zip(weight.shape[1:3], dilation)]
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans, (1, 2))
    windows = windows[:, :: strides[0], :: strides[1], :, :: dilation[0], :: dilation[1]]
    return np.einsum("nyxcrs,orsc->nyxc" if is_depthwise else "nyxcrs,orsc->nyxo", windows, weight.astype("int64"))


def check(target, shape, size, channels, is_depthwise, **geometry):
    rng = np.random.default_rng(0)
    x = rng.integers(-128, 128, shape, "int8")
    weight = rng.integers(-128, 128, (1 if is_depthwise else channels, *size, shape[3]), "int8")
    sums = convolve(x.astype("int64") + 9, weight, is_depthwise, **geometry)
    bias, multiplier, shift = (
        rng.integers(*span, sums.shape[3], "int32") for span in ((-999, 999), (2**30, 2**31), (-12, 2))
    )
    data, name = relay.var("x", shape=shape, dtype="int8"), "qnn.depthwise_conv2d" if is_depthwise else "qnn.conv2d"
    constants = map(relay.const, (weight, bias, multiplier, shift))
    layer = call(name, data, *constants, input_zero_point=-9, output_zero_point=5, limits=(-100, 127), **geometry)
    result = tvmlite.compile(tvmlite.IRModule.from_expr(layer), target=target)(x)
    np.testing.assert_array_equal(result, requantize(sums + bias, multiplier, shift, 5))


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@pytest.mark.parametrize("target", ["llvm", *X86])
@pytest.mark.parametrize("is_depthwise", [False, True])
@pytest.mark.parametrize("depth", [1, 2, 19])
def test_every_instruction(target, is_depthwise, depth):
    check(target, (1, 7, 5, depth), (2, 3), 21, is_depthwise, strides=(2, 1), padding=(1, 0, 0, 2), dilation=(1, 1))


@settings(max_examples=12)
@given(
    shape=st.tuples(st.integers(1, 2), st.integers(5, 9), st.integers(5, 9), st.integers(1, 35)),
    size=pairs(1, 3),
    channels=st.integers(1, 35),
    is_depthwise=st.booleans(),
    strides=pairs(1, 3),
    padding=st.tuples(*[st.integers(0, 2)] * 4),
    dilation=pairs(1, 2),
)
def test_any_geometry(**arguments):
    check("llvm", **arguments)


def test_a_layer_that_is_shared_among_threads():
    check("llvm", (1, 37, 29, 32), (3, 3), 32, False, strides=(1, 1), padding=(1,) * 4, dilation=(1, 1))


def test_a_curve_becomes_a_table():
    data = relay.var("x", shape=(9,), dtype="int8")
    function = relay.Function([data], call("qnn.tanh", data, input_scale=0.02, input_zero_point=0))
    prepared = relay.transform.FoldConstant()(
        tvmlite.IRModule.from_expr(quantized_layouts.prepare_quantized(function, as_target("c")))
    )
    (table,) = (node.array for node in graph_nodes(prepared["main"]) if isinstance(node, relay.Constant))
    np.testing.assert_allclose(table, 128 * np.tanh(0.02 * np.arange(-128, 128)), atol=0.51)

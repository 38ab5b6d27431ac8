import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.operators import Kernel, assert_same, both_ways, check, refused, refused_when_called, sample
from support.peers import require

from tvmlite import topi
from tvmlite._ops.base.registry import get_operator


def reference(x, w, stride, before, after, dilation, groups=1):
    """Convolve channels-first data with (out, in, *window) filters."""
    rank = x.ndim - 2
    spans = [(size - 1) * gap + 1 for size, gap in zip(w.shape[2:], dilation)]
    padded = np.pad(x, [(0, 0), (0, 0), *zip(before, after)])
    views = np.lib.stride_tricks.sliding_window_view(padded, spans, range(2, 2 + rank))
    views = views[(..., *(slice(None, None, step) for step in (*stride, *dilation)))]
    axes = [1, *range(2 + rank, 2 + 2 * rank)], range(1, 2 + rank)
    parts = [np.tensordot(v, f, axes) for v, f in zip(np.split(views, groups, 1), np.split(w, groups))]
    return np.moveaxis(np.concatenate(parts, -1), -1, 1)


def relaid(x, old, new):
    return np.ascontiguousarray(x.transpose([old.index(letter) for letter in new]))


def numbers(data, rank, low, high):
    return [data.draw(st.integers(low, high)) for _ in range(rank)]


@settings(max_examples=12)
@given(st.data(), st.integers(1, 3), st.integers(1, 3), st.booleans())
def test_convolutions_in_any_layout(data, rank, groups, symbolic):
    size, stride, dilation, (batch, inputs, outputs) = (numbers(data, n, 1, 3) for n in (rank, rank, rank, 3))
    padding, letters = numbers(data, 2 * rank, 0, 2), "DHW"[3 - rank :]
    image = [(k - 1) * d + more for k, d, more in zip(size, dilation, numbers(data, rank, 1, 5))]
    x, w = sample((batch, groups * inputs, *image)), sample((groups * outputs, inputs, *size), seed=1)
    layout, kernel_layout = ("".join(data.draw(st.permutations(two + letters))) for two in ("NC", "OI"))
    expected = reference(x, w, stride, padding[:rank], padding[rank:], dilation, groups)
    convolve = get_operator(f"nn.conv{rank}d").define
    check(
        lambda a, b: convolve(a, b, stride, padding, dilation, groups, data_layout=layout, kernel_layout=kernel_layout),
        relaid(expected, "NC" + letters, layout),
        relaid(x, "NC" + letters, layout),
        relaid(w, "OI" + letters, kernel_layout),
        symbolic=[symbolic and rank < 3, False],
        tolerance=1e-4,
    )


@pytest.mark.parametrize(
    "padding, before, after",
    [(1, (1, 1), (1, 1)), ((2, 0), (2, 0), (2, 0)), ("VALID", (0, 0), (0, 0)), ("SAME", (1, 2), (0, 2))],
)
def test_spellings_of_padding(padding, before, after):
    x, w = sample((1, 2, 6, 7)), sample((3, 2, 2, 3))
    expected = reference(x, w, (2, 2), before, after, (1, 2))
    check(lambda a, b: topi.nn.conv2d_nchw(a, b, 2, padding, (1, 2)), expected, x, w, tolerance=1e-4)


@both_ways
def test_the_topi_family(symbolic):
    def compare(op, expected, *arrays, filters_too=False):
        check(op, expected, *arrays, symbolic=[symbolic, symbolic and filters_too], tolerance=1e-4)

    x, unit = sample((2, 4, 5, 6)), (1, 1)
    last = relaid(x, "NCHW", "NHWC")
    for groups, op in (1, topi.nn.conv2d_nhwc), (2, lambda *args: topi.nn.group_conv2d_nhwc(*args, 2)):
        w = sample((6, 4 // groups, 3, 3))
        expected = relaid(reference(x, w, unit, unit, unit, unit, groups), "NCHW", "NHWC")
        compare(lambda a, b, op=op: op(a, b, 1, 1, 1), expected, last, relaid(w, "OIHW", "HWIO"))
    w = sample((4, 2, 3, 3))
    expected = reference(x, w.reshape(8, 1, 3, 3), unit, unit, unit, unit, 4)
    compare(lambda a, b: topi.nn.depthwise_conv2d_nchw(a, b, 1, "SAME", 1), expected, x, w, filters_too=True)
    compare(
        lambda a, b: topi.nn.depthwise_conv2d_nhwc(a, b, 1, 1, 1),
        relaid(expected, "NCHW", "NHWC"),
        last,
        relaid(w, "CMHW", "HWCM"),
    )
    line, taps = sample((2, 3, 9)), sample((4, 3, 2))
    compare(topi.nn.conv1d, reference(line, taps, [1], [0], [0], [1]), line, taps, filters_too=True)


def test_an_empty_batch_and_a_wider_out_dtype():
    w = sample((3, 2, 2, 2), "int8", spread=127)
    for x in sample((0, 2, 4, 4), "int8"), sample((1, 2, 4, 4), "int8", spread=127):
        expected = reference(np.int32(x), np.int32(w), (1, 1), (1, 1), (1, 1), (1, 1))
        check(lambda a, b: topi.nn.conv2d(a, b, 1, 1, 1, out_dtype="int32"), expected, x, w)


@settings(max_examples=12)
@given(st.data(), st.integers(1, 2), st.integers(1, 2), st.booleans())
def test_transposed_convolutions_match_torch(data, rank, groups, symbolic):
    torch = require("torch")
    size, stride, dilation = numbers(data, rank, 1, 4), numbers(data, rank, 1, 4), numbers(data, rank, 1, 2)
    padding, extra = numbers(data, rank, 0, 2), [data.draw(st.integers(0, step - 1)) for step in stride]
    x, w = sample((2, 2 * groups, *numbers(data, rank, 5, 7))), sample((2 * groups, 3, *size), seed=1)
    oracle = getattr(torch.nn.functional, f"conv_transpose{rank}d")
    expected = oracle(torch.tensor(x), torch.tensor(w), None, stride, padding, extra, groups, dilation).numpy()
    convolve = get_operator(f"nn.conv{rank}d_transpose").define
    check(
        lambda a, b: convolve(a, b, stride, padding, dilation, groups, output_padding=extra),
        expected,
        x,
        w,
        symbolic=[symbolic and rank == 1, False],
        tolerance=1e-4,
    )


@both_ways
def test_a_transposed_convolution_scatters_each_input(symbolic):
    x, w, whole = sample((1, 2, 3, 3)), sample((2, 3, 4, 3)), np.zeros((1, 3, 9, 7), "float32")
    for i, j in np.ndindex(3, 3):
        whole[:, :, 2 * i : 2 * i + 4, 2 * j : 2 * j + 3] += np.tensordot(x[:, :, i, j], w, 1)
    check(
        lambda a, b: topi.nn.conv2d_transpose_nchw(a, b, 2, (1, 0, 0, 2), "float32", (1, 0)),
        whole[:, :, 1:, :-2],
        x,
        w,
        symbolic=[symbolic, False],
        tolerance=1e-4,
    )


@both_ways
@pytest.mark.parametrize("size, stride, dilation", [(3, 2, 1), (4, 2, 1), (2, 3, 1), (3, 1, 1), (2, 3, 2)])
def test_a_transposed_convolution_multiplies_no_infinity_by_a_zero_of_its_own(size, stride, dilation, symbolic):
    def scattered(x, w):
        whole = np.zeros((1, 4, 4 * stride + (size - 1) * dilation + 2), "float32")
        for i, j, channel in np.ndindex(5, size, 6):
            group = slice(channel // 3 * 2, channel // 3 * 2 + 2)
            whole[0, group, i * stride + j * dilation] += x[0, channel, i] * w[channel, :, j]
        return whole[:, :, 1:]

    convolve = get_operator("nn.conv1d_transpose").define
    operands = [abs(sample((1, 6, 5))), abs(sample((6, 2, size), seed=1))]
    kernel = Kernel(lambda a, b: convolve(a, b, stride, (1, 0), dilation, 2, output_padding=1), operands, symbolic)
    places = (0, (0, 1, 2)), (0, (0, 4, 0)), (1, (4, 1, 0)), (1, (0, 0, -1))
    for (which, place), value in zip(places, [np.inf, np.nan, -np.inf, np.inf]):
        spoilt = [operand.copy() for operand in operands]
        spoilt[which][place] = value
        assert_same(kernel(*spoilt), scattered(*spoilt), tolerance=1e-5)


def test_bad_input():
    def conv(stride=1, padding=0, **options):
        return lambda a, b: topi.nn.conv2d(a, b, stride, padding, 1, **options)

    x, w = (1, 2, 4, 4), (3, 2, 3, 3)
    refused(r"nn.conv2d: a window of 5 is larger .* \(1, 2, 4, 4\) and \(3, 2, 5, 5\)", conv(), x, (3, 2, 5, 5))
    refused("channels .* got 2 and 3", conv(), x, (3, 3, 3, 3))
    refused("strides must be", conv(stride=0), x, w)
    refused("padding must be", conv(padding="FULL"), x, w)
    refused("padding must be", conv(padding=(1, 1, 1)), x, w)
    refused("padding must not be negative", conv(padding=-1), x, w)
    refused("rank 5 for the layout NCHW4c", conv(data_layout="NCHW4c"), x, w)
    refused("data must have rank 4", conv(), x[1:], w)
    refused("3 filters do not divide into 2", lambda a, b: topi.nn.group_conv2d_nchw(a, b, 1, 0, 1, 2), x, (3, 1, 3, 3))
    refused_when_called("a window of 3 is larger", conv(), sample((1, 2, 2, 4)), sample(w), symbolic=[True, False])

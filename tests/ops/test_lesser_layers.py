"""Layers that few networks have, and `topi`'s names for single layouts, against torch and NumPy."""

import numpy as np
import pytest
from support.operators import both_ways, check, refused, refused_when_called, sample
from support.peers import require

from tvmlite import relay, topi
from tvmlite.topi import nn


@pytest.fixture
def torch():
    return require("torch")


def last(array):
    return np.ascontiguousarray(np.moveaxis(array, 1, -1))


def blocked(array, block):
    return last(array.reshape(-1, block, *array.shape[2:])).reshape(len(array), -1, *array.shape[2:], block)


@both_ways
def test_normalizations_and_mirrors(torch, symbolic):
    x, functional = sample((2, 6, 3, 4)), torch.nn.functional
    expected = [
        functional.local_response_norm(torch.tensor(x), 3, 0.5, 0.75, 2).numpy(),
        x / np.sqrt(np.maximum((x * x).sum((1, 3), keepdims=True), 20)),
        *(np.pad(x, [(0, 0), (0, 1), (2, 0), (1, 3)], mode) for mode in ("symmetric", "reflect")),
    ]

    def layers(a):
        mirrors = [nn.mirror_pad(a, [0, 0, 2, 1], [0, 1, 0, 3], mode) for mode in ("SYMMETRIC", "REFLECT")]
        return nn.lrn(a, 3, alpha=0.5), nn.l2_normalize(a, 20, [1, 3]), *mirrors

    check(layers, expected, x, symbolic=symbolic, tolerance=1e-5)


@both_ways
def test_blocks_move_between_space_and_channels(torch, symbolic):
    x = sample((2, 12, 3, 2))
    by_depth = x.reshape(2, 2, 2, 3, 3, 2).transpose(0, 4, 1, 5, 2, 3).reshape(2, 6, 4, 3)

    def moves(first, channels_last):
        spread = nn.depth_to_space(channels_last, 2, "NHWC")
        return nn.depth_to_space(first, 2, mode="CRD"), spread, nn.space_to_depth(spread, 2, "NHWC")

    check(moves, [torch.pixel_shuffle(torch.tensor(x), 2).numpy(), by_depth, last(x)], x, last(x), symbolic=symbolic)
    check(lambda a: nn.depth_to_space(a, 2, mode="CDR"), torch.pixel_shuffle(torch.tensor(x), 2).numpy(), x)
    refused("the height is 3, which is no multiple of 2", lambda a: nn.space_to_depth(a, 2), x.shape)


@both_ways
def test_blocks_move_between_space_and_the_batch(symbolic):
    x = sample((2, 3, 4, 5))
    padded = np.pad(x, [(0, 0), (1, 0), (0, 2), (0, 0)], constant_values=7)

    def moves(a):
        batched = nn.space_to_batch_nd(a, [2, 3], [1, 0], [0, 2], 7)
        return batched, nn.batch_to_space_nd(batched, [2, 3], [1, 0], [0, 2])

    check(moves, [np.concatenate([padded[:, i::2, j::3] for i, j in np.ndindex(2, 3)]), x], x, symbolic=symbolic)
    refused("cropped sizes must not be negative", lambda a: nn.batch_to_space_nd(a, [2], [4], [3]), x.shape)


@pytest.mark.parametrize("shape, reduction", [((9, 5), "mean"), ((3, 5, 2, 2), "none"), ((5,), "sum")])
def test_likelihood_loss(torch, shape, reduction):
    x, weights, targets = (
        sample(shape),
        sample((5,)),
        sample((*shape[:1], *shape[2:])[len(shape) == 1 :], "uint8", spread=5),
    )
    expected = torch.nn.functional.nll_loss(
        *map(torch.tensor, (x, targets.astype("int64"), weights)), ignore_index=5, reduction=reduction
    )
    check(
        lambda *a: nn.nll_loss(*a, reduction, 5), expected.numpy(), x, targets, weights, symbolic=True, tolerance=1e-5
    )
    refused_when_called("from 0 to 4, got 5", nn.nll_loss, x, np.full_like(targets, 5), weights)


@pytest.mark.parametrize("projected, symbolic", [(0, True), (2, False)])
def test_lstm_matches_torch(torch, projected, symbolic):
    torch.manual_seed(0)
    layer, x = torch.nn.LSTM(3, 4, proj_size=projected), sample((5, 2, 3))
    starts, weights = (
        [sample((2, projected or 4), seed=1), sample((2, 4), seed=2)],
        [w.detach().numpy() for w in layer.parameters()],
    )
    hidden, (_, cells) = layer(torch.tensor(x), [torch.tensor(start[None]) for start in starts])

    def run(*inputs):
        outputs, memories = nn.lstm(*inputs, reverse=bool(projected))
        return outputs, topi.strided_slice(memories, [-1], [5])

    inputs = [np.ascontiguousarray(x[::-1]) if projected else x, *weights[:4], *starts, *weights[4:]]
    flags = [symbolic] + [False] * (len(inputs) - 1)
    check(run, [hidden.detach().numpy(), cells.detach().numpy()], *inputs, symbolic=flags, tolerance=1e-5)


def test_lstm_with_peepholes_and_another_order_of_gates():
    x, given, recalled, peepholes = sample((3, 2, 3)), sample((16, 3)), sample((16, 4)), sample((3, 2, 4))
    steps = [(np.zeros((2, 4), "float32"),) * 2]
    for row in x:
        hidden, cell = steps[-1]
        o, g, i, f = np.split(row @ given.T + hidden @ recalled.T, 4, 1)
        cell = cell / (1 + np.exp(-f - peepholes[1] * cell)) + np.tanh(g) / (1 + np.exp(-i - peepholes[0] * cell))
        steps.append((np.tanh(cell) / (1 + np.exp(-o - peepholes[2] * cell)), cell))

    def run(xs, wi, wh, p_i, p_f, p_o):
        return nn.lstm(xs, wi, wh, p_i=p_i, p_f=p_f, p_o=p_o, weight_layout="OGIF")

    check(run, list(map(np.stack, zip(*steps[1:]))), x, given, recalled, *peepholes, tolerance=1e-5)


@pytest.mark.parametrize("unipolar", [False, True])
def test_bitserial_layers_count_the_bits_of_each_pair_of_planes(unipolar):
    x, weight = sample((3, 16), "uint8"), sample((2, 16), "uint8", seed=1)
    planes = [[(a >> bit & 1).astype("int16") for bit in range(bits)] for a, bits in ((x, 3), (weight, 2))]
    total = sum(
        a @ (2 * b - 1 if unipolar else b).T << i + j for i, a in enumerate(planes[0]) for j, b in enumerate(planes[1])
    )

    def layers(a, w):
        images = [topi.expand_dims(matrix, 2, 2) for matrix in (a, w)]
        convolved = nn.bitserial_conv2d_nchw(*images, 1, 0, 3, 2, unipolar=unipolar)
        return nn.bitserial_dense(a, w, 3, 2, unipolar=unipolar), convolved, nn.bitpack(a, 3, 1, 0, "uint8")

    check(layers, [total, total[:, :, None, None], np.packbits(planes[0], 2)], x, weight)


def test_names_for_single_layouts(torch):
    x, w, line, taps = sample((2, 4, 3, 4, 5)), sample((4, 2, 2, 2, 3)), sample((2, 4, 6)), sample((4, 4, 3))
    functional, volumes, lines = (
        torch.nn.functional,
        list(map(torch.tensor, (x, w))),
        list(map(torch.tensor, (line, taps))),
    )
    volume, signal = (
        functional.conv3d(*volumes, padding=1, groups=2).numpy(),
        functional.conv1d(*lines, stride=2).numpy(),
    )
    check(lambda *a: nn.conv3d_ncdhw(*a, 1, 1, 1, 2), volume, x, w, tolerance=1e-5)
    check(
        lambda *a: nn.conv3d_ndhwc(*a, 1, 1, 1, 2),
        last(volume),
        last(x),
        w.transpose(2, 3, 4, 1, 0).copy(),
        tolerance=1e-5,
    )
    check(lambda *a: nn.conv1d_nwc(*a, 2), last(signal), last(line), taps.T.copy(), tolerance=1e-5)
    expected = functional.conv_transpose1d(*lines, stride=2, padding=1, output_padding=1).numpy()
    check(lambda *a: nn.conv1d_transpose_ncw(*a, 2, 1, None, (1,)), expected, line, taps, tolerance=1e-5)
    expected = functional.conv_transpose3d(*volumes).numpy()
    check(lambda *a: nn.conv3d_transpose_ncdhw(*a, 1, 0, None, 0), expected, x, w, tolerance=1e-5)


def test_products_and_scales_with_a_term_for_each_channel():
    x, a, b = sample((2, 3, 4, 3)), sample((3,)), sample((3,), seed=1)
    check(nn.scale_shift_nhwc, x * a + b, x, a, b, tolerance=1e-6)
    check(nn.scale_shift_nchw, x * a[:, None, None] + b[:, None, None], x, a, b, tolerance=1e-6)
    check(lambda *m: nn.matmul(*m, transpose_a=True), x[0, 0].T @ x[1, 0] + b, x[0, 0], x[1, 0], b, tolerance=1e-5)


@pytest.mark.parametrize("is_bound", [False, True])
def test_channels_in_blocks(torch, is_bound):
    data, weight = sample((2, 8, 5, 5)), sample((6, 8, 3, 3))
    x, w = relay.var("x", shape=(-1, 2, 5, 5, 4)), relay.var("w")
    layouts = {"data_layout": "NCHW4c", "kernel_layout": "OIHW4i3o", "out_layout": "NCHW2c"}
    y = relay.nn.max_pool2d(relay.nn.conv2d(x, w, channels=6, kernel_size=3, **layouts), 2, layout="NCHW2c")
    panels = weight.reshape(2, 3, 2, 4, 3, 3).transpose(0, 2, 4, 5, 3, 1).copy()
    function = relay.Function([x], relay.bind(y, {w: relay.const(panels)})) if is_bound else relay.Function([x, w], y)
    result = relay.create_executor("vm").evaluate(function)(blocked(data, 4), *([] if is_bound else [panels]))
    expected = torch.max_pool2d(torch.conv2d(torch.tensor(data), torch.tensor(weight)), 2, 1).numpy()
    np.testing.assert_allclose(result.numpy(), blocked(expected, 2), 1e-4, 1e-4)
    refused("axes HW once", lambda a: nn.global_pool(a, "max", "NCHW4h"), (1, 2, 3, 3, 4))

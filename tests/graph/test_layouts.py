"""Changing the layout of activations and weights, and Winograd's convolution, keep a graph's results."""

import itertools

import numpy as np
import pytest
from support.graphs import ANY, module, numbers, operator_names, runner, tensor
from support.peers import require

import tvmlite
from tvmlite import relay, te
from tvmlite._graph.passes.pipeline import optimize
from tvmlite.relay import nn


def weights(*shape):
    return relay.const(numbers(*shape))


def optimized_operators(mod):
    return operator_names(optimize(mod, None, tvmlite.target.Target("llvm"))["main"])


def convolve(data, weight, strides=None, padding=None, dilation=None, groups=1):
    """Convolve channels-first data, a tap at a time."""
    rank, window = data.ndim - 2, weight.shape[2:]
    strides, dilation, padding = strides or [1] * rank, dilation or [1] * rank, padding or [0] * 2 * rank
    data = np.pad(data, [(0, 0), (0, 0), *zip(padding[:rank], padding[rank:])])
    spans = [size - (taps - 1) * gap for size, taps, gap in zip(data.shape[2:], window, dilation)]
    result = 0
    for tap in itertools.product(*map(range, window)):
        places = [slice(n * gap, n * gap + span, step) for n, gap, span, step in zip(tap, dilation, spans, strides)]
        parts = zip(np.split(data[:, :, *places], groups, 1), np.split(weight[:, :, *tap], groups))
        result += np.concatenate([np.einsum("nc...,oc->no...", x, w) for x, w in parts], 1)
    return result


CONVOLUTIONS = {
    "1d": ((5, 13), (19, 5, 3), {"strides": [2], "padding": [2, 1]}),
    "1d depthwise": ((9, 11), (9, 1, 4), {"groups": 9, "dilation": [2]}),
    "pointwise": ((17, 3, 5), (33, 17, 1, 1), {}),
    "one pixel": ((3, 3, 2), (11, 3, 3, 2), {}),
    "dilated": ((3, 9, 8), (13, 3, 3, 2), {"dilation": [2, 3], "strides": [2, 1], "padding": [0, 2, 1, 3]}),
    "grouped": ((6, 5, 7), (15, 2, 2, 3), {"groups": 3, "padding": [1, 0, 0, 1]}),
    "depthwise": ((21, 7, 6), (21, 1, 3, 3), {"groups": 21, "strides": [2, 2], "padding": [0, 0, 1, 1]}),
    "depthwise with a multiplier": ((5, 4, 5), (15, 1, 3, 1), {"groups": 5}),
    "few channels": ((9, 5, 6), (5, 9, 2, 2), {}),
    "3d": ((3, 4, 5, 3), (9, 3, 2, 3, 1), {"strides": [1, 2, 1], "padding": [1, 0, 0, 0, 1, 2]}),
    "3d grouped": ((4, 3, 4, 5), (10, 2, 1, 2, 2), {"groups": 2, "dilation": [1, 2, 1]}),
}


@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_a_convolution_equals_numpy_first_in_a_graph_and_after_another(case):
    image, filters, options = CONVOLUTIONS[case]
    x, layer = tensor("x", ANY, *image), getattr(nn, f"conv{len(image) - 1}d")
    mixer = (image[0], image[0], *[1] * (len(image) - 1))
    shared = weights(*filters)
    both = [layer(x, shared, **options), layer(layer(x, weights(*mixer)), shared, **options)]
    model = tvmlite.compile(module([x], relay.Tuple(both)))
    for batch in 2, 0, 1:
        data = numbers(batch, *image)
        for result, source in zip(model(data), [data, convolve(data, numbers(*mixer))], strict=True):
            np.testing.assert_array_equal(result, convolve(source, numbers(*filters), **options), strict=True)


def test_the_size_of_the_image_may_be_unknown():
    x = tensor("x", 1, 3, ANY, ANY)
    y = nn.conv2d(nn.conv2d(x, weights(9, 3, 3, 3), padding=1), weights(10, 9, 2, 2), strides=2)
    model = tvmlite.compile(module([x], y))
    for data in numbers(1, 3, 2, 2), numbers(1, 3, 7, 12):
        inner = convolve(data, numbers(9, 3, 3, 3), padding=[1] * 4)
        np.testing.assert_array_equal(model(data), convolve(inner, numbers(10, 9, 2, 2), [2, 2]), strict=True)


@pytest.mark.parametrize("batch, size, padding", [(1, (12, 13), [1, 1, 1, 1]), (ANY, (15, 12), [0, 2, 0, 1])])
def test_winograd_equals_numpy(batch, size, padding):
    x = tensor("x", batch, 2, *size)
    mod = module([x], nn.conv2d(nn.conv2d(x, weights(49, 2, 1, 1)), weights(51, 49, 3, 3), padding=padding))
    assert "nn.winograd_products" in optimized_operators(mod)
    model = tvmlite.compile(mod)
    for count in (2, 0) if batch is ANY else (1,):
        data = numbers(count, 2, *size)
        expected = convolve(convolve(data, numbers(49, 2, 1, 1)), numbers(51, 49, 3, 3), padding=padding)
        np.testing.assert_array_equal(model(data), expected, strict=True)


def after_a_copy(weight, target="llvm"):
    """Return a model of a 3×3 convolution, with a layer before it that puts the channels last."""
    x, channels = tensor("x", ANY, weight.shape[1], 13, 12), weight.shape[1]
    copy = nn.conv2d(x, relay.const(np.ones((channels, 1, 1, 1), "float32")), groups=channels)
    return tvmlite.compile(
        module([x], nn.conv2d(copy, relay.const(weight), padding=1) * relay.const(2.0)), target=target
    )


def assert_rounds_as_a_plain_sum(model, data, weight):
    with np.errstate(invalid="ignore"):
        exact, scale = (2 * convolve(f(data.astype("float64")), f(weight), padding=[1] * 4) for f in (np.asarray, abs))
    result, is_finite = model(data), np.isfinite(exact)
    np.testing.assert_array_equal(result[~is_finite], exact[~is_finite])
    assert (abs(result[is_finite] - exact[is_finite]) <= 2e-6 * scale[is_finite]).all()


def kernels_run(model, data):
    return {line.split()[0] for line in str(model.profile(data)).splitlines()}


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "float32")


def test_winograd_gives_way_to_the_plain_sum_on_data_that_would_spoil_it():
    weight, data = normal(48, 52, 3, 3), np.maximum(normal(2, 52, 13, 12), 0)
    weight[:, [0, 1, 2, 3, 4, 51], 2] = 0
    data[0] *= 1e-6
    model = after_a_copy(weight)
    assert "nn_winograd_products" in kernels_run(model, data)
    assert_rounds_as_a_plain_sum(model, data, weight)
    places = (0, 0, 5, 5), (1, 51, 12, 11), (1, 0, 7), np.s_[1, :5, 0, 0], np.s_[0, :, 12], np.s_[1, 3]
    for place, value in itertools.product(places, [1e4, -1e9, np.inf, np.nan]):
        spoilt = data.copy()
        spoilt[place] = value
        assert "nn_winograd_products" not in kernels_run(model, spoilt)
        assert_rounds_as_a_plain_sum(model, spoilt, weight)
    data[1, :, 8:] *= 1e9
    assert_rounds_as_a_plain_sum(model, data, weight)


def test_winograd_does_not_overflow_where_the_plain_sum_does_not():
    weight, data = normal(48, 48, 3, 3) / 1000, np.sign(normal(1, 48, 13, 12)) * np.float32(3e38)
    assert_rounds_as_a_plain_sum(after_a_copy(weight), data, weight)


@pytest.mark.parametrize("mask", [[[1, 1, 1], [1, 0, 0], [0, 0, 0]], [[0, 0, 0], [0, 1, 0], [0, 0, 0]]])
def test_the_rows_that_a_filter_masks_leave_no_trace(mask):
    weight, data = normal(48, 48, 3, 3) * np.float32(mask), normal(1, 48, 13, 12)
    model, changed = after_a_copy(weight), data.copy()
    changed[:, :, 7:] *= 50
    np.testing.assert_array_equal(model(changed)[:, :, :7], model(data)[:, :, :7])


def test_with_fast_math_winograd_checks_nothing():
    kernels = kernels_run(after_a_copy(normal(48, 48, 3, 3), "llvm -fast-math"), normal(1, 48, 13, 12))
    assert "nn_winograd_products" in kernels and "nn_winograd_suits" not in kernels


def add_channel_number(attrs, inputs, out_type):
    return [te.compute(inputs[0].shape, lambda n, c, h, w: inputs[0][n, c, h, w] + c.astype("float32"))]


relay.op.register("test.add_channel_number")
relay.op.register_compute("test.add_channel_number", add_channel_number)

# Height, width and channels are equal, so that taking one axis for another fails no type check.
SIDE = 8
FOLLOWERS = {
    "unary": lambda y, z: relay.clip(nn.leaky_relu(y, 0.5), -9, 9).astype("int32"),
    "scalar": lambda y, z: y * relay.const(2.0),
    "row": lambda y, z: y + weights(SIDE),
    "channel": lambda y, z: weights(SIDE, 1, 1) - y,
    "input": lambda y, z: relay.where(y > z, z, y),
    "higher rank": lambda y, z: y + weights(2, 1, 1, SIDE, 1),
    "bias": lambda y, z: nn.bias_add(nn.bias_add(y, weights(SIDE)), weights(SIDE), axis=-2),
    "prelu": lambda y, z: nn.prelu(y, weights(SIDE), axis=3),
    "pad": lambda y, z: nn.pad(y, [(0, 1), (1, 0), (2, 0), (0, 3)], 7),
    "reflect": lambda y, z: nn.pad(y, [(0, 0), (0, 0), (2, 0), (1, 3)], pad_mode="reflect"),
    "concatenate": lambda y, z: relay.concatenate([z, y, nn.relu(y)], 1),
    "concatenate last": lambda y, z: relay.concatenate([y, z], -1),
    "stack": lambda y, z: relay.stack([y, y], 2),
    "mean": lambda y, z: relay.mean(y, [2, 3], keepdims=True),
    "sum of the others": lambda y, z: relay.sum(y, [1], keepdims=True, exclude=True),
    "max": lambda y, z: relay.max(y, [-1], keepdims=True) - relay.min(y, 1, keepdims=True),
    "fewer axes": lambda y, z: relay.sum(y, [2]),
    "max pool": lambda y, z: nn.max_pool2d(y, (3, 2), (2, 1), padding=(1, 0, 0, 1), ceil_mode=True),
    "average pool": lambda y, z: nn.avg_pool2d(y, (2, 4), (1, 2)),
    "pool of another layout": lambda y, z: nn.max_pool2d(y, (3, 2), layout="NHWC"),
    "global pool": lambda y, z: nn.global_avg_pool2d(y) + nn.global_max_pool2d(y),
    "adaptive pool": lambda y, z: nn.adaptive_max_pool2d(y, (3, 2)),
    "resize": lambda y, z: relay.image.resize2d(y, (5, 11), method="nearest_neighbor"),
    "softmax": lambda y, z: nn.softmax(y, 1),
    "like": lambda y, z: relay.reshape_like(y, z) + relay.broadcast_to_like(weights(SIDE), y),
    "shape": lambda y, z: relay.shape_of(nn.max_pool2d(y, (3, 2))),
    "sized by values": lambda y, z: relay.broadcast_to(y, relay.shape_of(z) * relay.any(z < y).astype("int32")),
    "a user's": lambda y, z: relay.Call(relay.op.get("test.add_channel_number"), [y]),
    "flatten": lambda y, z: nn.batch_flatten(y),
    "reverse": lambda y, z: relay.transpose(y),
    "branches": lambda y, z: relay.If(relay.sum(z) > relay.const(0.0), nn.relu(y), y + z),
    "convolution of another layout": lambda y, z: nn.conv2d(y, weights(9, SIDE, 2, 1), data_layout="NHWC"),
}


def test_what_follows_a_convolution_equals_the_interpreter():
    x, z = tensor("x", ANY, 3, SIDE, SIDE), tensor("z", ANY, SIDE, SIDE, SIDE)
    y = nn.conv2d(x, weights(SIDE, 3, 1, 1))
    followers = {name: follow(y, z) for name, follow in FOLLOWERS.items()}
    mod = module([x, z], relay.Tuple(list(followers.values())))
    arrays = numbers(2, 3, SIDE, SIDE), numbers(2, SIDE, SIDE, SIDE)
    for name, result, expected in zip(followers, tvmlite.compile(mod)(*arrays), runner("debug", mod)(*arrays)):
        np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-7, err_msg=name)


def test_only_the_result_is_transposed_back():
    x = tensor("x", 1, 3, 8, 8)
    y = nn.max_pool2d(nn.relu(nn.bias_add(nn.conv2d(x, weights(8, 3, 3, 3)), weights(8))), (2, 2))
    y = relay.concatenate([y, y + nn.conv2d(y, weights(8, 1, 1, 1), groups=8)], 1)
    assert optimized_operators(module([x], y)).count("transpose") == 1


PRODUCTS = {
    "dense": ((7,), (37, 7), nn.dense, lambda x, w: x @ w.T),
    "dense of rank 3": ((3, 5), (9, 5), nn.dense, lambda x, w: x @ w.T),
    "dense of depth 1": ((1,), (70, 1), nn.dense, lambda x, w: x @ w.T),
    "dense of depth 0": ((0,), (8, 0), nn.dense, lambda x, w: x @ w.T),
    "nn.matmul": ((6,), (6, 21), nn.matmul, np.matmul),
    "transposed": ((6,), (21, 6), lambda x, w: nn.matmul(x, w, transpose_b=True), lambda x, w: x @ w.T),
    "dense of a transpose": ((6,), (6, 21), lambda x, w: nn.dense(x, relay.transpose(w)), np.matmul),
    "too narrow to pack": ((6,), (6, 2), lambda x, w: nn.dense(x, relay.transpose(w, (1, 0))), np.matmul),
    "axes in order": ((6,), (6, 6), lambda x, w: nn.dense(x, relay.transpose(w, (0, -1))), lambda x, w: x @ w.T),
    "matmul": ((6,), (6, 17), relay.matmul, np.matmul),
    "a square weight in two ways": (
        (9,),
        (9, 9),
        lambda x, w: nn.matmul(nn.dense(x, w), w) + relay.sum(w),
        lambda x, w: x @ w.T @ w + w.sum(),
    ),
    "widened": ((5,), (12, 5), lambda x, w: nn.dense(x, w, out_dtype="float64"), lambda x, w: np.float64(x @ w.T)),
}


@pytest.mark.parametrize("case", PRODUCTS)
def test_a_product_with_a_constant_equals_numpy(case):
    row, weight, layer, reference = PRODUCTS[case]
    x = tensor("x", ANY, *row)
    model = tvmlite.compile(module([x], layer(x, weights(*weight))))
    for batch in 13, 0, 1:
        data = numbers(batch, *row)
        np.testing.assert_array_equal(model(data), reference(data, numbers(*weight)))


def test_a_transposed_weight_is_packed_without_a_kernel():
    x = tensor("x", 4, 32)
    with tvmlite.testing.record_phases() as seconds:
        assert optimized_operators(module([x], nn.dense(x, relay.transpose(weights(32, 48))))) == ["nn.dense_packed"]
    assert "emit" not in seconds


def test_a_shared_weight_is_packed_once():
    x, w = tensor("x", 4, 32), weights(32, 32)
    outer = optimize(module([x], nn.dense(nn.dense(x, w), w)), None, tvmlite.target.Target("llvm"))["main"].body
    assert outer.op.name == "nn.dense_packed" and outer.args[1] is outer.args[0].args[1]


def test_weights_start_on_a_cache_line():
    x, bias = relay.var("x", shape=(8, 600)), relay.const(np.ones(603, "float32")[3:])
    model = tvmlite.compile(tvmlite.IRModule.from_expr(relay.nn.dense(x, weights(600, 600)) + bias))
    assert [array.ctypes.data % 64 for array in model._executable.arrays] == [0, 0]


@pytest.mark.parametrize(
    "kernel, strides, padding, extra",
    [
        ([16], [8], [4], [0]),
        ([6], [2], [5], [1]),
        ([4, 2], [2, 2], [1, 0], [1, 0]),
        ([3, 2, 4], [1, 2, 2], [1] * 3, [0] * 3),
    ],
)
def test_a_transposed_convolution_runs_by_phases_and_equals_torch(kernel, strides, padding, extra):
    torch, rank = require("torch"), len(kernel)
    x, weight = tensor("x", ANY, 5, *[ANY] * rank), weights(5, 9, *kernel)
    spread = getattr(nn, f"conv{rank}d_transpose")(x, weight, strides=strides, padding=padding, output_padding=extra)
    mod = module([x], relay.strided_slice(nn.relu(spread), [1], [8], axes=[1]))
    assert "nn.interleave" in optimized_operators(mod)
    data, reference = numbers(2, 5, *[6] * rank), getattr(torch.nn.functional, f"conv_transpose{rank}d")
    expected = reference(torch.tensor(data), torch.tensor(weight.array), None, strides, padding, extra).relu()
    np.testing.assert_allclose(tvmlite.compile(mod)(data), expected[:, 1:8], atol=1e-4)

"""Products, convolutions, pools, normalizations, attention, recurrent layers and resizing, beside eager mode."""

import math
from functools import partial

import pytest
from support.torch_programs import assert_same, check, torch

F, aten = torch.nn.functional, torch.ops.aten


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def normal(*shapes):
    return [torch.randn(shape) for shape in shapes]


def test_products_and_distances():
    def products(a, b, c, batch):
        return (
            *(a @ b.t(), a.t() @ a, batch @ a.t(), batch.mT @ batch, F.linear(batch, b, c), F.linear(a, b[0])),
            torch.addmm(c, a, b.t(), beta=0.5, alpha=-2),
            torch.addmm(c * math.nan, a, b.t(), beta=0),
            torch.mm(a[:, :0], b[:, :0].t()),
            *(torch.cdist(batch, a, p) for p in (0, 1, 2, 2.5, math.inf)),
            torch.pdist(b),
        )

    check(products, *normal((3, 5), (7, 5), (7,), (2, 4, 5)))


@pytest.mark.parametrize("dynamic", [False, True])
def test_convolutions_and_their_gradients(dynamic):
    def convolutions(x, weight, bias):
        for is_transposed, extra in (False, [0, 0]), (True, [1, 1]):
            options = [2, 1], [1, 0], [1, 2], is_transposed, extra, 2
            y = aten.convolution(x, weight, bias, *options)
            yield y, aten.convolution_backward(y.sin(), x, weight, [4], *options, [True] * 3)

    weight, bias = normal((4, 2, 3, 2), (4,))
    function = lambda x: list(convolutions(x, weight, bias))  # noqa: E731
    model = check(function, torch.randn(2, 4, 8, 7), dynamic=dynamic, atol=1e-4)
    if dynamic:
        assert_same(model, function, torch.randn(3, 4, 9, 6), atol=1e-4, rtol=1e-4)


def test_the_gradients_of_a_depthwise_convolution_with_a_multiplier():
    def gradients(of_result, x, weight):
        return aten.convolution_backward(of_result, x, weight, [6], [2], [1], [1], False, [0], 3, [True] * 3)

    check(gradients, *normal((2, 6, 4), (2, 3, 8), (6, 1, 3)))


def test_pools_and_their_gradients():
    def pools(x, spoilt):
        window = [3, 2], [2, 2], [1, 0]
        largest, indices = aten.max_pool2d_with_indices(spoilt, *window, [1, 2], True)
        results = [largest, indices, F.max_pool1d(x[0], 2), F.adaptive_max_pool2d(x, (3, 4))]
        results += [aten.max_pool2d_with_indices_backward(indices.float(), spoilt, *window, [1, 2], True, indices)]
        for options in (True, True, None), (True, False, None), (False, True, 5):
            means = aten.avg_pool2d(x, *window, *options)
            results += [means, aten.avg_pool2d_backward(means, x, *window, *options)]
        adapted = F.adaptive_avg_pool2d(x, (3, 11))
        return results, adapted, aten._adaptive_avg_pool2d_backward(adapted, x), F.avg_pool3d(x, 2)

    spoilt = torch.randn(3, 8, 7).round()
    spoilt[0, :2], spoilt[1] = math.nan, -math.inf
    check(pools, torch.randn(2, 3, 8, 7), spoilt)


def test_normalizations_and_their_statistics():
    def normalizations(x, weight, bias, mean, variance):
        return (
            aten.native_layer_norm(x, [6, 4], None, None, 1e-3),
            aten.native_layer_norm(x.mT, [6], None, bias, 1e-3),
            aten.native_group_norm(x, weight, None, 3, 6, 4, 2, 1e-3),
            aten._native_batch_norm_legit_functional(x, weight, bias, mean, variance, True, 0.3, 1e-3),
            F.batch_norm(x, mean, variance),
            F.instance_norm(x, weight=weight, bias=bias),
        )

    check(normalizations, *normal((3, 6, 4), (6,), (6,), (6,)), torch.rand(6))


@pytest.mark.parametrize("dynamic", [False, True])
def test_attention_and_its_gradient(dynamic):
    def attention(q, k, v, bias):
        flash = aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, attn_mask=bias)
        return (
            F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True),
            F.scaled_dot_product_attention(q[0], k[0, 0], v[0, 0], bias > 0, scale=0.3),
            flash,
            aten._scaled_dot_product_flash_attention_for_cpu_backward(
                q.cos(), q, k, v, *flash, 0, False, attn_mask=bias
            ),
        )

    *tensors, bias = normal((3, 4, 5, 8), (3, 2, 7, 8), (3, 2, 7, 8), (5, 7))
    bias[1] = -math.inf
    check(attention, *tensors, bias, dynamic=dynamic)


def test_the_fused_layers_of_a_transformer():
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval().requires_grad_(False)
    heads, feeding = list(layer.self_attn.parameters()), [*layer.linear1.parameters(), *layer.linear2.parameters()]

    def fused(x, padding, *norms):
        encoded = partial(aten._transformer_encoder_layer_fwd, x, 8, 2, *heads)
        return (
            encoded(True, True, 1e-5, *norms, *feeding),
            encoded(False, False, 1e-5, *norms, *feeding, padding, 1),
            aten._native_multi_head_attention(x, x, x, 8, 2, *heads, padding, True, True, 1),
        )

    check(fused, torch.randn(3, 5, 8), torch.arange(5) > torch.tensor([[4], [0], [2]]), *normal(*[(8,)] * 4))


@pytest.mark.parametrize(
    "make",
    [
        partial(torch.nn.LSTM, num_layers=2, bidirectional=True, batch_first=True),
        partial(torch.nn.LSTM, bias=False, proj_size=3),
        torch.nn.GRU,
        partial(torch.nn.RNN, nonlinearity="relu"),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_recurrent_layers(make):
    check(make(4, 6).eval(), torch.randn(5, 2, 4))


def test_resizing_and_sampling():
    def images(x, grid):
        blends = [("bilinear", False), ("bilinear", True), ("bicubic", False)]
        goals = {"size": (4, 13)}, {"scale_factor": (1.1, 0.6)}
        return (
            [F.interpolate(x, mode=mode, **goal) for mode in ("nearest", "nearest-exact") for goal in goals],
            [F.interpolate(x, mode=mode, antialias=flag, **goal) for mode, flag in blends for goal in goals],
            F.interpolate(x, scale_factor=2),
            F.interpolate(x[0], 12, mode="linear", align_corners=True),
            F.grid_sample(x, grid, "bilinear", "zeros", False),
            F.grid_sample(x, (grid * 7).round() / 8, "nearest", "reflection", False),
            F.grid_sample(x, grid, "bicubic", "border", True),
        )

    check(images, *normal((1, 2, 8, 8), (1, 3, 9, 2)), atol=1e-5)

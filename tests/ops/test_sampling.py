"""Operators that read images between pixels or within boxes, against torch, ONNX Runtime and NumPy."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper
from support.operators import both_ways, check, refused, refused_when_called, sample
from support.peers import require

from tvmlite import IRModule, TVMError, relay, topi
from tvmlite._ops.image.filters import deformable_conv2d
from tvmlite.topi import vision

ROIS = np.float32([[1, 0.4, 1.2, 9.1, 7.7], [0, -6, -3, 4, 30], [1, 5, 5, 5, 5], [0, 40, 40, 50, 50]])


def last(array):
    return np.ascontiguousarray(np.moveaxis(array, 1, -1))


def torch_result(name, *arrays, **options):
    torch = require("torch")
    return getattr(torch.nn.functional, name)(*map(torch.tensor, arrays), **options).numpy()


def onnx_node(kind, arrays, **attributes):
    names = [f"x{n}" for n in range(len(arrays))]
    inputs = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for n, a in zip(names, arrays)
    ]
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph([helper.make_node(kind, names, ["y"], **attributes)], "node", inputs, [output])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    return model, dict(zip(names, arrays))


@both_ways
def test_upsampling_matches_torch(symbolic):
    x, volume = sample((2, 3, 4, 6)), sample((1, 2, 3, 2, 4))
    expected = [
        torch_result("interpolate", x, scale_factor=(2, 1.5)),
        torch_result("interpolate", x, scale_factor=(3, 2), mode="bilinear", align_corners=True),
        torch_result("interpolate", volume, scale_factor=(2, 3, 1.5), mode="trilinear"),
    ]

    def upsample(a, b):
        smooth = topi.nn.upsampling(a, 3, 2.0, method="bilinear", align_corners=True)
        return topi.nn.upsampling(a, 2, 1.5), smooth, topi.nn.upsampling3d(b, 2, 3, 1.5, method="trilinear")

    check(upsample, expected, x, volume, symbolic=symbolic, tolerance=1e-5)


def test_upsampling_takes_blocked_layouts_and_factors_at_run_time():
    x, scale = relay.var("x", shape=(-1, 2, 3, 2, 4)), relay.var("scale", "float32")
    run = relay.create_executor("vm").evaluate(relay.Function([x, scale], relay.nn.upsampling(x, 2, scale, "NCHW4c")))
    data = sample((1, 2, 3, 2, 4))
    np.testing.assert_array_equal(run(data, np.float32(3)).numpy(), data.repeat(2, 2).repeat(3, 3))
    with pytest.raises(TVMError, match="scales must be positive"):
        run(data, np.float32("nan"))
    refused("a scale must be positive", lambda a: topi.nn.upsampling(a, 0, 1), (1, 1, 2, 2))


@pytest.mark.parametrize("method, padding, corners", [("bilinear", "zeros", True), ("bicubic", "reflection", False)])
def test_sampling_an_affine_grid_matches_torch(method, padding, corners):
    x, theta = sample((2, 3, 5, 6)), sample((2, 2, 3))
    grid = torch_result("affine_grid", theta, size=(2, 3, 4, 7), align_corners=True)
    expected = torch_result("grid_sample", x, grid, mode=method, padding_mode=padding, align_corners=corners)

    def warp(image, matrices):
        return topi.image.grid_sample(image, topi.image.affine_grid(matrices, (4, 7)), method, "NCHW", padding, corners)

    check(warp, expected, x, theta, symbolic=corners, tolerance=1e-4)


@both_ways
def test_crops_are_resized_and_filled_outside(symbolic):
    rows, columns = np.mgrid[:5, :9]
    ramps = np.float32([[rows + 10 * columns], [2 * rows - columns]])
    boxes, owners = np.float32([[0, 0.25, 1, 0.5], [0.7, 1, -0.2, 0.1]]), np.int32([1, 0])
    y, x = (
        np.linspace(boxes[:, 0], boxes[:, 2], 4).T[:, :, None] * 4,
        np.linspace(boxes[:, 1], boxes[:, 3], 3).T[:, None] * 8,
    )

    def ramp_at(down, across):
        return np.where(y >= 0, [2 * down[0] - across[0], down[1] + 10 * across[1]], 7)[:, None].astype("float32")

    def crop(*inputs):
        return [
            topi.image.crop_and_resize(*inputs, (4, 3), "NCHW", method, 7)
            for method in ("bilinear", "nearest_neighbor")
        ]

    check(crop, [ramp_at(y, x), ramp_at(y.round(), x.round())], ramps, boxes, owners, symbolic=symbolic, tolerance=1e-5)


@both_ways
def test_roi_align_matches_onnx_runtime(symbolic):
    x, options = sample((2, 3, 6, 7)), {"spatial_scale": 0.5, "coordinate_transformation_mode": "output_half_pixel"}

    def means(height, width, samples):
        arrays = [x, np.ascontiguousarray(ROIS[:, 1:]), ROIS[:, 0].astype("int64")]
        model, feeds = onnx_node(
            "RoiAlign", arrays, output_height=height, output_width=width, sampling_ratio=samples, **options
        )
        return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)[0]

    def align(a, b, rois):
        return vision.roi_align_nchw(a, rois, (2, 3), 0.5, b"avg"), vision.roi_align_nhwc(b, rois, (2, 3), 0.5, 1, 2)

    # A bin with one sample is that sample.
    peaks = means(4, 6, 1).reshape(4, 3, 2, 2, 3, 2).max((3, 5))
    check(align, [means(2, 3, 0), last(peaks)], x, last(x), ROIS, symbolic=symbolic, tolerance=1e-5)


@both_ways
def test_roi_pool_is_an_adaptive_pool_of_whole_pixels(symbolic):
    x = sample((2, 3, 9, 11))
    canvas = np.pad(x, [(0, 0), (0, 0), (10, 50), (10, 50)], constant_values=-np.inf)
    crops = [canvas[n - 10, :, y1 : y2 + 1, x1 : x2 + 1] for n, x1, y1, x2, y2 in ROIS.round().astype(int) + 10]
    expected = np.stack([torch_result("adaptive_max_pool2d", crop, output_size=(3, 2)) for crop in crops])
    check(
        lambda a, rois: vision.roi_pool_nchw(a, rois, (3, 2), 1.0),
        np.nan_to_num(expected, neginf=0),
        x,
        ROIS,
        symbolic=symbolic,
    )


@pytest.mark.parametrize(
    "pool",
    [
        lambda a, rois: vision.roi_align_nchw(a, rois, 2, 1.0),
        lambda a, rois: vision.roi_pool_nchw(a, rois, 2, 1.0),
        lambda a, rois: topi.image.crop_and_resize(
            a, topi.full((4, 4), "float32", 0.5), topi.full((4,), "int32", 1), 2
        ),
    ],
)
def test_a_box_in_an_absent_image_is_refused(pool):
    refused_when_called("there is no image 1", pool, sample((1, 2, 8, 8)), ROIS, symbolic=False)


@both_ways
def test_deformable_convolution_matches_onnx(symbolic):
    evaluator = require("onnx.reference").ReferenceEvaluator
    x, weight, offset, mask = sample((1, 4, 5, 4)), sample((4, 2, 2, 3)), sample((1, 24, 3, 4)), sample((1, 12, 3, 4))
    options = {"strides": (2, 1), "pads": (1, 1, 1, 1), "dilations": (2, 1), "group": 2, "offset_group": 2}
    model, feeds = onnx_node("DeformConv", [x, weight, offset, np.zeros(4, "float32"), mask], **options)

    def convolve(a, b, w, gains):
        return deformable_conv2d(a, b, w, (2, 1), 1, (2, 1), 2, 2, mask=gains, fades_in=True)

    check(
        convolve,
        evaluator(model).run(None, feeds),
        x,
        offset,
        weight,
        mask,
        symbolic=[symbolic] * 2 + [False] * 2,
        tolerance=1e-5,
    )


def test_a_deformed_tap_before_the_first_pixel_is_zero():
    x, offset = np.float32([1, 2, 4]).reshape(1, 1, 3, 1), np.float32([0, -0.5, 0, 0.5, 0, 0.5]).reshape(1, 1, 3, 2)
    inputs = x, offset, np.ones((1, 1, 1, 1), "float32")
    check(
        lambda *a: topi.nn.deformable_conv2d_nhwc(*a, 1, 0, 1, 1, 1, None),
        np.float32([0, 3, 2]).reshape(x.shape),
        *inputs,
    )


@both_ways
def test_dilation_and_correlation_match_numpy(symbolic):
    x, y, weight = sample((2, 3, 7, 6)), sample((2, 3, 7, 6), seed=1), sample((3, 2, 3))
    a, b = (np.pad(image, [(0, 0), (0, 0), (2, 2), (1, 1)]) for image in (x, y))
    windows = np.lib.stride_tricks.sliding_window_view
    dilated = (windows(a, (3, 3), (2, 3))[:, :, ::2, ::2, ::2] + weight[:, None, None]).max((4, 5))
    shifted = np.stack([b[:, :, i : i + 7, j : j + 4] for i in (0, 2, 4) for j in (0, 2, 4)], 1)
    terms = a[:, None, :, 2:-2, 2:-2] * shifted, abs(a[:, None, :, 2:-2, 2:-2] - shifted)
    correlations = [windows(term, (3, 3), (3, 4))[:, :, :, ::2, ::2].mean((2, 5, 6)) for term in terms]

    def filters(first, second, w):
        both = [topi.nn.correlation_nchw(first, second, 3, 2, 2, 2, (2, 1), multiplies) for multiplies in (True, False)]
        return [topi.image.dilation2d_nchw(first, w, 2, (2, 1), (2, 1)), *both]

    check(filters, [dilated, *correlations], x, y, weight, symbolic=symbolic, tolerance=1e-5)


def test_the_offsets_and_the_weight_of_a_deformable_convolution_are_inferred():
    x = relay.var("x", shape=(1, 4, 9, 9))
    y = relay.nn.deformable_conv2d(x, relay.var("offset"), relay.var("w"), 2, channels=6, kernel_size=3)
    _, offset, weight = relay.transform.InferType()(IRModule.from_expr(y))["main"].params
    assert (offset.checked_type.concrete_shape, weight.checked_type.concrete_shape) == ((1, 18, 4, 4), (6, 4, 3, 3))

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.operators import check, few, refused, sample, shapes
from support.peers import require

from tvmlite import topi

ROW = np.float32([10, 20, 30, 40]).reshape(1, 1, 1, 4)


@few
@given(shapes(2, 2, 1, 9), shapes(2, 2, 1, 20), st.sampled_from(["linear", "cubic"]), st.booleans(), st.booleans())
def test_blending_matches_torch(old, new, method, corners, symbolic):
    torch = require("torch")
    x, mode = sample((1, 2, *old)), "align_corners" if corners else "half_pixel"
    expected = torch.nn.functional.interpolate(torch.tensor(x), new, mode=f"bi{method}", align_corners=corners).numpy()
    check(
        lambda a: topi.image.resize2d(a, None, new, "NCHW", method, mode, bicubic_alpha=-0.75),
        expected,
        x,
        symbolic=symbolic,
        tolerance=1e-4,
    )


@few
@given(shapes(2, 2, 1, 30), shapes(2, 2, 0, 30), st.booleans())
def test_nearest_places_are_exact(old, new, symbolic):
    x = sample((1, *old, 2), "int64")
    rows, columns = (np.arange(m) * n // max(m, 1) for n, m in zip(old, new))
    check(
        lambda a: topi.image.resize2d(a, None, new, "NHWC", "nearest_neighbor", "asymmetric"),
        x[:, rows][:, :, columns],
        x,
        symbolic=symbolic,
    )


@pytest.mark.parametrize(
    "options, expected",
    [
        (("nearest_neighbor", "half_pixel", "round_prefer_floor"), [10, 30]),
        (("nearest_neighbor", "half_pixel", "round_prefer_ceil"), [20, 40]),
        (("nearest_neighbor", "align_corners"), [10, 30, 40]),
        (("nearest_neighbor", "asymmetric", "ceil"), [10, 30, 40]),
        (("nearest_neighbor", "tf_half_pixel_for_nn"), [20, 40]),
        (("linear", "half_pixel"), [25]),
        (("linear", "pytorch_half_pixel"), [10]),
        (("linear", "tf_crop_and_resize", "", -0.5, 0, -1.0), [25, 40, -1]),
        (("cubic", "half_pixel", "", -0.5, 1), [240 / 17, 610 / 17]),
    ],
)
def test_modes_on_a_row(options, expected):
    result = np.float32(expected).reshape(1, 1, 1, -1)
    check(
        lambda a: topi.image.resize2d(a, (0, 0.5, 1, 1.5), result.shape[2:], "NCHW", *options),
        result,
        ROW,
        tolerance=1e-6,
    )


def test_a_flat_integer_image_stays_flat():
    x = np.full((1, 1, 3, 5), 255, "uint8")
    check(lambda a: topi.image.resize2d(a, None, (7, 11)), np.full((1, 1, 7, 11), 255, "uint8"), x)


def test_a_wide_integer_keeps_its_digits():
    x = np.int32([2**30, 2**30 + 2]).reshape(1, 1, 1, 2)
    expected = (2**30 + np.int32([0, 1, 2])).reshape(1, 1, 1, 3)
    check(lambda a: topi.image.resize2d(a, None, (1, 3), "NCHW", "linear", "align_corners"), expected, x)


def test_an_infinity_reaches_only_the_pixels_that_weigh_it():
    x = np.float32([1, -np.inf, -np.inf, 4, 6]).reshape(1, 1, 1, 5)
    expected = np.float32([1, *[-np.inf] * 5, 4, 5, 6]).reshape(1, 1, 1, 9)
    check(lambda a: topi.image.resize2d(a, None, (1, 9), "NCHW", "linear", "align_corners"), expected, x)


def test_bad_input():
    refused("method must be one of", lambda a: topi.image.resize2d(a, None, (2, 2), method="area"), ROW.shape)
    refused("size must hold 2 numbers", lambda a: topi.image.resize2d(a, None, (2,)), ROW.shape)
    refused("image.resize2d: axis 2 is empty", lambda a: topi.image.resize2d(a, None, (2, 2)), (1, 1, 0, 4))

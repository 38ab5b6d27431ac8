"""What random nodes miss, or ONNX Runtime cannot judge: extreme values, integers, and inputs that are not valid."""

import numpy as np
import onnx
import pytest
from support.onnx_models import assert_matches_runtime, floats, parse

import tvmlite
from tvmlite import TVMError

INF = np.inf


def run(body, opset=18, outputs="y", **inputs):
    """Return what `body` gives for `inputs`, which must be the same whether they are constants or come with a call."""
    model = parse(f"() => ({outputs}) {{ {body} }}", opset)
    for name, array in inputs.items():
        code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, code, array.shape))
    result = tvmlite.compile(model)(**inputs)
    for late, early in zip(*(r if isinstance(r, tuple) else (r,) for r in (result, tvmlite.compile(model, inputs)()))):
        np.testing.assert_allclose(early, late, rtol=1e-6)
    return result


def row(values, dtype="float32"):
    return np.array(values, dtype).reshape(1, 1, 1, -1)


def along_rows(factor):
    return np.float32([1, 1, 1, factor])


@pytest.mark.parametrize(("dtype", "centre"), [("float16", 2000), ("float32", 1e6), ("float64", 1e12)])
@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (17, "y = LayerNormalization (x, one)"),
        (17, "y, m, r = LayerNormalization <axis = 1> (x, one)"),
        (18, "y = GroupNormalization <num_groups = 1> (x, one, zero)"),
        (21, "y = GroupNormalization <num_groups = 1> (x, one, zero)"),
        (13, "y = MeanVarianceNormalization (x)"),
    ],
)
def test_normalization_keeps_its_digits_far_from_zero(opset, body, dtype, centre):
    signs = row([1, -1, -1, 1], dtype)
    result = run(body, opset, x=signs + np.array(centre, dtype), one=np.ones(1, dtype), zero=np.zeros(1, dtype))
    assert result.dtype == dtype
    np.testing.assert_allclose(result, signs, rtol=1e-3)


def test_the_statistics_of_a_layer_have_the_stash_type():
    x, scale = np.float16([[60000, 50016], [1, 3]]), np.float16([[10], [100]])
    y, mean, factor = run("y, m, r = LayerNormalization <epsilon = 0.0> (x, s)", outputs="y, m, r", x=x, s=scale)
    assert (y.dtype, mean.dtype, factor.dtype) == ("float16", "float32", "float32")
    assert (y.tolist(), mean.tolist()) == ([[10, -10], [-100, 100]], [[55008], [2]])
    np.testing.assert_allclose(factor, [[1 / 4992], [1]], rtol=1e-6)


def test_flat_data_has_no_deviation():
    assert not run("y = MeanVarianceNormalization (x)", 13, x=row([1000.1] * 77)).any()


@pytest.mark.parametrize(("dtype", "unit"), [("float32", 1e30), ("float32", 1e-30), ("float64", 1e200)])
def test_norms_neither_overflow_nor_vanish(dtype, unit):
    x = row([3 * unit, -4 * unit], dtype)
    for body in "y = ReduceL2 (x)", "y = GlobalLpPool (x)":
        np.testing.assert_allclose(run(body, x=x).item(), 5 * unit, rtol=1e-6)
    np.testing.assert_allclose(run("y = LpNormalization (x)", x=x).ravel(), [0.6, -0.8], rtol=1e-6)


def test_float64_stays_float64():
    x = np.float64([[1e30, 1e30 + 1e20]])
    result = run("y = RMSNormalization (x, s)", 23, x=x, s=np.ones(2))
    np.testing.assert_allclose(result, x / np.sqrt((x * x).mean()), rtol=1e-14)
    window = run("y = BlackmanWindow <periodic = 0, output_datatype = 11> (n)", n=np.int64(9))
    np.testing.assert_allclose(window, np.blackman(9), atol=1e-15)


def test_tiny_values_survive():
    tiny = np.float32([-1e-10])
    np.testing.assert_allclose(run("y = Selu <alpha = 2.0, gamma = 3.0> (x)", 7, x=tiny), 6 * tiny, rtol=1e-6)
    np.testing.assert_allclose(run("y = Celu <alpha = 2.0> (x)", 12, x=tiny), tiny, rtol=1e-6)
    scores, rest = np.float32([[0, -30, -30]]), 2 * np.exp(-30)
    np.testing.assert_allclose(run("y = ReduceLogSumExp (x)", x=scores).item(), rest, rtol=1e-6)
    np.testing.assert_allclose(run("y = SoftmaxCrossEntropyLoss (x, t)", x=scores, t=np.int64([0])), rest, rtol=1e-6)


def test_log_sum_exp_of_infinities():
    x = np.float32([[-INF, -INF], [INF, 0], [INF, INF], [-INF, 5], [np.nan, 0]])
    result = run("y = ReduceLogSumExp <axes = [1], keepdims = 0> (x)", 13, x=x)
    np.testing.assert_array_equal(result, [-INF, INF, INF, 5, np.nan])


def test_the_mean_of_nothing_is_nan_as_in_numpy():
    assert np.isnan(run("y = ReduceMean <axes = [1]> (x)", 13, x=floats(2, 0))).all()


def test_what_is_ignored_does_not_count():
    scores, targets, weights = np.float32([[-INF, np.nan], [-INF, -2]]), np.int64([-100, 1]), np.float32([INF, 3])
    assert run("y = NegativeLogLikelihoodLoss <ignore_index = -100> (x, t, w)", x=scores, t=targets, w=weights) == 2
    assert run("y = Gemm <beta = 0.0> (a, a, c)", a=np.float32([[2]]), c=np.float32([INF])) == 4


@pytest.mark.parametrize(
    ("body", "inputs", "expected"),
    [
        ("y = Gemm <alpha = 0.5, beta = 0.5> (a, b, b)", (np.int32([[3], [-4]]), np.int32([[1]])), [2, -1]),
        ("y = Gemm <alpha = 0.25> (a, b)", (np.int32([[2**30]]), np.int32([[4]])), [2**30]),
        ("y = Gemm <alpha = 3.0> (a, b)", (np.int64([[2**53 + 1]]), np.int64([[1]])), [3 * 2**53 + 3]),
        ("y = Gemm <beta = -1.0> (a, b, b)", (np.uint32([[5]]), np.uint32([[2]])), [8]),
        ("y = Shrink <lambd = 1.5, bias = 1.5> (a)", (np.int64([-3, -2, 1, 2, 2**53 + 3]),), [-1, 0, 0, 0, 2**53 + 1]),
        ("y = Shrink <lambd = 2.0, bias = 1.0> (a)", (np.uint8([0, 2, 3, 255]),), [0, 0, 2, 254]),
        ("y = Shrink <lambd = 200.0> (a)", (np.int8([-100, 100]),), [0, 0]),
        ("y = Pow (a, b)", (np.int64([3, 2, -1]), np.int64([39, -1, -3])), [3**39, 0, -1]),
        ("y = Pow (a, b)", (np.int64([3, 9, 2**53 + 1]), np.float32([39, 0.5, 1])), [3**39, 3, 2**53 + 1]),
        ("y = Pow (a, b)", (np.float32([-1, -1, -1]), np.int64([2**24 + 1, 2**53 + 1, 2**53])), [-1, -1, 1]),
        ("y = ReduceMean (a)", (np.int64([2**62 + 1, 2**62 + 1, 2**62 + 2]),), [2**62 + 1]),
        ("y = ReduceMean (a)", (np.int64([-3, -4]),), [-3]),
        ("y = QuantizeLinear (a, b)", (np.int32([7, 5]), np.int32(4)), [2, 1]),
        ("y = OneHot (a, b, c)", (np.uint64([2**64 - 1]), np.int64(2), np.int64([0, 1])), [0, 0]),
    ],
)
def test_integers_are_exact(body, inputs, expected):
    assert run(body, 19, **dict(zip("abc", inputs))).ravel().tolist() == expected


def test_a_range_has_one_length_whenever_its_bounds_come():
    assert len(run("y = Range (a, b, c)", a=np.float32(0), b=np.float32(0.3), c=np.float32(0.1))) == 4


@pytest.mark.parametrize("attributes", ['mode = "linear"', 'mode = "cubic"', 'mode = "linear", antialias = 1'])
@pytest.mark.parametrize("bad", [INF, np.nan, 3e38])
def test_a_resized_pixel_that_lies_on_an_old_one_reads_no_other(attributes, bad):
    x = np.concatenate([row([1, bad, -bad, 4]), row([bad, 2, 3, bad])], axis=1)
    body = f'y = Resize <{attributes}, coordinate_transformation_mode = "asymmetric"> (x, "", s)'
    np.testing.assert_array_equal(run(body, x=x, s=along_rows(2))[..., ::2], x)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_a_sampled_point_that_lies_on_a_pixel_reads_no_other(mode):
    x, grid = row([1, INF, np.nan, 4, -INF]), np.float32([[[[n / 2 - 1, 0] for n in range(5)]]])
    body = f'y = GridSample <mode = "{mode}", align_corners = 1> (x, g)'
    np.testing.assert_array_equal(run(body, 20, x=x, g=grid), x)


@pytest.mark.parametrize(("padding", "expected"), [("zeros", [0, 0, np.nan]), ("border", [2, 1, np.nan])])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_points_far_outside_an_image(mode, padding, expected):
    grid = np.float32([[[[INF, 0], [-1e30, 0], [np.nan, 0]]]])
    result = run(f'y = GridSample <mode = "{mode}", padding_mode = "{padding}"> (x, g)', 20, x=row([1, 2]), g=grid)
    np.testing.assert_array_equal(result.ravel(), expected)


@pytest.mark.parametrize(("dtype", "value"), [("uint8", 201), ("int32", 2**30 + 1)])
def test_a_flat_integer_image_stays_flat(dtype, value):
    x = row([value] * 23, dtype)
    for attributes in 'mode = "linear"', 'mode = "cubic", antialias = 1':
        assert (run(f'y = Resize <{attributes}> (x, "", s)', x=x, s=along_rows(0.7)) == value).all()
    assert (run('y = GridSample <padding_mode = "border"> (x, g)', 20, x=x, g=floats(1, 3, 9, 2)) == value).all()


def test_a_box_reads_only_the_pixels_that_it_weighs():
    inputs = {"x": row([1, 2, INF]), "images": np.int64([0, 0])}
    boxes = np.float32([[1, 0, 2, 1], [50, 0, 51, 1]])
    assert run("y = RoiAlign (x, boxes, images)", boxes=boxes, **inputs).ravel().tolist() == [2, 0]


def test_a_wide_box_is_sampled_at_every_pixel():
    model = parse("(float[1, 1, 1, w] x, float[1, 4] b) => (y) { y = RoiAlign (x, b, i) }", i=np.int64([0]))
    x = row(np.arange(3000) % 3 == 0)
    assert_matches_runtime(model, [x, np.float32([[0, 0, 3000, 1]])], [x[..., :9], np.float32([[-5000, 0, 4000, 1]])])
    assert tvmlite.compile(model)(x, np.float32([[-1e30, -1e30, 1e30, 1e30]])) < 1e-30


@pytest.mark.parametrize("length", [12, 13, 3001])
def test_resizing_by_a_third_takes_every_third_pixel(length):
    body = 'y = Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"> (x, "", s)'
    assert run(body, x=row(range(length)), s=along_rows(1 / 3)).ravel().tolist() == list(range(0, length - 2, 3))


def test_resizing_keeps_a_size_that_float32_does_not_hold():
    model = parse('(uint8[n] x, float[1] s) => (y) { r = Resize (x, "", s)  y = Shape (r) }')
    assert tvmlite.compile(model)(np.zeros(2**24 + 1, "uint8"), np.float32([1])) == 2**24 + 1


def test_a_single_pixel_of_a_grid_lies_in_the_middle_as_in_pytorch():
    theta, sizes = np.float32([[[1, 0, 0], [0, 1, 0]]]), np.int64([1, 1, 1, 2])
    assert run("y = AffineGrid <align_corners = 1> (t, s)", 20, t=theta, s=sizes).ravel().tolist() == [-1, 0, 1, 0]


@pytest.mark.parametrize("length", [-1, 3])
@pytest.mark.parametrize(
    "body", ['y = RNN <hidden_size = 1> (x, w, w, "", n)', '"", y = RNN <hidden_size = 1> (x, w, w, "", n)']
    + ["y = ReverseSequence (x, n)"],
)  # fmt: skip
def test_a_length_out_of_range_is_refused(body, length):
    with pytest.raises(TVMError, match=f"sequence_lens must be from 0 to 2, got {length}"):
        run(body, x=floats(2, 2, 1), w=floats(1, 1, 1), n=np.int32([1, length]))


def test_steps_past_a_length_are_not_read():
    x, inputs = floats(3, 2, 1), {"w": floats(2, 4, 1), "n": np.int32([2, 0]), "h": floats(2, 2, 1)}
    body = 'y, last, c = LSTM <hidden_size = 1, direction = "bidirectional"> (x, w, w, "", n, h, h)'
    expected = run(body, outputs="y, last, c", x=x, **inputs)
    x[2:], x[:, 1] = np.nan, np.nan
    for result, wanted in zip(run(body, outputs="y, last, c", x=x, **inputs), expected):
        np.testing.assert_array_equal(result, wanted)
        assert not result[..., 1, :].any()


@pytest.mark.parametrize(
    ("body", "inputs", "problem"),
    [
        ("y = NegativeLogLikelihoodLoss (a, b)", (floats(1, 3), np.int64([-1])), "target must be from 0 to 2, got -1"),
        ("y = TensorScatter (a, a, b)", (floats(1, 2, 1), np.int64([-2])), "to write must be from 0 to 1, got -2"),
        ('y = Attention (a, a, a, "", "", "", b)', (floats(1, 1, 2, 2), np.int64([3])), "from 0 to 2, got 3"),
        ("y = RotaryEmbedding (a, b, b, c)", (floats(1, 1, 1, 2), floats(2, 1), np.int64([[-1]])), "0 to 1, got -1"),
        ("y = Tile (a, b)", (floats(4), np.int64([2**62])), "too large"),
        ('y = Resize (a, "", b)', (floats(4), np.float32([np.nan])), "must not be negative"),
        ("y = Gemm (a, a, b)", (floats(1, 1), floats(3, 1)), "does not hold"),
        ("y = Conv <kernel_shape = [2]> (a, a)", (floats(1, 1, 3),), "kernel_shape is"),
        ("y = LayerNormalization (a, b)", (floats(1, 2), floats(3, 2)), "does not broadcast"),
    ],
)
def test_inputs_that_the_standard_forbids_are_refused(body, inputs, problem):
    with pytest.raises(TVMError, match=problem):
        run(body, 24, **dict(zip("abc", inputs)))


@pytest.mark.parametrize("allowzero", [0, 1])
def test_a_computed_entry_of_a_shape_may_be_a_code(allowzero):
    body = f"""n = Shape (v)  e = Sub (n, two)  s = Concat <axis = 0> (e, four)
               y = Reshape <allowzero = {allowzero}> (x, s)"""
    model = parse(f"(float[a, b] x, float[k] v) => (y) {{ {body} }}", two=np.int64([2]), four=np.int64([4]))
    calls = [floats(2, 6), floats(1)], [floats(2, 6), floats(5)], [floats(0 if allowzero else 3, 4), floats(2)]
    assert_matches_runtime(model, *calls)
    with pytest.raises(TVMError, match="negative size"):
        tvmlite.compile(model)(floats(2, 6), floats(0))


def test_the_size_of_another_tensor_may_be_the_code_that_copies():
    model = parse("(float[a, b] x, float[c, d] like) => (y) { s = Shape (like)  y = Reshape (x, s) }")
    assert_matches_runtime(model, [floats(2, 6), floats(3, 4)], [floats(2, 6), floats(0, 6)])


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = If (yes) <then_branch = a (float k) => (z) <float k = {3}> { z = Mul (x, k) },"
         " else_branch = b () => (z) { z = Neg (x) }>", 6),
        ("y = Loop (two, yes, x) <body = b (int64 i, bool c, float v, float k) => (bool d, float w) <float k = {3}>"
         " { d = Identity (c)  w = Mul (v, k) }>", 18),
        ("y = Loop (two, yes, x) <body = b (int64 i, bool c, float v) => (bool d, float w) <float v = {3}>"
         " { d = Identity (c)  w = Mul (v, v) }>", 16),
    ],
)  # fmt: skip
def test_a_subgraph_may_list_its_initializers_among_its_inputs(body, expected):
    assert run(body, x=np.float32(2), two=np.int64(2), yes=np.array(True)) == expected


@pytest.mark.parametrize("mode", ["half_pixel", "asymmetric"])
@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil"])
def test_nearest_resize_breaks_the_ties_of_rounded_scales_as_the_runtime_does(mode, rounding):
    options = f'coordinate_transformation_mode = "{mode}", nearest_mode = "{rounding}"'
    model = parse(f'(float[1, 30] x, float[2] s) => (float[1, ?] y) {{ y = Resize <{options}> (x, "", s) }}')
    assert_matches_runtime(model, *([floats(1, 30), np.float32([1, scale])] for scale in (0.3, 7 / 6, 1.2, 1.3, 2.4)))


def test_a_quotient_of_0_in_a_reshape_copies_the_size():
    graph = "(float[a, b] x) => (float[?, ?] y) { s = Shape (x)  t = Div (s, by)  y = Reshape (x, t) }"
    assert_matches_runtime(parse(graph, by=np.int64([5, 1])), [floats(4, 6)])


def test_a_long_chain_of_computed_reshapes_keeps_small_sizes():
    link = """s{0} = Shape (x{0})  n{0} = Sub (s{0}, one)  t{0} = Slice (x{0}, one, end)
        x{1} = Reshape (t{0}, n{0})"""
    nodes = " ".join(link.format(k, k + 1) for k in range(40))
    model = parse(f"(float[n] x0) => (float[?] x40) {{ {nodes} }}", one=np.int64([1]), end=np.int64([2**62]))
    assert_matches_runtime(model, [floats(45)])


def test_a_fractional_beta_keeps_the_digits_of_an_integer_product():
    graph = "(int64[3, 1] a, int64[1, 1] b, int64[3, 1] c) => (int64[3, 1] y) { y = Gemm <beta = 0.5> (a, b, c) }"
    result = tvmlite.compile(parse(graph))(
        np.int64([[2**53 + 1], [-3], [3]]), np.int64([[1]]), np.int64([[4], [1], [-1]])
    )
    assert result.ravel().tolist() == [2**53 + 3, -2, 2]


def test_a_counted_loop_takes_room_for_its_rows_at_once():
    graph = """(int64 n, float[2] x) => (float[?, 2] y) { y = Loop (n, yes) <body = b (int64 i, bool c)
        => (bool d, float[2] row) { d = Identity (c)  k = Cast <to = 1> (i)  row = Mul (x, k) }> }"""
    model = parse(graph, yes=True)
    assert_matches_runtime(model, *([np.array(trips), floats(2)] for trips in (9, 1, 0, -1)))
    calls = {kernel.name: kernel.calls for kernel in tvmlite.compile(model).profile(100, floats(2)).kernels}
    assert {name: count for name, count in calls.items() if name.startswith("loop")} == {"loop_set_row": 100}


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_unique_along_an_axis(axis, is_sorted):
    text = f"(float[a, b, c] x) => (y, i, j, n) {{ y, i, j, n = Unique<axis = {axis}, sorted = {is_sorted}>(x) }}"
    x = np.moveaxis(np.random.default_rng(0).integers(-1, 1, (40, 2, 2)), 0, axis).astype("float32")
    assert_matches_runtime(parse(text), [x])


@pytest.mark.parametrize("axes", ["", ", axes"])
def test_a_slice_whose_bounds_have_a_length_that_a_run_decides(axes):
    text = f"(float[4, 5] x, int64[n] starts, int64[m] ends) => (y) {{ y = Slice(x, starts, ends{axes}) }}"
    calls = [[floats(4, 5), [1], [3]], *([] if axes else [[floats(4, 5), [1, 2], [3, -1]]])]
    assert_matches_runtime(parse(text, axes=np.int64([1])), *calls)

"""`relay.qnn` against exact fractions and torch, both as its operators are defined and as they are canonicalized."""

import math
import pickle
import subprocess
from fractions import Fraction

import numpy as np
import pytest
from support.graphs import module, operator_names, runner, tensor
from support.operators import assert_same
from support.peers import require

import tvmlite
from tvmlite import relay
from tvmlite._graph.ir.traverse import graph_nodes
from tvmlite._graph.passes.pipeline import optimize
from tvmlite.relay.dataflow_pattern import is_op
from tvmlite.relay.qnn import op as qnn
from tvmlite.transform import PassContext

HALF = Fraction(1, 2)
ROUND = {
    "UPWARD": lambda x: math.floor(x + HALF),
    "TONEAREST": lambda x: math.floor(abs(x) + HALF) * (1 if x > 0 else -1),
}


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def constants(*pairs):
    """Return the constants of some scales and zero points, which are given in turn."""
    return [relay.const(value, "int32" if position % 2 else "float32") for position, value in enumerate(pairs)]


def saturated(values, dtype):
    return np.array(np.clip(np.array(values, object), np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)


def rescaled(steps, old_scale, new_scale, rounding="UPWARD"):
    """Return the rounded products with the ratio of the scales, which is cut to 31 bits."""

    def one(step, ratio):
        fraction, exponent = math.frexp(ratio)
        return ROUND[rounding](step * ROUND["UPWARD"](Fraction(fraction) * 2**31) * Fraction(2) ** (exponent - 31))

    ratios = np.float64(np.float32(old_scale)) / np.float64(np.float32(new_scale))
    return np.frompyfunc(one, 2, 1)(np.array(steps, object), ratios)


def graph_of(make, *arrays):
    params = [tensor(f"x{n}", *array.shape, dtype=array.dtype.name) for n, array in enumerate(arrays)]
    return module(params, make(*params))


def check(make, expected, *arrays):
    mod = graph_of(make, *arrays)
    canonical = relay.qnn.transform.CanonicalizeOps()(relay.qnn.transform.Legalize()(mod))
    assert "qnn" not in canonical.astext()
    assert_same(runner("debug", mod)(*arrays), expected)
    assert_same(runner("graph", canonical)(*arrays), expected)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32"])
def test_quantize_rounds_halves_away_and_then_adds_the_zero_point(dtype):
    x = np.float32([[-1e20, -64.25, -0.75, -0.25, 0.24999999], [0.125, 0.375, 31.875, 2**22, 1e20]])
    scales, zeros = np.float32([[0.5], [0.25]]), np.int32([[3], [-7]])
    steps = np.frompyfunc(lambda value: ROUND["TONEAREST"](Fraction(value)), 1, 1)(x / scales)
    operands = constants(scales[:, 0], zeros[:, 0])
    check(lambda x: qnn.quantize(x, *operands, axis=0, out_dtype=dtype), saturated(steps + zeros, dtype), x)


@pytest.mark.parametrize("dtype", ["uint8", "int32"])
@pytest.mark.parametrize("scale, zero", [(0.3, -9), ([0.3], [127]), ([0.5, 3, 0], [1, 2, -(2**30)])])
def test_dequantize(dtype, scale, zero):
    q = integers(dtype, 9, 3)
    check(lambda q: qnn.dequantize(q, *constants(scale, zero)), np.float32(np.int64(q) - zero) * np.float32(scale), q)


def test_data_may_be_a_scalar_and_parameters_may_come_at_run_time():
    def round_trip(x, scale, zero):
        q = qnn.quantize(x, scale * scale, zero + zero)
        return qnn.dequantize(qnn.requantize(q, scale * scale, zero + zero, scale, zero), scale, zero)

    check(round_trip, np.float32(-6.0), np.array(-6.2, "float32"), np.array(0.5, "float32"), np.array(2, "int32"))


@pytest.mark.parametrize("rounding", ROUND)
@pytest.mark.parametrize("dtype, out_dtype", [("int32", "int32"), ("int8", "uint8"), ("int64", "int16")])
def test_requantize_in_fixed_point(rounding, dtype, out_dtype):
    scales = [3, 3 / 16, 0.5, 0.25, 0.1, 2.9999998, 700, 1e-9, 1e-30, 0]
    q = np.concatenate([np.arange(-50, 50), integers("int32", 50), [-(2**31), 2**31 - 1]]).astype(dtype)
    q = np.tile(q[:, None], len(scales))
    expected = saturated(rescaled(q.astype(object) - 2, scales, 3, rounding) + 5, out_dtype)
    check(lambda q: qnn.requantize(q, *constants(scales, 2, 3, 5), rounding=rounding, out_dtype=out_dtype), expected, q)


@pytest.mark.parametrize("rounding", ROUND)
@pytest.mark.parametrize("compute_dtype", ["float32", "float64"])
def test_requantize_in_floats(rounding, compute_dtype):
    q, scales = np.tile(np.arange(-900, 900, dtype="int32"), (2, 1)), np.float32([0.75, 1])
    products = (q - 16).astype(compute_dtype) * (np.float64(scales) / 6).astype(compute_dtype)[:, None]
    expected = saturated(np.frompyfunc(lambda x: ROUND[rounding](Fraction(x)), 1, 1)(products) + 1, "int8")
    check(lambda q: qnn.requantize(q, *constants(scales, 16, 6, 1), 0, rounding, compute_dtype), expected, q)


@pytest.mark.parametrize("opt_level", [0, 2])
def test_requantize_config_holds_where_a_call_is_made_or_else_where_it_is_compiled(opt_level):
    def halved(**options):
        return graph_of(lambda q: qnn.requantize(q, *constants(1, 0, 2, 0), **options), q)

    q = np.int8([-1])
    open_, upward = halved(), halved(rounding="UPWARD")
    with qnn.requantize_config(rounding="TONEAREST", compute_dtype="float32"), PassContext(opt_level):
        chosen = halved()
        assert [runner("graph", mod)(q) for mod in (open_, upward, halved(rounding="UPWARD"))] == [-1, 0, 0]
    assert [runner("graph", mod)(q) for mod in (open_, chosen)] == [0, -1]
    assert (chosen["main"].body.attrs.rounding, chosen["main"].body.attrs.compute_dtype) == ("TONEAREST", "float32")


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32"])
@pytest.mark.parametrize("name", ["add", "subtract", "mul"])
def test_arithmetic(name, dtype):
    a, b = integers(dtype, 3, 40), integers(dtype, 40)
    scales, output = np.float32([[0.5], [0.0117], [0.25]]), 0.25 * np.iinfo(dtype).max ** (name == "mul")
    x, y = a.astype(object) - [[1], [100], [-3]], b.astype(object) - 127
    steps = {
        "add": rescaled(x, scales, output) + rescaled(y, 0.125, output),
        "subtract": rescaled(x, scales, output) - rescaled(y, 0.125, output),
        "mul": rescaled(x * y, scales * np.float32(0.125), output),
    }
    operands = constants(scales[:, 0], [1, 100, -3], 0.125, 127, output, 60)
    check(
        lambda a, b: getattr(qnn, name)(a, b, *operands, lhs_axis=0, rhs_axis=9),
        saturated(steps[name] + 60, dtype),
        a,
        b,
    )


@pytest.mark.parametrize("as_data", [list, relay.Tuple, lambda parts: relay.split(relay.concatenate(parts, 0), 3)])
def test_concatenate(as_data):
    parts = list(integers("uint8", 3, 2, 9))
    moved = [parts[0], saturated(np.int64(parts[1]) + 2, "uint8"), saturated(rescaled(parts[2], 0.1, 0.2) + 3, "uint8")]
    given = constants(0.2, 3, 0.2, 1, 0.1, 0)

    def join(*parts):
        return qnn.concatenate(as_data(parts), given[::2], relay.Tuple(given[1::2]), *constants(0.2, 3), axis=1)

    check(join, np.concatenate(moved, 1), *parts)


CURVES = {
    "abs": np.abs, "erf": np.vectorize(math.erf), "exp": np.exp, "log": np.log, "sqrt": np.sqrt, "tanh": np.tanh,
    "rsqrt": lambda x: x**-0.5, "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "hardswish": lambda x: x * np.clip(x + 3, 0, 6) / 6, "leaky_relu": lambda x: np.maximum(x, 0.9 * x),
}  # fmt: skip


@pytest.mark.parametrize("name", CURVES)
def test_a_curve_is_rounded_once(name):
    q, zero = np.arange(256, dtype="uint8"), 0 if name in ("log", "sqrt", "rsqrt") else 60
    with np.errstate(divide="ignore"):
        expected = np.clip(np.round(CURVES[name]((np.int64(q) - zero) / 8) / 0.0713) + 17, 0, 255).astype("uint8")
    alpha = [0.9] if name == "leaky_relu" else []
    check(lambda q: getattr(qnn, name)(q, *alpha, *constants(0.125, zero, 0.0713, 17)), expected, q)


def layer_operands(data_zero, weight_zero):
    return relay.const(data_zero, "int32"), relay.const(weight_zero, "int32"), relay.const(0.5), relay.const(0.25)


@pytest.mark.parametrize("zeros", [(0, 0), (128, 0), (-300, -3), (5, list(range(-9, 9)))])
def test_dense(zeros):
    x, w = integers("uint8", 2, 9, 33), integers("int8", 18, 33)
    expected = (np.int32(x) - zeros[0]) @ (np.int32(w).T - np.int32(zeros[1]))
    check(lambda x: qnn.dense(x, relay.const(w), *layer_operands(*zeros), units=18), expected, x)


def test_batch_matmul():
    x, y = integers("int8", 1, 4, 5), integers("int8", 3, 2, 5)
    check(
        lambda x, y: qnn.batch_matmul(x, y, *layer_operands(-123, 7)), (np.int32(x) + 123) @ (np.int32(y) - 7).mT, x, y
    )


@pytest.mark.parametrize("dtype, depth", [("uint8", 33100), ("int16", 3)])
@pytest.mark.parametrize("out_dtype", ["int32", "int64"])
def test_a_sum_that_leaves_int32_does_not_wrap(dtype, depth, out_dtype):
    x = np.full((1, depth), np.iinfo(dtype).max, dtype)
    expected = saturated(x.astype(object) @ x.astype(object).T, out_dtype)
    check(lambda x: qnn.dense(x, x, *layer_operands(0, 0), 1, out_dtype), expected, x)


def in_layout(array, old, new):
    return np.ascontiguousarray(array.transpose([old.index(letter) for letter in new]))


@pytest.mark.parametrize(
    "groups, layouts, weight_shape, weight_zero",
    [
        (1, ("NCHW", "OIHW"), (6, 4, 3, 2), 0),
        (1, ("NHWC", "HWIO"), (6, 4, 3, 2), [1, 2, 3, 4, 5, 255]),
        (2, ("NCHW", "OIHW"), (6, 2, 3, 2), 128),
        (4, ("NHWC", "HWOI"), (4, 1, 3, 2), [9, 8, 7, 6]),
        (4, ("NCHW", "OIHW"), (4, 2, 3, 2), [9, 8, 7, 6]),
        (4, ("NHWC", "HWOI"), (4, 2, 3, 2), [1, 2, 3, 4, 5, 6, 7, 8]),
    ],
)
def test_conv2d(groups, layouts, weight_shape, weight_zero):
    torch = require("torch")
    x, w = integers("uint8", 2, 4, 7, 6), integers("uint8", *weight_shape)
    filters = np.int64(w).reshape(-1, 4 // groups, 3, 2)
    filters -= np.repeat(weight_zero, len(filters) // np.size(weight_zero))[:, None, None, None]
    options = (2, 1), (2, 1), (1, 2), groups
    sums = torch.conv2d(torch.tensor(x - 8.0), torch.tensor(np.float64(filters)), None, *options).int().numpy()
    check(
        lambda x, w: qnn.conv2d(x, w, *layer_operands(8, weight_zero), (3, 2), len(filters), *options, *layouts),
        *(in_layout(array, "NCHW", layouts[0]) for array in (sums, x)),
        in_layout(w, "OIHW", layouts[1]),
    )


@pytest.mark.parametrize("groups, weight_zero", [(1, [3, -4, 5]), (2, -7)])
def test_conv2d_transpose(groups, weight_zero):
    torch = require("torch")
    x, w = integers("int8", 2, 4, 3, 5), integers("int8", 4, 3, 3, 2)
    filters = torch.tensor(w - np.float64(weight_zero).reshape(-1, 1, 1))
    sums = torch.conv_transpose2d(torch.tensor(x - 8.0), filters, None, 2, 1, 1, groups).int().numpy()
    options = {"strides": 2, "padding": 1, "output_padding": 1, "groups": groups}
    check(lambda x, w: qnn.conv2d_transpose(x, w, *layer_operands(8, weight_zero), **options), sums, x, w)


def test_a_network_takes_any_batch_and_weights_without_shapes_and_keeps_them_narrow():
    x, w = relay.var("x", shape=(relay.Any(), 64), dtype="uint8"), relay.var("w")
    sums = relay.nn.bias_add(qnn.dense(x, w, *layer_operands(100, 128), units=96), relay.const([7] * 96))
    mod = pickle.loads(pickle.dumps(module([x, w], qnn.requantize(sums, *constants(0.125, 0, 100, -1)))))
    data, weight = integers("uint8", 11, 64), integers("uint8", 96, 64)
    expected = saturated(rescaled((np.int64(data) - 100) @ (np.int64(weight).T - 128) + 7, 0.125, 100) - 1, "int8")
    function = optimize(mod, {"w": weight}, tvmlite.target.Target("llvm"))["main"]
    assert not any("qnn" in name or "factor" in name for name in operator_names(function))
    assert (
        sum(node.array.nbytes for node in graph_nodes(function) if isinstance(node, relay.Constant)) < 1.5 * weight.size
    )
    assert_same(runner("vm", tvmlite.IRModule.from_expr(function))(data), expected)


def test_simulation_takes_its_dtype_and_its_channels_at_run_time():
    x, code = tensor("x", 2, 3), tensor("code", dtype="int32")
    scale, zero = tensor("scale", relay.Any()), tensor("zero", relay.Any(), dtype="int32")
    q = qnn.simulated_quantize(x, scale, zero, axis=0, out_dtype=code)
    run = runner(
        "vm", module([x, scale, zero, code], relay.Tuple([q, qnn.simulated_dequantize(q, scale, zero, 0, code)]))
    )
    data = np.float32([[-100, -0.25, 100], [-100, 0.3, 100]])
    for code, limits in (1, (-128, 127)), (2, (0, 255)), (3, (-999, 999)):
        for scales, zeros, steps in ([0.5], [3], [-200, 1, 200]), ([0.5, 0.25], [3, 0], [-400, 1, 400]):
            expected = np.float32(np.clip(np.array([[-200, -1, 200], steps]) + np.c_[zeros], *limits))
            real = np.float32((expected - np.c_[zeros]) * np.c_[scales])
            assert_same(run(data, np.float32(scales), np.int32(zeros), np.int32(code)), [expected, real])
    assert_same(run(data, np.float32([2]), np.int32([1]), np.int32(0)), [data, data])
    with pytest.raises(tvmlite.TVMError, match="from 0 to 3"):
        run(data, np.float32([2]), np.int32([1]), np.int32(4))
    with pytest.raises(tvmlite.TVMError, match="a vector of 2 for axis 0"):
        run(data, np.float32([2, 2, 2]), np.int32([1]), np.int32(1))


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda q: qnn.quantize(q, *constants(1, 0)), "expected floats"),
        (lambda q: qnn.quantize(q.astype("float32"), *constants(0, 0)), "output_scale must be positive"),
        (lambda q: qnn.quantize(q.astype("float32"), *constants(1, 0), out_dtype="float32"), "an integer type"),
        (lambda q: qnn.dequantize(q, *constants(np.nan, 0)), "input_scale must be positive and finite"),
        (lambda q: qnn.dequantize(q, *constants([1, 2], 0)), "a vector of 3 for axis 1"),
        (lambda q: qnn.dequantize(q, *constants([1, 2], 0), axis=2), "axis 2 is out of range"),
        (lambda q: qnn.dequantize(q, relay.const(1.0), relay.const(0.5)), "zero point must be integers"),
        (lambda q: qnn.dequantize(q, 1.0, 0), "relay.const"),
        (lambda q: qnn.requantize(q, *constants(1, 0, 2, 0), rounding="DOWN"), "rounding must be one of"),
        (lambda q: qnn.requantize(q, *constants(1e10, 0, 1, 0)), "ratio of the scales"),
        (lambda q: qnn.add(q, q.astype("uint8"), *constants(1, 0, 1, 0, 1, 0)), "one dtype"),
        (lambda q: qnn.mul(q, q, *constants([1, 2], 0, [1, 2, 3], 0, 1, 0), 0, 1), "same axis"),
        (
            lambda q: qnn.concatenate([q, q], *[[x] for x in constants(1, 0)], *constants(1, 0), 0),
            "cannot have 1 scales",
        ),
        (lambda q: qnn.dense(q, q.astype("int32"), *layer_operands(0, 0), 2), "at most 16 bits"),
        (lambda q: qnn.dense(q, q, *layer_operands(0, 0), 5), "units"),
        (lambda q: qnn.dense(q, q, *layer_operands(0, [1, 2, 3]), 2), "a vector of 2"),
        (lambda q: qnn.conv2d(q, q, *layer_operands(0, 0), 1, 1, data_layout="NX"), "layout of data"),
        (lambda q: qnn.simulated_quantize(q, *constants(1, 0), out_dtype="int4"), "must be one of"),
    ],
)
def test_refusals(make, message):
    q = integers("int8", 2, 3)
    with pytest.raises(tvmlite.TVMError, match=message):
        runner("graph", graph_of(make, q))(q)


def test_a_layer_exports_as_c(tmp_path):
    def layer(x):
        sums = qnn.dense(x, relay.const(w), *layer_operands(3, -2), units=4)
        return qnn.requantize(sums, *constants([1, 2, 3, 4], 0, 999, 1))

    x, w = integers("int8", 2, 16), integers("int8", 4, 16)
    tvmlite.aot.export(graph_of(layer, x), tmp_path, "net", sample_inputs=[x])
    subprocess.run(["cc", "main.c", "net.c", "-lm"], cwd=tmp_path, check=True)
    assert "1 of 1 samples match" in subprocess.check_output(tmp_path / "a.out", text=True)


def test_a_call_has_the_name_that_tvm_gave_it():
    x, w = integers("int8", 1, 2, 4, 5), integers("int8", 3, 2, 2, 1)
    mod = graph_of(lambda x: qnn.conv2d(x, relay.const(w), *layer_operands(1, 2), (2, 1), 3), x)
    call = mod["main"].body
    assert call.op.name == "qnn.conv2d" and is_op("qnn.conv2d")(None).match(call)
    converted = relay.transform.ConvertLayout({"qnn.conv2d": ["NHWC", "default"]})(mod)
    assert "HWIO" in converted.astext()
    assert_same(runner("graph", converted)(x), runner("graph", mod)(x))


def test_a_zero_point_that_would_wrap_is_refused():
    with pytest.raises(tvmlite.TVMError, match="input_zero_point must be within"):
        qnn.dequantize(relay.var("q", "int8"), relay.const(1.0), relay.const(-(2**31)))

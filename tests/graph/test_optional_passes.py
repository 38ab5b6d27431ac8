import re

import numpy as np
import pytest

import tvmlite
from tvmlite import relay, transform
from tvmlite._graph.ir.build import untyped_call
from tvmlite.ir.instrument import PassTimingInstrument
from tvmlite.relay import nn

RNG = np.random.default_rng(0)


def weights(*shape):
    return relay.const(RNG.normal(size=shape) / np.sqrt(np.prod(shape[1:])), "float32")


def network(batch=2):
    x = relay.var("x", shape=(batch, 8, 6, 7))
    y = nn.relu(nn.bias_add(nn.conv2d(x, weights(16, 8, 3, 3), padding=1), weights(16)))
    y = nn.conv2d(y, weights(16, 1, 3, 3), groups=16, padding=1) + y
    y = nn.conv2d_transpose(nn.max_pool2d(y, (2, 2)), weights(16, 4, 2, 2), strides=2)
    return tvmlite.IRModule.from_expr(nn.softmax(y, axis=1))


X = RNG.normal(size=(2, 8, 6, 7)).astype("float32")


def calls(mod, *names):
    found = []
    relay.analysis.post_order_visit(mod["main"], found.append)
    return [node for node in found if isinstance(node, relay.Call) and getattr(node.op, "name", "") in names]


def assert_same(changed, original, tolerance=1e-5):
    expected = relay.create_executor("debug", original).evaluate()(X).numpy()
    np.testing.assert_allclose(tvmlite.compile(changed)(X), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("batch", [2, relay.Any()])
def test_converted_layouts_last_from_one_convolution_to_the_next(batch):
    mod, desired = network(batch), dict.fromkeys(["nn.conv2d", "nn.conv2d_transpose"], ["NHWC", "default"])
    converted = relay.transform.FoldConstant()(relay.transform.ConvertLayout(desired)(mod))
    layouts = [(call.attrs.data_layout, call.attrs.kernel_layout) for call in calls(converted, *desired)]
    assert layouts == [("NHWC", "HWIO"), ("NHWC", "HWOI"), ("NHWC", "HWIO")]
    assert len(calls(converted, "transpose")) == 2
    assert_same(converted, mod)
    back = relay.transform.ConvertLayout({"nn.conv2d": ["NCHW", "OHWI"], "nn.max_pool2d": ["NCHW"]})
    assert_same(back(converted), mod)


def deformed(x):
    weight, offset, mask = weights(4, 8, 3, 3), weights(2, 18, 4, 5), weights(2, 9, 4, 5)
    return untyped_call("nn.deformable_conv2d", x, offset, weight, mask=mask)


@pytest.mark.parametrize(
    "layer",
    [
        deformed,
        lambda x: nn.correlation(x, weights(2, 8, 6, 7), 1, 1, 1, 1, 1, True, "NCHW"),
        lambda x: relay.image.dilation2d(x, weights(8, 2, 3)),
    ],
)
def test_every_image_of_a_layer_is_converted(layer):
    result = layer(relay.var("x", shape=X.shape))
    mod = tvmlite.IRModule.from_expr(result)
    converted = relay.transform.ConvertLayout({result.op.name: ["NHWC", "default"]})(mod)
    assert calls(converted, "transpose")
    assert_same(converted, mod)


@pytest.mark.parametrize("channels", [8, relay.Any()])
@pytest.mark.parametrize("block", [2, 3])
def test_blocks_that_do_not_divide_the_channels_change_no_result(block, channels):
    x = relay.var("x", shape=(2, channels, 6, 7))
    mod = tvmlite.IRModule.from_expr(relay.mean(nn.conv2d(nn.max_pool2d(x, 2), weights(4, 4, 1, 1), groups=2), axis=1))
    desired = {"nn.max_pool2d": [f"NCHW{block}c"], "nn.conv2d": [f"NCHW{block}c", f"OIHW{block}i{block}o"]}
    converted = relay.transform.ConvertLayout(desired)(mod)
    assert bool(calls(converted, "layout_transform")) == (block == 2 and isinstance(channels, int))
    assert_same(converted, mod)


@pytest.mark.parametrize(
    "desired, message",
    [({"nn.relu": ["NHWC"]}, "no layout"), ({"nn.conv2d": "NHWC"}, "a list"), ({"nn.conv2d": ["NHW"]}, "same axes")],
)
def test_a_bad_layout_is_refused(desired, message):
    with pytest.raises(tvmlite.TVMError, match=message):
        relay.transform.ConvertLayout(desired)(network())


@pytest.fixture
def rules():
    yield
    for key in "FTVMAlterOpLayout", "FTVMLegalize":
        relay.op.get("nn.conv2d").reset_attr(key)


@pytest.mark.parametrize("layout", ["NHWC", "NCHW4c"])
def test_only_the_pass_applies_the_highest_rule_for_layouts(rules, layout):
    seen, mod = [], network()

    @relay.op.register_alter_op_layout("nn.conv2d", level=101)
    def alter(attrs, inputs, tinfos):
        seen.append(int(tinfos[1].shape[1]))
        return nn.conv2d(*inputs, **dict(attrs) | {"data_layout": layout})

    relay.op.register_alter_op_layout("nn.conv2d", lambda *arguments: 1 / 0)
    tvmlite.compile(mod)
    altered = relay.transform.AlterOpLayout()(mod)
    assert seen == [8, 1] and {call.attrs.data_layout for call in calls(altered, "nn.conv2d")} == {layout}
    assert_same(altered, mod)


def test_a_legalization_replaces_calls_and_must_keep_the_type(rules):
    x = relay.var("x", shape=(1, 1, 1, 1))
    mod = tvmlite.IRModule.from_expr(nn.conv2d(x, x))
    relay.op.register_legalize("nn.conv2d", lambda attrs, inputs, types: inputs[0] * inputs[1])
    assert relay.transform.Legalize()(mod)["main"].body.op.name == "multiply"
    relay.op.register_legalize("nn.conv2d", lambda attrs, inputs, types: inputs[0].astype("int8"))
    with pytest.raises(tvmlite.TVMError, match="Legalize changed.*int8"):
        relay.transform.Legalize()(mod)


def test_what_would_redefine_an_operator_is_refused():
    with pytest.raises(tvmlite.TVMError, match="FTVMCompute of exp"):
        relay.op.get("exp").set_attr("FTVMCompute", print)


@pytest.mark.parametrize("batch", [2, relay.Any()])
def test_mixed_precision_narrows_the_convolutions_and_not_the_softmax(batch):
    mod = network(batch)
    mixed = relay.transform.FoldConstant()(relay.transform.ToMixedPrecision()(mod))
    assert {call.checked_type.dtype for call in calls(mixed, "nn.conv2d", "add", "nn.max_pool2d")} == {"float16"}
    assert [call.attrs.dtype for call in calls(mixed, "cast")] == ["float16", "float32"]
    assert_same(mixed, mod, 5e-3)


@pytest.mark.parametrize("keep, dtype", [(False, "float16"), (True, "float32")])
def test_a_narrow_result_stays_narrow_unless_asked(keep, dtype):
    x = relay.var("x", shape=(2, 4))
    halves = relay.split(nn.dense(x, weights(4, 4)), 2, axis=1)
    with transform.PassContext(config={"relay.ToMixedPrecision.keep_orig_output_dtype": keep}):
        mod = relay.transform.ToMixedPrecision()(tvmlite.IRModule.from_expr(relay.Tuple([halves[0], relay.exp(x)])))
    assert [field.dtype for field in mod["main"].ret_type.fields] == [dtype, "float32"]


def test_a_tensor_stays_wide_if_only_its_new_shape_comes_from_a_narrow_one():
    x = relay.var("x", shape=X.shape)
    mod = tvmlite.IRModule.from_expr(relay.reshape_like(x, nn.dense(x, weights(7, 7))))
    np.testing.assert_array_equal(tvmlite.compile(relay.transform.ToMixedPrecision()(mod))(X), X)


def test_unused_functions_go():
    mod, (x, y, z) = tvmlite.IRModule(), (relay.var(name, "int32") for name in "xyz")
    mod["used"], mod["unused"] = relay.Function([x], x), relay.Function([y], y)
    mod["main"] = relay.Function([z], mod.get_global_var("used")(z))
    kept = relay.transform.RemoveUnusedFunctions()(mod)
    assert [name.name_hint for name in kept.functions] == ["used", "main"] and "unused" in mod


def test_an_optimized_module_is_fused_and_builds_again():
    mod = network()
    optimized, params = relay.optimize(relay.transform.CanonicalizeOps()(mod), "llvm")
    assert "Primitive" in str(optimized) and "bias_add" not in str(optimized) and params == {}
    assert_same(optimized, mod)


def test_passes_are_timed_and_printed(capsys):
    timer = PassTimingInstrument()
    with transform.PassContext(instruments=[timer]):
        transform.Sequential([relay.transform.InferType(), transform.PrintIR("typed")])(network())
    assert re.findall(r"(\t?\w+): \d+us", timer.render()) == ["sequential", "\tInferType", "\tPrintIR"]
    assert re.search(r"typed.*nn.softmax", capsys.readouterr().err, re.DOTALL)


def test_instruments_that_have_entered_leave_when_another_fails():
    events = []

    class Watcher:
        def __init__(self, name):
            self.name = name

        def enter_pass_ctx(self):
            events.append(1 / self.name)

        def exit_pass_ctx(self):
            events.append(-self.name)

    context = transform.PassContext(instruments=[Watcher(1), Watcher(0), Watcher(4)])
    with pytest.raises(ZeroDivisionError), context:
        pass
    assert events == [1, -1] and context.instruments == []
    with context:
        context.override_instruments([Watcher(2)])
    assert events[2:] == [0.5, -2]


def test_the_flag_of_a_shape_function_has_its_old_names():
    op = relay.op.op
    op.register("sized_by_values")
    op.register_shape_func("sized_by_values", data_dependant=True)(lambda attrs, inputs, ranks: inputs)
    for name, flag in ("sized_by_values", True), ("argwhere", True), ("arange", True), ("add", False):
        spellings = [op.get(name).get_attr(f"TShapeDataDepend{vowel}nt") for vowel in "ae"]
        assert [op.get(name).shape_data_dependant, *spellings] == [flag] * 3
    with pytest.raises(tvmlite.TVMError, match="needs data_dependent"):
        op.register_shape_func("sized_by_values")


def test_common_subexpressions_that_a_user_skips_stay_apart():
    x = relay.var("x", shape=(2,))
    mod = tvmlite.IRModule.from_expr(relay.Tuple([relay.exp(x), relay.exp(x), -x, -x]))
    merged = relay.transform.EliminateCommonSubexpr(lambda call: call.op.name == "exp")(mod)
    assert [len(calls(merged, name)) for name in ("exp", "negative")] == [2, 1]

"""Accelerators: what a handler gets, what it may return, and what the exported model then does."""

import itertools

import numpy as np
import pytest
from support.exported import Exported, run_self_test
from support.tflite_cases import residual_network
from support.tflite_models import assert_same, compiled

import tvmlite
from tvmlite import TVMError, relay, tir
from tvmlite._frontends.tflite.entry import read_tflite
from tvmlite.relay.dataflow_pattern import is_constant, is_op, wildcard
from tvmlite.uma import Accelerator

DRIVER = """
int32_t calls;
static int32_t mix(const float *a, const float *b, const float *c, float *y) {
    for (int i = 0; i < 3; ++i) y[i] = (a[i] - b[i]) * c[i];
    return ++calls, 0;
}
static int32_t fail_if_negative(const float *x) { return ++calls, x[0] < 0 ? -42 : 0; }
static void count(void) { ++calls; }
"""
A, B, C = np.float32([[1, 2, 3], [10, 30, 50], [-1, 4, 7]])


def export(folder, params, body, *accelerators):
    mod = tvmlite.IRModule.from_expr(relay.Function(params, body))
    return tvmlite.aot.export(mod, folder, accelerators=accelerators)


def vectors(names):
    return [relay.var(name, shape=(3,)) for name in names]


def with_handler(pattern, handler):
    accelerator = Accelerator("mock", DRIVER)
    assert accelerator.offload(pattern)(handler) is handler
    return accelerator


def mix(call, ins, outs):
    return tir.call_extern("int32", "mix", *(buffer.data for buffer in (*ins, *outs)))


def counted(call, ins, outs, match):
    return tir.SeqStmt([tir.Evaluate(tir.call_extern("void", "count")), match.default_loops()])


def mixer():
    return with_handler((wildcard() - wildcard()) * wildcard(), mix)


# Each lists the operands that are inputs, in the order of the signature. The others are constants.
@pytest.mark.parametrize("signature", [p for n in (1, 2, 3) for p in itertools.permutations(range(3), n)], ids=str)
def test_buffers_come_in_the_patterns_order(signature, tmp_path):
    arrays = [A, B, C]
    a, b, c = nodes = [relay.var("x", shape=(3,)) if n in signature else relay.const(arrays[n]) for n in range(3)]
    report = export(tmp_path, [nodes[n] for n in signature], (a - b) * c, mixer())
    run = Exported(tmp_path, optimization="-O0")
    np.testing.assert_array_equal(run(*(arrays[n] for n in signature), like=A), (A - B) * C)
    # The difference of two constants is folded, and then the pattern does not fit.
    assert run.counter("calls") == len(report.offloaded) == (signature != (2,))


def test_a_product_matches_with_its_factors_swapped(tmp_path):
    a, b, c = params = vectors("abc")
    report = export(tmp_path, params, c * (a - b), mixer())
    assert report.offloaded == (("mock", "mix", ("subtract", "multiply")),)
    assert "offloaded  1 x subtract + multiply to mock (mix)" in str(report)
    np.testing.assert_array_equal(Exported(tmp_path)(A, B, C, like=A), (A - B) * C)


@pytest.mark.parametrize("handler", [mix, counted])
def test_a_tensor_that_is_used_twice_has_two_buffers(handler, tmp_path):
    a, b = params = vectors("ab")
    export(tmp_path, params, (a - b) * a, with_handler((wildcard() - wildcard()) * wildcard(), handler))
    run = Exported(tmp_path)
    np.testing.assert_array_equal(run(A, B, like=A), (A - B) * A)
    assert run.counter("calls") == 1


def test_scalars_tuples_and_unnamed_operands_are_buffers(tmp_path):
    shapes = []

    def handler(call, ins, outs, match):
        shapes.append([[tuple(map(int, buffer.shape)) for buffer in buffers] for buffers in (ins, outs)])
        return match.default_loops()

    (a,) = params = vectors("a")
    pattern = is_op("concatenate")(wildcard()) | is_op("split")(None) | is_constant() * wildcard()
    first, second = relay.split(relay.concatenate([a, a * relay.const(2.0)], 0), [2])
    export(tmp_path, params, relay.Tuple([second, first]), with_handler(pattern, handler))
    assert shapes == [[[(6,)], [(2,), (4,)]], [[(3,), (3,)], [(6,)]], [[(), (3,)], [(3,)]]]
    outputs = np.zeros(4, "f"), np.zeros(2, "f")
    assert Exported(tmp_path).status(A, *outputs) == 0
    assert [output.tolist() for output in outputs] == [[3, 2, 4, 6], [1, 2]]


def test_a_match_whose_inner_result_is_needed_elsewhere_is_left(tmp_path):
    a, b, c = params = vectors("abc")
    difference = a - b
    assert not export(tmp_path, params, difference * c + difference, mixer()).offloaded
    run = Exported(tmp_path)
    np.testing.assert_array_equal(run(A, B, C, like=A), (A - B) * (C + 1))
    assert run.counter("calls") == 0


def test_a_longer_pattern_wins_and_a_declined_match_goes_to_the_next(tmp_path):
    first, second = with_handler(wildcard() - wildcard(), counted), mixer()
    first.offload(wildcard() * wildcard())(lambda call, ins, outs: None)
    a, b, c = params = vectors("abc")
    report = export(tmp_path, params, (a - b) * c - a, first, second)
    assert [place.handler for place in report.offloaded] == ["mix", "counted"]
    np.testing.assert_array_equal(Exported(tmp_path)(A, B, C, like=A), (A - B) * C - A)


def test_a_drivers_status_stops_the_run(tmp_path):
    def guarded(call, ins, outs, match):
        return tir.SeqStmt(
            [tir.Evaluate(tir.call_extern("int32", "fail_if_negative", ins[0].data)), match.default_loops()]
        )

    (a,) = params = vectors("a")
    export(tmp_path, params, relay.exp(relay.exp(a)), with_handler(is_op("exp")(wildcard()), guarded))
    run, output = Exported(tmp_path), np.zeros(3, "f")
    assert (run.status(-A, output), run.counter("calls"), output.any()) == (-42, 1, False)
    assert (run.status(A, output), run.counter("calls")) == (0, 3)


def test_the_default_loops_can_be_changed(tmp_path):
    def doubled(call, ins, outs, match):
        def double(store):
            return tir.BufferStore(store.buffer, store.value * 2, store.indices)

        return tir.stmt_functor.ir_transform(match.default_loops(), None, double, ["tir.BufferStore"])

    a, b = params = vectors("ab")
    export(tmp_path, params, a - b, with_handler(wildcard() - wildcard(), doubled))
    np.testing.assert_array_equal(Exported(tmp_path)(A, B, like=A), 2 * (A - B))


def test_scratch_is_in_the_workspace(tmp_path):
    def through_scratch(call, ins, outs, match):
        a, b, c = (buffer.data for buffer in ins)
        small, large = match.scratch((3,), "float32"), match.scratch((1000,), "float32")
        steps = [(a, b, c, small.data), (small.data, b, c, large.access_ptr("w", offset=997))]
        steps.append((large.access_ptr("r", offset=997), small.data, c, outs[0].data))
        return tir.SeqStmt([tir.Evaluate(tir.call_extern("int32", "mix", *pointers)) for pointers in steps])

    a, b, c = params = vectors("abc")
    report = export(
        tmp_path, params, (a - b) * c, with_handler((wildcard() - wildcard()) * wildcard(), through_scratch)
    )
    assert 4012 <= report.workspace_bytes <= 4016
    first = (A - B) * C
    np.testing.assert_array_equal(Exported(tmp_path)(A, B, C, like=A), ((first - B) * C - first) * C)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_layers_come_in_the_models_own_layout(dtype, tmp_path):
    model, seen = residual_network(dtype), []

    def convolution(call, ins, outs, match):
        seen.append((tuple(map(int, ins[1].shape)), call.args[1].data.numpy().tobytes(), call.attrs))
        return counted(call, ins, outs, match)

    pattern = is_op("qnn.conv2d")(None) | is_op("qnn.depthwise_conv2d")(None) | is_op("nn.conv2d")(None)
    accelerators, samples = [with_handler(pattern, convolution)], model.random_inputs()
    tvmlite.aot.export(read_tflite(model.to_bytes()), tmp_path, accelerators=accelerators, sample_inputs=samples)
    assert [shape for shape, *_ in seen] == [(8, 1, 1, 8), (1, 3, 3, 8), (8, 3, 3, 3)]
    _, weight, attrs = seen[-1]
    assert weight == model.buffers[1]["data"].tobytes()
    if dtype == "int8":
        assert (attrs.input_scale, attrs.input_zero_point, attrs.limits) == (np.float32(0.05), -7, (-7, 127))
        np.testing.assert_array_equal(attrs.kernel_scale, model.tensors[1]["quantization"][1]["scale"])
    assert run_self_test(tmp_path).returncode == 0
    expected, run = compiled(model)(*samples), Exported(tmp_path)
    assert_same(run(*samples, like=expected), expected)
    assert run.counter("calls") == 3


def test_mistakes_name_the_accelerator(tmp_path):
    with pytest.raises(TypeError, match="needs a name and C text, got str and bytes"):
        Accelerator("mock", b"")
    with pytest.raises(TVMError, match="'mock': offload needs a dataflow pattern, got str"):
        Accelerator("mock").offload("nn.dense")
    with pytest.raises(TVMError, match=r"accelerator 'mock' must take \(call, ins, outs\)"):
        with_handler(wildcard(), lambda ins, outs: None)
    a, b = params = vectors("ab")
    with pytest.raises(
        TVMError, match="'<lambda>' of accelerator 'mock' must return a call, a statement or None, got str"
    ):
        export(tmp_path / "out", params, a - b, with_handler(wildcard() - wildcard(), lambda call, ins, outs: "mix()"))
    in_place = with_handler(wildcard() - wildcard(), lambda call, ins, outs: ins[1].vstore([0], ins[0].vload([0])))
    with pytest.raises(TVMError, match=r"'mock' stores to ins\[1\]"):
        export(tmp_path / "out", params, a - b, in_place)
    assert not (tmp_path / "out").exists()

"""Back ends in the manner of TVM's UMA. Their C is built and run, and compared with NumPy or TFLite Micro."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.peers import data_file, require

import tvmlite
from tvmlite import relay, te, tir
from tvmlite._compat.uma.backend import PassPhase, UMABackend
from tvmlite._compat.uma.description import REGISTERED
from tvmlite._compat.uma.testing import (
    AOTTestModel,
    AOTTestRunner,
    compile_and_run,
    create_relay_module_and_inputs_from_tflite_file,
    generate_ref_data,
)
from tvmlite._targets.kinds import KINDS
from tvmlite.error import TVMError
from tvmlite.relay.dataflow_pattern import is_constant, is_op, wildcard
from tvmlite.target import Target

SCRIPTS = Path(__file__).parent / "scripts"


@pytest.fixture(autouse=True)
def forget_the_back_ends():
    yield
    while REGISTERED:
        del KINDS[REGISTERED.popitem()[0]]


def any_call(name, count=2):
    return is_op(name)(*(wildcard() for _ in range(count)))


class Npu(UMABackend):
    target_name = "npu"

    def __init__(self, *patterns, change=None, source="", phase=PassPhase.TIR_PHASE_0, merge=True):
        super().__init__(merge_compiler_regions=merge)
        for number, pattern in enumerate(patterns):
            self._register_pattern(f"p{number}", pattern)
        if change:
            self._register_tir_pass(phase, tir.transform.prim_func_pass(lambda f, mod, ctx: change(f) or f, 2))
        self._register_codegen(fmt="c", includes=lambda: source)


def module_of(out):
    return tvmlite.IRModule.from_expr(out)


def samples(mod):
    rng = np.random.default_rng(0)
    return {p.name_hint: rng.normal(size=p.checked_type.sizes).astype("float32") for p in mod["main"].params}


def run(backend, mod, inputs, *expected, params=None, target="npu", runner=AOTTestRunner(), **options):  # noqa: B008
    backend.register()
    outputs = {f"output{n}": array for n, array in enumerate(expected)} or generate_ref_data(mod, inputs, params)
    model = AOTTestModel(backend.partition(mod), inputs, outputs, params=params)
    compile_and_run(model, runner, "c", True, target=["c", target], **options)


def driver(name, sizes=lambda buffers: []):
    """Return a change that replaces a whole function by a call on all its buffers."""

    def change(func):
        buffers = list(func.buffer_map.values())
        call = tir.call_extern("int32", name, *(buffer.data for buffer in buffers), *sizes(buffers))
        return func.with_body(tir.Evaluate(call))

    return change


def regions(mod):
    return [function for function in mod.functions.values() if "Compiler" in function.attrs]


def matches(function):
    found = []
    relay.analysis.post_order_visit(function.body, found.append)
    return [node.attrs["Composite"] for node in found if isinstance(node, relay.Function)]


@pytest.mark.parametrize("is_broken", [False, True])
def test_a_script_like_the_template_calls_its_driver(is_broken, tmp_path):
    text = (SCRIPTS / "same_conv2d.cc").read_text()
    (tmp_path / "driver.cc").write_text(text.replace("float sum = 0", "float sum = 0.1f") if is_broken else text)
    command = [sys.executable, "-m", "tvmlite.compat", SCRIPTS / "conv_accelerator.py", tmp_path / "driver.cc"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, "output0[0] differs" in result.stderr) == (is_broken, is_broken), result.stderr
    source = (tmp_path / "exported/default/tvmgen_default.c").read_text()
    assert "void tvmgen_default_conv_accelerator_main_0(" in source and source.count("same_conv2d((") == 2


def test_the_script_in_the_manual_runs(tmp_path):
    page = (SCRIPTS.parents[2] / "docs/tvm-uma.md").read_text()
    (tmp_path / "mac.py").write_text(page.split("```")[1].removeprefix("py"))
    subprocess.run([sys.executable, "-m", "tvmlite.compat", "mac.py"], cwd=tmp_path, check=True)


def var(name, *shape):
    return relay.var(name, shape=shape)


IMAGE, NHWC = var("x", 1, 4, 5, 6), {"data_layout": "NHWC", "kernel_layout": "HWIO"}
BLOCKS = [
    (relay.nn.conv2d(IMAGE, var("w", 2, 4, 3, 1)), {"pad_temp": [1, 4, 5, 6], "conv2d_nchw": [1, 2, 3, 6, 4, 3, 1]}),
    (
        relay.nn.conv2d(IMAGE, var("w", 3, 1, 6, 2), padding=(1, 0), **NHWC),
        {"pad_temp": [1, 6, 5, 6], "conv2d_nhwc": [1, 4, 5, 2, 3, 1, 6]},
    ),
    (
        relay.nn.conv2d(IMAGE, var("w", 4, 1, 3, 2), groups=4),
        {"PaddedInput": [1, 4, 5, 6], "DepthwiseConv2d": [1, 4, 3, 5, 3, 2]},
    ),
    (relay.nn.dense(var("x", 2, 7), var("w", 3, 7)), {"T_matmul_NT": [2, 3, 7]}),
    (relay.nn.batch_matmul(var("x", 4, 2, 7), var("w", 4, 3, 7)), {"T_batch_matmul_NT": [4, 2, 3, 7]}),
    (relay.add(var("x", 2, 3), var("y", 3)), {"T_add": [2, 3]}),
    (relay.nn.bias_add(var("x", 2, 3), var("y", 3)), {"T_add": [2, 3]}),
    (relay.nn.relu(var("x", 2, 3)), {"T_relu": [2, 3]}),
]


@pytest.mark.parametrize("call, expected", BLOCKS, ids=[call.op.name for call, _ in BLOCKS])
def test_blocks_have_the_names_and_the_loops_of_tvm(call, expected, tvm):
    seen = {}

    def read(func):
        nodes, schedule = [], tvm.tir.Schedule(func)
        tvm.tir.stmt_functor.post_order_visit(func.body, nodes.append)
        for name in (node.name_hint for node in nodes if isinstance(node, tvm.tir.Block)):
            seen[name] = [schedule.get(loop).extent.value for loop in schedule.get_loops(schedule.get_block(name))]

    mod = module_of(call)
    run(Npu(is_op(call.op.name)(None), change=read), mod, samples(mod))
    assert seen == {**expected, "root": []}


@pytest.mark.parametrize(
    "define",
    [
        lambda x: relay.nn.max_pool2d(x, pool_size=(2, 2), padding=(1, 1)),
        lambda x: relay.nn.avg_pool2d(x, pool_size=(3, 3), padding=(1, 1)),
        lambda x: relay.nn.adaptive_avg_pool2d(x, (3, 4)),
        lambda x: relay.nn.softmax(x),
        lambda x: relay.reshape(x, (20, 6)),
        lambda x: relay.argmax(x, 2),
        lambda x: relay.sort(x),
        lambda x: relay.split(x, 2, 1).astuple(),
        lambda x: relay.concatenate([x, x], 1),
    ],
)
def test_any_operator_has_default_loops(define):
    call = define(IMAGE)
    mod = module_of(call)
    run(Npu(is_op(call.op.name)(None)), mod, samples(mod))


def test_a_pass_reads_the_buffers_of_a_block_and_replaces_it(tvm):
    def double(block):
        if block.name_hint == "T_relu":
            (source,), (result,) = block.reads, block.writes
            assert [axis.dom.extent.value for axis in block.iter_vars] == [2, 3]
            index = [bounds.min for bounds in result.region]
            return tir.BufferStore(result.buffer, tir.BufferLoad(source.buffer, index) * 2, index)
        return block

    def change(func):
        assert "T_matmul_NT" in str(func)
        return func.with_body(tvm.tir.stmt_functor.ir_transform(func.body, None, double, ["tir.Block"]))

    mod = module_of(relay.nn.relu(relay.nn.dense(var("x", 2, 7), var("w", 3, 7))))
    inputs = samples(mod)
    run(Npu(is_op("nn.relu")(any_call("nn.dense")), change=change), mod, inputs, inputs["x"] @ inputs["w"].T * 2)


def test_a_schedule_only_reads(tvm):
    schedule = tvm.tir.Schedule(tir.PrimFunc([], tir.Evaluate(0)))
    with pytest.raises(TVMError, match=r"no 'split'.*te\.create_schedule"):
        schedule.split(None, [2, 2])
    with pytest.raises(TVMError, match="one block named 'B'"):
        schedule.get_block("B")


@pytest.mark.parametrize("kept, lost", [(1, "pad_temp"), (0, "conv2d_nchw")])
def test_a_pass_that_drops_a_needed_block_is_refused(kept, lost):
    def drop(func):
        return func.with_body(tir.stmt_functor.ir_transform(func.body, None, lambda op: op.seq[kept], ["tir.SeqStmt"]))

    mod = module_of(BLOCKS[0][0])
    with pytest.raises(TVMError, match=f"nothing in tvmgen_default_npu_main_0 writes '{lost}'"):
        run(Npu(any_call("nn.conv2d"), change=drop), mod, samples(mod))


SUBTRACT = "void minus(float* a, float* b, float* y) { for (int i = 0; i < 3; ++i) y[i] = a[i] - b[i] + 1; }"


@pytest.mark.parametrize("phase", list(PassPhase)[3:])
def test_a_pass_of_each_phase_takes_effect(phase):
    mod = module_of(var("a", 3) - var("b", 3))
    inputs = samples(mod)
    backend = Npu(any_call("subtract"), change=driver("minus"), source=SUBTRACT, phase=phase)
    run(backend, mod, inputs, inputs["a"] - inputs["b"] + 1)


def test_pointers_follow_the_pattern_whatever_its_leaves_match():
    x, c = var("x", 3), np.float32([1, 2, 4])
    # The operands of the product change places, and one tensor is both operands of the difference.
    mod = module_of(relay.Tuple([x * relay.const(c), x - x]))
    backend = Npu(is_constant() * wildcard(), any_call("subtract"), change=driver("minus"), source=SUBTRACT)
    inputs = samples(mod)
    run(backend, mod, inputs, c - inputs["x"] + 1, np.ones(3))


def test_a_match_of_constants_is_folded():
    x, c = var("x", 3), np.float32([1, 2, 4])
    mod = module_of(x + (var("w", 3) - relay.const(c)))
    run(Npu(any_call("subtract"), change=driver("undefined")), mod, {"x": c}, 2 * c, params={"w": 2 * c})


FLOAT_DENSE = """
#include <stdio.h>
int dense(float* x, float* w, float* y, int units, int depth) {
  for (int j = 0; j < units; ++j) {
    y[j] = 0;
    for (int k = 0; k < depth; ++k) y[j] += x[k] * w[j * depth + k];
  }
  return puts("dense") + 1;
}
"""
INT8_DENSE = """
#include <stdio.h>
void dense(int8_t* x, int8_t* w, int32_t* bias, int32_t* multiplier, int32_t* shift, int8_t* y, int units, int depth,
           int x_zero, int y_zero, int low, int high) {
  for (int j = 0; j < units; ++j) {
    int64_t sum = bias[j];
    for (int k = 0; k < depth; ++k) sum += (x[k] - x_zero) * w[j * depth + k];
    double scaled = round(ldexp(floor(ldexp((double)(sum * multiplier[j]), -31) + 0.5), shift[j]));
    y[j] = fmin(fmax(scaled + y_zero, low), high);
  }
  puts("dense");
}
"""


@pytest.mark.parametrize("binding", ["import", "partition", "export", "never"])
@pytest.mark.parametrize("name", ["hello_world_float", "hello_world_int8"])
def test_the_dense_layers_of_a_tflite_model_get_their_pointers_in_order(name, binding, capsys):
    require("tflite")
    path, layers = data_file(f"tflite/{name}.tflite"), {}
    mod, inputs, params = create_relay_module_and_inputs_from_tflite_file(path, bind_params_by_name=binding == "import")
    assert len(mod["main"].params) == len(inputs) == (1 if binding == "import" else 1 + len(params))

    def note(call):
        attrs = call.attrs
        layers[call.args[1].checked_type.sizes] = [attrs.input_zero_point, attrs.output_zero_point, *attrs.limits]
        return True

    change = driver("dense", lambda buffers: [*buffers[1].shape, *layers.get(tuple(map(int, buffers[1].shape)), ())])
    backend = Npu(any_call("nn.dense"), change=change, source=INT8_DENSE if "int8" in name else FLOAT_DENSE)
    backend._register_pattern("int8", any_call("qnn.dense", 5), note)
    backend.register()
    with np.load(path.with_suffix(".npz")) as saved:
        inputs[mod["main"].params[0].name_hint], outputs = saved["inputs"][1], {"output": saved["outputs"][1]}
    mod = backend.partition(mod, params if binding == "partition" else None)
    model = AOTTestModel(mod, inputs, outputs, params=params if binding == "export" else None)
    compile_and_run(model, AOTTestRunner(), "c", True, target=Target("npu", host=Target("c")))
    assert capsys.readouterr().out.count("dense") == 3


def test_a_pattern_takes_the_operator_of_relay_qnn_by_its_name_in_tvm():
    x, w = np.int8([[1, -2, 3]]), np.int8([[4, 5, 6], [-7, 8, 9]])
    numbers = map(relay.const, (1, 0, 0.5, 0.5))
    mod = module_of(relay.qnn.op.dense(relay.var("x", shape=x.shape, dtype="int8"), relay.const(w), *numbers, units=2))
    source = """
    void dot(int8_t* x, int8_t* w, int32_t* x_zero, int32_t* w_zero, float* x_scale, float* w_scale, int32_t* y) {
      for (int j = 0; j < 2; ++j) y[j] = (x[0] - *x_zero) * (w[3 * j] - *w_zero);
    }"""
    pattern = is_op("qnn.dense")(wildcard(), *(is_constant() for _ in range(5)))
    run(Npu(pattern), mod, {"x": x}, (x - 1).astype("int32") @ w.T)
    run(Npu(pattern, change=driver("dot"), source=source), mod, {"x": x - 2}, (x[0, 0] - 3) * w[:, 0])


def test_a_partition_is_a_typed_module_that_runs_anywhere():
    x, w = var("x", 2, 4), var("w", 4, 4)
    mod = module_of(relay.exp(relay.nn.relu(relay.nn.dense(relay.nn.relu(relay.nn.dense(x, w)), w))))
    before, inputs = mod.functions, samples(mod)
    patterns = is_op("nn.relu")(any_call("nn.dense")), any_call("nn.dense")
    merged, apart = Npu(*patterns).partition(mod, {"w": inputs["w"]}), Npu(*patterns, merge=False).partition(mod)
    assert mod.functions == before and "Compiler" in str(merged) and "npu.p0" in str(merged)
    assert list(map(matches, regions(merged))) == [["npu.p0", "npu.p0"]]
    assert [f.attrs["global_symbol"] for f in regions(apart)] == [f"tvmgen_default_npu_main_{n}" for n in (0, 1)]
    assert tvmlite.ir.structural_equal(Npu(*patterns).partition(merged), merged)
    expected = np.exp(np.maximum(np.maximum(inputs["x"] @ inputs["w"].T, 0) @ inputs["w"].T, 0))
    for kind in "debug", "vm", "graph":
        result = relay.create_executor(kind, merged).evaluate()(inputs["x"])
        np.testing.assert_allclose(result.numpy(), expected, rtol=1e-5)


def test_a_region_leaves_out_only_what_would_make_a_cycle():
    x = var("x", 3)
    early, free = relay.nn.relu(x), x + x
    partition = Npu(any_call("add"), any_call("nn.relu", 1)).partition(module_of(relay.exp(early) + early + free))
    assert sorted(map(matches, regions(partition))) == [["npu.p0"] * 3, ["npu.p1"]]


@pytest.mark.parametrize("seed", range(6))
def test_random_graphs_keep_their_results(seed):
    rng, data = np.random.default_rng(seed), np.float32([1, -2, 3])
    values = [(var("x", 3), data)]
    for _ in range(30):
        (a, of_a), (b, of_b) = (values[-rng.integers(1, min(len(values), 5) + 1)] for _ in range(2))
        name = rng.choice(["add", "maximum", "subtract"])
        values.append((getattr(relay, name)(a, b), getattr(np, name)(of_a, of_b)))
    nodes, expected = zip(*values[10::10])
    run(Npu(any_call("add"), any_call("maximum")), module_of(relay.Tuple(nodes)), {"x": data}, *expected)


def test_no_region_reaches_into_a_branch():
    x, flag = var("x", 3), relay.var("flag", shape=(), dtype="bool")
    doubled = x + x
    mod = Npu(any_call("add")).partition(module_of(relay.Function([x, flag], relay.If(flag, doubled + x, doubled))))
    assert len(regions(mod)) == 2
    assert relay.create_executor("vm", mod).evaluate()(np.ones(3, "float32"), np.array(True)).numpy()[0] == 3


def test_relay_passes_run_in_their_phases():
    seen = []

    def watch(label):
        return tvmlite.transform.module_pass(lambda mod, ctx: seen.append((label, len(regions(mod)))) or mod, 0)

    backend = Npu(any_call("subtract"), change=driver("minus"), source=SUBTRACT)
    for phase in reversed(list(PassPhase)[:3]):
        backend._register_relay_pass(phase, watch(phase.name))
    swap = relay.transform.function_pass(lambda f, mod, ctx: f.with_body(f.params[1] - f.params[0]), 1)
    backend._register_relay_pass(PassPhase.PRE_PARTITIONING, swap)
    mod = module_of(var("a", 3) + var("b", 3))
    inputs = samples(mod)
    run(backend, mod, inputs, inputs["b"] - inputs["a"] + 1)
    assert seen == [("PRE_PARTITIONING", 0), ("POST_PARTITIONING_0", 1), ("POST_PARTITIONING_1", 1)]


def test_an_operator_that_a_pass_adds_to_a_region_is_lowered_there():
    def negate(function, mod, ctx):
        return function.with_body(-function.body) if "Compiler" in function.attrs else function

    backend, mod = Npu(any_call("add")), module_of(var("a", 3) + var("b", 3))
    backend._register_relay_pass(PassPhase.POST_PARTITIONING_1, relay.transform.function_pass(negate, 0))
    inputs = samples(mod)
    run(backend, mod, inputs, -inputs["a"] - inputs["b"])


def test_strategies_and_passes_see_the_attributes_of_the_target(tvm):
    seen = []

    @tvm.relay.op.strategy.override_native_generic_func("scaled")
    def strategy(attrs, inputs, out_type, target):
        def scaled(x):
            return te.compute(x.shape, lambda i: x[i] * target.attrs["gain"], "scaled")

        offered = tvm.relay.op.OpStrategy()
        offered.add_implementation(None, None, plevel=5)
        offered.add_implementation(tvm.relay.op.strategy.generic.wrap_topi_compute(scaled), None, name="scaled.npu")
        return offered

    backend = Npu(any_call("nn.relu", 1), change=lambda f: seen.append((f.attrs["target"].attrs, "scaled" in str(f))))
    backend._register_operator_strategy("nn.relu", strategy)
    for name, default in {"gain": 2, "mode": "", "fast": False}.items():
        backend._register_target_attr(name, default)
    mod = module_of(relay.nn.relu(var("x", 3)))
    inputs = samples(mod)
    run(backend, mod, inputs, inputs["x"] * 2)
    run(backend, mod, inputs, inputs["x"] * -3, target="npu --gain=-3 --mode=a/b --fast")
    assert seen == [({"gain": 2, "mode": "", "fast": False}, True), ({"gain": -3, "mode": "a/b", "fast": True}, True)]
    assert Target(Target("npu")) == Target("npu")


def test_a_strategy_wraps_an_operator_of_topi(tvm):
    def strategy(attrs, inputs, out_type, target):
        offered, wrappers = tvm.relay.op.op.OpStrategy(), tvm.relay.op.strategy
        compute = wrappers.wrap_compute_conv2d(lambda *arguments: tvm.topi.nn.conv2d_nchw(*arguments) * 2.0)
        offered.add_implementation(compute, wrappers.wrap_topi_schedule(tvm.topi.generic.schedule_conv2d_nchw))
        return offered

    backend, mod = Npu(any_call("nn.conv2d")), module_of(relay.nn.conv2d(IMAGE, var("w", 2, 4, 3, 3), 2, 1))
    backend._register_operator_strategy("nn.conv2d", strategy)
    inputs = samples(mod)
    run(backend, mod, inputs, 2 * generate_ref_data(mod, inputs)["output"])


def test_a_runner_adds_its_c_to_each_of_several_models(tmp_path, capsys):
    (tmp_path / "say.h").write_text("#define SAY(text) puts(text)\n")
    runner = AOTTestRunner(prologue='SAY("in");', epilogue='SAY("out");', includes=[tmp_path / "say.h"])
    mod, x = module_of(-relay.var("x", shape=(2,), dtype="int32")), np.int32([1, 2])
    models = [AOTTestModel(mod, {"x": x}, {"output": -x}), AOTTestModel(mod, {"x": x}, {"output": 1 - x}, 1, "loose")]
    compile_and_run(models, runner, "packed", False)
    assert capsys.readouterr().out.splitlines()[::3] == ["in", "in"]
    with pytest.raises(TVMError, match=r"(?s)output0\[0\] differs.*out"):
        compile_and_run(models[1]._replace(output_tolerance=None), runner, "c", True)


@pytest.mark.parametrize(
    "source, message",
    [("", "undefined reference"), ("#include <stdlib.h>\n#define minus(...) exit(0)", "did not give its outputs")],
)
def test_a_driver_that_is_missing_or_ends_the_program_fails(source, message):
    mod = module_of(var("a", 3) - var("b", 3))
    with pytest.raises(TVMError, match=message):
        run(Npu(any_call("subtract"), change=driver("minus"), source=source), mod, samples(mod))


def test_mistakes_are_named():
    mod, backend = module_of(var("a", 3) - var("b", 3)), Npu(any_call("subtract"))
    inputs, dynamic = samples(mod), module_of(var("a", relay.Any()) - var("b", 3))
    unregistered = AOTTestModel(backend.partition(mod), inputs, {})
    mistakes = {
        r"call its register\(\)": lambda: compile_and_run(unregistered, AOTTestRunner(), "c", True),
        "'b' is neither in params": lambda: run(backend, mod, {"a": inputs["a"]}, np.ones(3)),
        r"must have the shape \(3,\)": lambda: run(backend, mod, inputs, np.ones(4)),
        "static shapes": lambda: run(backend, dynamic, inputs),
        "corstone300": lambda: run(backend, mod, inputs, runner=AOTTestRunner("corstone300")),
        "npu is an accelerator": lambda: relay.build(mod, "npu"),
        "one of the phases": lambda: backend._register_tir_pass(PassPhase.PRE_PARTITIONING, None),
        "own targets": type("Clash", (Npu,), {"target_name": "llvm"})().register,
    }
    for message, mistake in mistakes.items():
        with pytest.raises(TVMError, match=message):
            mistake()

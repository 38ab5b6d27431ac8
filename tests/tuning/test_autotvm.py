"""AutoTVM: the spaces of knobs, the tuners, logs, and the contexts that apply them."""

import io
import json
import logging
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.kernels import integers, product, run
from support.processes import children

import tvmlite
from tvmlite import TVMError, autotvm, relay, te, tir, topi
from tvmlite.autotvm.measure import MeasureErrorNo, MeasureInput, MeasureResult
from tvmlite.autotvm.task.space import ConfigSpace, FallbackConfigEntity, SplitEntity

TUNERS = [getattr(autotvm.tuner, f"{kind}Tuner") for kind in ("GridSearch", "Random", "GA", "XGB")]
OPTION, IMPATIENT = (
    autotvm.measure_option("local", autotvm.LocalRunner(timeout, number=1, repeat=2, cooldown_interval=0))
    for timeout in (30, 1)
)


@autotvm.template("tests/product")
def tiled(n):
    A, B, C = product(n, n, n, "float32")
    schedule, config, (i, j) = te.create_schedule(C.op), autotvm.get_config(), C.op.axis
    config.define_split("rows", i, num_outputs=2)
    config.define_knob("tile", [(2, "a"), (4, "b")])
    outer, inner = config["rows"].apply(schedule, C, i)
    schedule[C].reorder(outer, *schedule[C].split(j, config["tile"].val[0]), inner)
    tiled.config = config
    return schedule, [A, B, C]


@autotvm.template("tests/faults")
def with_faults(*faults):
    config, A = autotvm.get_config(), te.placeholder((8,))
    config.define_knob("fault", ["none", *faults])
    fault = config["fault"].val
    if fault in ("abort", "pause"):
        B = te.extern((8,), [A], lambda ins, outs: tir.call_extern("int32", fault), dtype="float32")
    else:
        B = te.compute((8,), lambda i: A[i + (fault == "range")] + (2 if fault == "wrong" else 1))
    if fault == "raises":
        raise RuntimeError("the template's own")
    if fault == "unfit":
        config.raise_error("unfit")
    return te.create_schedule(B.op), [A, B]


def task_of(n=4):
    return autotvm.task.create("tests/product", (n,), "llvm")


def record(index, cost, n=4, error=0, target="llvm"):
    task = task_of(n)
    return MeasureInput(target, task, task.config_space.get(index)), MeasureResult((cost,), error, 0.1, 0)


def lines(*records):
    return "".join(f"{autotvm.record.encode(*one)}\n" for one in records)


def chosen(source, n=4):
    with autotvm.apply_history_best(source), tvmlite.target.Target("llvm"):
        tiled(n)
    return None if tiled.config.is_fallback else tiled.config.index


def tuned(tuner, count, option=OPTION, **options):
    records = []
    tuner.tune(count, option, callbacks=[lambda _, *pairs: records.extend(zip(*pairs))], **options)
    return records


@pytest.mark.parametrize("policy, count", [("factors", 63), ("power2", 36), ("verbose", 84)])
def test_the_splits_of_a_policy(policy, count):
    space = ConfigSpace()
    space.define_split("x", space.axis(224), policy=policy, num_outputs=3)
    sizes = [entity.size for entity in space.space_map["x"].entities]
    assert len(space) == count and sizes[:2] == [[-1, 1, 1], [-1, 2, 1]]
    assert sizes == sorted(sizes, key=lambda size: size[::-1]) and all(a * b <= 224 for _, a, b in sizes)


def test_each_kind_of_knob_and_the_order_of_indices():
    space = ConfigSpace()
    a, b = space.define_split("s", 16, num_outputs=2, max_factor=8, filter=lambda split: split.size[-1] > 1)
    space.define_reorder("r", [a, b], "all")
    space.define_annotate("a", [a, b], "try_unroll_vec")
    space.define_split("c", 16, policy="candidate", candidate=[[4, 4], [1, 16]])
    assert space.dims == [3, 2, 8, 2] and [space.get(n)["s"].size[1] for n in range(4)] == [2, 4, 8, 2]
    last = space.get(len(space) - 1)
    assert (last["r"].perm, last["a"].anns, last["c"].size) == ([1, 0], ["vec", "unroll"], [1, 16])


def test_a_fallback_takes_the_largest_divisors_within_its_limits():
    config = FallbackConfigEntity()
    config.define_split("x", 56, num_outputs=3)
    config.fallback_split("x", [-1, 8, 4])
    assert config["x"].size == [2, 7, 4]
    config["x"] = SplitEntity([7, 8])
    assert config.is_fallback and config["x"].size == [7, 8]


def test_a_task_knows_its_workload_and_its_arithmetic():
    task = task_of(6)
    assert (task.workload, task.flop, len(task.config_space)) == (("tests/product", 6), 2 * 6**3, 8)
    assert autotvm.task.task.compute_flop(task.instantiate(task.config_space.get(3))[0]) == task.flop


@pytest.mark.parametrize("tuner", TUNERS)
def test_a_tuner_tries_the_whole_space_once_and_its_best_is_right(tuner):
    before, search = children(), tuner(task_of())
    records = tuned(search, 99)
    assert sorted(inp.config.index for inp, _ in records) == list(range(6)) and children() <= before
    assert search.best_flops == pytest.approx(max(128 / np.mean(result.costs) for _, result in records))
    assert chosen(records) == search.best_config.index
    a, b = integers(2, 4, 4, dtype="float32")
    run(*search.task.instantiate(search.best_config), [a, b], a @ b)


def test_each_fault_costs_one_trial_and_has_its_number():
    errors = {
        "raises": MeasureErrorNo.INSTANTIATION_ERROR,
        "unfit": MeasureErrorNo.INSTANTIATION_ERROR,
        "range": MeasureErrorNo.COMPILE_HOST,
        "abort": MeasureErrorNo.RUNTIME_DEVICE,
        "pause": MeasureErrorNo.RUN_TIMEOUT,
        "wrong": MeasureErrorNo.WRONG_ANSWER,
    }
    tuner = autotvm.tuner.GridSearchTuner(autotvm.task.create("tests/faults", tuple(errors), "llvm"))
    assert [result.error_no for _, result in tuned(tuner, 99, IMPATIENT)] == [0, *errors.values()]
    assert tuner.best_config.index == 0


def test_a_range_early_stopping_and_a_history_limit_what_is_tried():
    assert [inp.config.index for inp, _ in tuned(autotvm.tuner.GridSearchTuner(task_of(), (2, 3)), 9)] == [2, 3]
    failing = autotvm.task.create("tests/faults", ("raises",) * 9, "llvm")
    assert len(tuned(autotvm.tuner.GridSearchTuner(failing), 99, early_stopping=3)) == 4
    tuner = autotvm.tuner.XGBTuner(task_of())
    tuner.load_history([record(index, 1.0) for index in range(4)])
    assert {inp.config.index for inp, _ in tuned(tuner, 2)} == {4, 5}


def test_an_executor_shares_the_trials():
    with ThreadPoolExecutor(2) as executor:
        records = tuned(autotvm.tuner.RandomTuner(task_of()), 99, executor=executor)
    assert sorted((inp.config.index, result.error_no) for inp, result in records) == [(n, 0) for n in range(6)]


def test_ctrl_c_keeps_the_records_and_the_next_run_adds_to_a_log_cut_short(tmp_path, capsys):
    def interrupt(tuner, inputs, results):
        if inputs[0].config.index == 1:
            raise KeyboardInterrupt

    log, before = tmp_path / "log", children()
    with pytest.raises(KeyboardInterrupt):
        TUNERS[0](task_of()).tune(9, OPTION, callbacks=[autotvm.callback.log_to_file(log), interrupt])
    assert children() <= before
    log.write_bytes(log.read_bytes()[:-30])
    callbacks = [autotvm.callback.log_to_file(str(log)), autotvm.callback.progress_bar(2, prefix="[1/1]")]
    TUNERS[0](task_of(), (4, 5)).tune(2, OPTION, callbacks=callbacks)
    assert [inp.config.index for inp, _ in autotvm.record.load_from_file(log)] == [0, 4, 5]
    assert "[1/1] Current/Best:" in (shown := capsys.readouterr().out) and "(2/2)" in shown


def test_the_best_record_is_the_fastest_without_an_error_of_that_workload_and_target():
    records = [record(1, 3.0), record(2, 2.0), record(3, 1.0, error=4), record(4, 0.1, n=8), record(5, math.nan)]
    assert chosen([*records, record(0, 0.5, target="cuda -keys=cuda,gpu")]) == 2
    assert chosen(io.StringIO(lines(*records)), 8) == 4 and tiled.config["tile"].val == (4, "b")


def test_contexts_nest_and_a_workload_that_none_knows_gets_a_warning(caplog):
    with caplog.at_level(logging.WARNING, "autotvm"), autotvm.apply_history_best([record(2, 1.0)]):
        assert [chosen([record(5, 9.0, n=8)], n) for n in (4, 8, 5)] == [2, 5, None]
    assert len(caplog.records) == 1 and "('tests/product', 5)" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_log_applies_whatever_else_it_holds(encoding, tmp_path):
    strangers = ["", "# A comment.", "[1]", '{"input": 3}', "[" * 100_000, "__import__('os').abort()"]
    text = lines(record(4, 1.0)) + "\n".join(strangers) + "\n" + lines(record(1, 2.0), record(2, 0.5))[:-40]
    (tmp_path / "log").write_text(text, encoding, newline="\r\n")
    assert chosen(tmp_path / "log") == 4


def test_logs_of_both_of_tvms_formats_apply():
    task, entities = ["llvm -keys=cpu -link-params=0", "tests/product", [4], {}], [["rows", "sp", [-1, 2]]]
    config, result = {"index": 1, "code_hash": None, "entity": entities}, [[1e-3], 0, 0.5, 1.6e9]
    new = {"input": task, "config": config, "result": result, "version": 0.2, "tvm_version": "0.8.dev0"}
    old = {"i": [*task, ["tests/product", 4], {"i": 1, "t": "", "c": None, "e": entities}], "r": result, "v": 0.1}
    for line in new, old:
        assert chosen(io.StringIO(json.dumps(line))) == 1 and tiled.config["rows"].size == [-1, 2]


def test_times_from_unlike_cpus_are_not_compared():
    (own,) = tuned(TUNERS[0](task_of()), 1)
    other = json.loads(lines(record(3, 1e-12))) | {"tvmlite": {"cpu": "another", "default_cost": 0.0}}
    assert chosen(io.StringIO(lines(own) + json.dumps(other))) == 0


def test_pick_best_keeps_one_record_of_each_workload_also_in_place(tmp_path):
    (log := tmp_path / "log").write_text(lines(record(1, 2.0), record(2, 1.0), record(3, 5.0, n=8)))
    autotvm.record.pick_best(log, log)
    assert [inp.config.index for inp, _ in autotvm.record.load_from_file(log)] == [2, 3]


@pytest.mark.parametrize(
    "call, cause",
    [
        (lambda: autotvm.task.create("tests/absent", (), "llvm"), "no template 'tests/absent'"),
        (lambda: autotvm.task.create("tests/product", (object(),), "llvm"), "numbers, strings, tensors"),
        (lambda: autotvm.template("tests/product")(len), "already registered"),
        (lambda: ConfigSpace().define_knob("k", []), "'k' has no choices"),
        (lambda: ConfigSpace().define_split("k", te.var("n"), num_outputs=2), "'k': a split needs the constant"),
        (lambda: task_of().config_space.get(6), "below 6"),
        (lambda: autotvm.RPCRunner("board", "localhost", 9190), "executor="),
        (lambda: autotvm.apply_history_best("absent.log"), "absent.log"),
        (lambda: TUNERS[0](task_of()).tune(1, {}), "measure_option"),
    ],
)
def test_a_refusal_names_its_cause(call, cause):
    with pytest.raises(TVMError, match=cause):
        call()


def test_a_graphs_tasks_are_its_distinct_layers_and_their_records_change_its_kernels(tmp_path):
    x, rng = relay.var("x", shape=(1, 8, 6, 6)), np.random.default_rng(0)
    weights = {name: rng.random((8, 8, 1, 1), "float32") for name in "ab"} | {"c": rng.random((48, 288), "float32")}
    a, b, c = (relay.var(name, shape=array.shape) for name, array in weights.items())
    out = relay.nn.dense(relay.nn.batch_flatten(relay.nn.conv2d(relay.nn.conv2d(x, a), b)), c)
    function, data = relay.Function([x, a, b, c], out), rng.random((1, 8, 6, 6), "float32")
    tasks = autotvm.task.extract_from_program(function, weights, "llvm")
    (dense,) = autotvm.task.extract_from_program(function, weights, "llvm", ops=[relay.op.get("nn.dense")])
    assert {task.name.split(".")[0] for task in tasks} == {"conv2d", "dense"} and dense.flop >= 2 * 48 * 288
    assert [result.error_no for _, result in tuned(autotvm.tuner.XGBTuner(dense), 3)] == [0, 0, 0]

    def built():
        model = tvmlite.compile(tvmlite.IRModule.from_expr(function), weights)
        return model(data), [program.code for program in model._executable.programs]

    expected, untuned = built()
    winner = MeasureInput("llvm", dense, dense.config_space.get(1)), MeasureResult((1e-6,), 0, 0, 0)
    graph_tuner = autotvm.graph_tuner.DPTuner(function, {}, [winner], [], "llvm")
    graph_tuner.write_opt_sch2record_file(tmp_path / "best")
    with autotvm.apply_graph_best(tmp_path / "best"):
        result, codes = built()
    np.testing.assert_allclose(result, expected, rtol=1e-5)
    assert sum(code != other for code, other in zip(codes, untuned)) == 1


@autotvm.template("tests/variants")
def variants(kind, dtype, length):
    config, A, k = autotvm.get_config(), te.placeholder((64, length), dtype), te.reduce_axis((0, length))
    config.define_knob("varies", [False, True])
    varies = config["varies"].val
    mean = topi.sum(A, 1) / length if kind == "cancels" else None
    terms = {
        "drops a term": lambda i: te.sum(A[i, k], k, k < length - varies),
        "lacks a ReLU": lambda i: te.sum(A[i, k] if varies else te.max(A[i, k], 0), k),
        "has no sign": lambda i: te.sum(A[i, k].astype("uint8" if varies else "int8").astype("int32"), k),
        "cancels": lambda i: te.sum(A[i, k] - mean[i], k),
        "is rounded": lambda i: te.sum(A[i, k] * 0.3, k),
    }
    B = te.compute((64,), terms[kind])
    out = te.compute((64,), lambda i: (B[i] * 1000).astype("int32")) if kind == "is rounded" else B
    return te.create_schedule(out.op), [A, out]


@pytest.mark.parametrize(
    "args, is_wrong",
    [
        (("drops a term", "float32", 16385), True),
        (("drops a term", "float16", 129), True),
        (("lacks a ReLU", "float32", 8), True),
        (("has no sign", "int8", 8), True),
        (("cancels", "float32", 4096), False),
        (("is rounded", "float32", 4096), False),
    ],
    ids=str,
)
def test_a_small_fault_is_told_from_rounding(args, is_wrong, caplog):
    records = tuned(TUNERS[0](autotvm.task.create(variants, args, "llvm")), 2)
    assert [result.error_no for _, result in records] == [0, MeasureErrorNo.WRONG_ANSWER * is_wrong]
    assert ("1 of 2 configurations" in caplog.text) == is_wrong


def test_joined_logs_apply_and_one_with_no_record_is_named_and_never_replaced(tmp_path, caplog):
    joined = lines(record(1, 0.1))[:50] + lines(record(2, 1.0)).replace("\n", "\r") + "# " + lines(record(3, 0.1))
    assert chosen(io.StringIO(joined)) == 2
    (log := tmp_path / "log").write_text(lines(record(2, 1.0)), "utf-16")
    assert chosen(log) is None and "holds no record of autotvm in UTF-8" in caplog.text
    with pytest.raises(TVMError, match="would replace"):
        autotvm.record.pick_best(log, log)
    assert log.read_text("utf-16") == lines(record(2, 1.0))

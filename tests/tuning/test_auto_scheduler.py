"""The auto_scheduler: tasks, logs of ours and of TVM's, schedules as Python, and graphs."""

import io
import json
import logging
import random

import numpy as np
import pytest
from support.kernels import integers, product, run
from support.processes import children
from user_kernels.cases import CASES

import tvmlite
from tvmlite import TVMError, auto_scheduler, relay, te
from tvmlite._schedule.auto import Interviewer, schedule_by_choices
from tvmlite._tuning.auto_scheduler.steps import CHOICES, State
from tvmlite.auto_scheduler import RecordToFile, SearchTask, TaskScheduler, TuningOptions
from tvmlite.target import Target

HERE = Target("llvm")


@auto_scheduler.register_workload
def shifted_product(n, dtype="float32"):
    A, B, C = product(n, n, n, dtype)
    return [A, B, te.compute((n, n), lambda i, j: C[i, j] + 1, name="out")]


def task_of(n=24):
    return SearchTask(func=shifted_product, args=(n, "float32"), target="llvm")


def options(count, log, **others):
    return TuningOptions(count, measure_callbacks=[RecordToFile(log)], **{"verbose": 0} | others)


def check(schedule, tensors):
    a, b = integers(2, 24, 24, dtype="float32")
    run(schedule, tensors, [a, b], a @ b + 1)


def text(schedule, tensors):
    return str(tvmlite.lower(schedule, list(tensors)))


def replayed(code, outputs):
    exec(code, {"s": (schedule := te.create_schedule(outputs))})
    return schedule


def tvms_line(steps, cost=1e-3, key='["shifted_product", 24, "float32"]', error=0):
    task = [key, "llvm -keys=cpu -link-params=0", [2, 64, 64, 0, 0, 0, 0, 0], "", 2, []]
    return json.dumps({"i": [task, [[], steps]], "r": [[cost], error, 1.5, 1600000000], "v": "v0.5"}) + "\n"


def test_a_task_describes_its_workload():
    task = SearchTask(func="shifted_product", args=(24, "float32"), target="llvm")
    assert json.loads(task.workload_key) == ["shifted_product", 24, "float32"]
    assert task.compute_dag.flop_ct == 2 * 24**3 + 24**2 and "A = PLACEHOLDER" in str(task.compute_dag)


def test_a_search_is_logged_resumed_and_applied(tmp_path, capsys):
    log, before = tmp_path / "new" / "log.json", children()
    task_of().tune(options(4, log, verbose=1))
    assert "before (us)" in capsys.readouterr().out and children() <= before
    task, model = task_of(), auto_scheduler.XGBModel()
    model.update_from_file(log)
    policy = auto_scheduler.SketchPolicy(task, model, init_search_callbacks=[auto_scheduler.PreloadMeasuredStates(log)])
    task.tune(options(3, log), search_policy=policy)
    records = list(auto_scheduler.load_records(log))
    assert len({json.dumps(inp.state.choices, sort_keys=True) for inp, _ in records}) == len(records) == 7
    assert all(inp.task.workload_key == task.workload_key and not result.error_no for inp, result in records)
    schedule, tensors = task.apply_best(log)
    check(schedule, tensors)
    assert text(replayed(task.print_best(log), tensors[-1].op), tensors) == text(schedule, tensors)


def test_the_best_of_tvms_records_that_replays_is_applied():
    tiles = [
        ["SP", 2, 0, 24, [2, 3], 1],
        ["SP", 2, 3, 24, [1, 8], 1],
        ["RE", 2, [0, 3, 1, 4, 6, 2, 5]],
        ["FSP", 3, 0, 0, 1],
        ["FSP", 3, 2, 1, 1],
        ["RE", 3, [0, 2, 1, 3]],
        ["CA", 2, 3, 1],
        ["FU", 3, [0, 1]],
        ["AN", 3, 0, 3],
        ["PR", 2, 0, "auto_unroll_max_step$16"],
        ["AN", 2, 6, 2],
    ]
    racing, importing = [["AN", 2, 2, 3]], [["PR", 2, 0, "import_llvm$x.ll"]]
    faster = [tvms_line(steps, 1e-4) for steps in (racing, importing, [["SP", 9, 0, 24, [2], 1]], [["?"]], [3])]
    others = [tvms_line([], 1e-5, key='["other", 24]'), tvms_line([], 1e-5, error=4), tvms_line([], 1.0)]
    log = "".join(["# A comment.\n\n", *faster, tvms_line(tiles), *others, tvms_line([], 1e-6)[:-9]])
    schedule, tensors = (task := task_of()).apply_best(io.StringIO(log.replace("\n", "\r\n")))
    check(schedule, tensors)
    assert "parallel" in text(schedule, tensors)
    assert text(replayed(task.print_best(io.StringIO(log)), tensors[-1].op), tensors) == text(schedule, tensors)


def test_records_for_another_cpu_are_kept_apart(tmp_path):
    log, targets = tmp_path / "log", ["llvm -mcpu=generic", "llvm"]
    for target in targets:
        SearchTask(func=shifted_product, args=(24, "float32"), target=target).tune(options(1, log))
    first, second = (result.notes for _, result in auto_scheduler.load_records(log))
    assert first.cpu != second.cpu and first.default_cost != second.default_cost
    best = [auto_scheduler.load_best_record(log, target=target)[1].notes for target in targets]
    assert best == [first, second]


def test_a_log_with_no_record_of_the_task_is_a_runtime_error(tmp_path):
    for log in io.StringIO(tvms_line([], key='["shifted_product", 25, "float32"]')), tmp_path / "absent":
        with pytest.raises(RuntimeError, match="Cannot find any valid schedule"):
            task_of().apply_best(log)


@pytest.mark.parametrize("name", CASES)
def test_printed_python_rebuilds_the_schedule_of_any_choices(name):
    tensors = [te.placeholder(array.shape, array.dtype) for array in CASES[name].make_inputs()]
    tensors.append(CASES[name].define(*tensors))
    dag, choices = auto_scheduler.ComputeDAG(tensors), {}
    for seed in range(2):
        schedule = schedule_by_choices(te.create_schedule(dag._outputs), HERE.machine, asked := Interviewer(choices))
        code = dag.print_python_code_from_state(State([[CHOICES, choices]], HERE))
        assert text(replayed(code, dag._outputs), tensors) == text(schedule, tensors) and "tvmlite._" not in code
        choices = {question: random.Random(seed).choice(answers[:3]) for question, answers in asked.questions.items()}


@pytest.mark.parametrize("strategy, second", [("round-robin", 4), ("gradient", 6)])
def test_trials_are_shared_among_tasks(strategy, second, tmp_path):
    tasks, log = [task_of(24), task_of(32)], tmp_path / "log"
    TaskScheduler(tasks, [1, 1e6], strategy=strategy).tune(options(8, log, num_measures_per_round=2))
    keys = [inp.task.workload_key for inp, _ in auto_scheduler.load_records(log)]
    assert len(keys) == 8 and keys.count(tasks[1].workload_key) == second


def test_a_graph_is_tuned_and_built_with_its_records(tmp_path, caplog):
    x, weight = relay.var("x", shape=(12, 64)), np.random.default_rng(0).random((64, 64), "float32") / 32
    w, log, data = relay.var("w", shape=weight.shape), tmp_path / "log", integers(12, 64, dtype="float32")
    function = relay.Function([x, w], relay.nn.softmax(relay.nn.dense(relay.nn.dense(x, w), w)))
    mod, params = tvmlite.IRModule.from_expr(function), {"w": weight}
    tasks, weights = auto_scheduler.extract_tasks(mod["main"], params, "llvm")
    assert weights == [2, 1]
    TaskScheduler(tasks, weights).tune(options(4, log))
    context = tvmlite.transform.PassContext(3, config={"relay.backend.use_auto_scheduler": True})
    for records, warnings in (log, 0), (io.StringIO(tvms_line([], key='["0123abcd", [1, 3]]')), 1):
        caplog.clear()
        with caplog.at_level(logging.WARNING), auto_scheduler.ApplyHistoryBest(records), context:
            built = relay.build(mod, "llvm", params=params)
        executor = tvmlite.contrib.graph_executor.GraphModule(built["default"](tvmlite.cpu()))
        executor.run(x=data)
        np.testing.assert_allclose(executor.get_output(0).numpy(), tvmlite.compile(mod, params)(data), rtol=1e-4)
        assert len(caplog.records) == warnings


@pytest.mark.parametrize(
    "call, cause",
    [
        (lambda: SearchTask(func="absent", args=(), target="llvm"), "no workload 'absent'"),
        (lambda: SearchTask(target="llvm"), "func and args"),
        (lambda: task_of(te.var("n")).tune(TuningOptions(1)), "constant sizes"),
        (lambda: TuningOptions(-1), "num_measure_trials"),
        (lambda: TuningOptions(1, measure_callbacks=["log.json"]), "RecordToFile"),
        (lambda: TaskScheduler([task_of()], [1, 2]), "a weight for each"),
    ],
)
def test_a_refusal_names_its_cause(call, cause):
    with pytest.raises(TVMError, match=cause):
        call()

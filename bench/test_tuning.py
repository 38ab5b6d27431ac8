"""What tuning gains: beside the untuned schedule, and beside TVM's MetaSchedule. This draws docs/tuning.svg too.

MetaSchedule's records stay in pytest's cache, since they take a quarter of an hour. `--cache-clear` searches again.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from harness.charts import step_chart
from support.onnx_models import floats, minilm_file, minilm_inputs, resnet18_file
from user_kernels.cases import CASES

import tvmlite
from tvmlite import autotvm, te

TABLE = "Tuning"
PLOT = Path(__file__).parents[1] / "docs/tuning.svg"
on_one_thread = pytest.mark.parametrize("threads", [1], indirect=True)
on_two_threads = pytest.mark.parametrize("threads", [2], indirect=True)


@on_one_thread
def test_user_kernels(compare, report, threads):
    rows = []
    for name, case in CASES.items():
        inputs = case.make_inputs()
        (tuned, _), (untuned, _) = case.built(inputs, tune=5), case.built(inputs)
        # Both write one array, since where that lies in memory can cost a tenth.
        untuned = partial(untuned.func, *tuned.args)
        rows.append(compare(TABLE, f"After 5 s: {name}", tuned, {"untuned": untuned}, floor=0.97, rounds=31))
    report.mean(TABLE, f"Geometric mean of {len(rows)} kernels after 5 s", rows, floor=1.1)


@autotvm.template("bench/product")
def tiled_product(n):
    A, B, C = product(te, n)
    schedule, config, (i, j) = te.create_schedule(C.op), autotvm.get_config(), C.op.axis
    config.define_split("rows", i, num_outputs=2)
    config.define_split("columns", j, num_outputs=2)
    (i_outer, i_inner), (j_outer, j_inner) = (
        config["rows"].apply(schedule, C, i),
        config["columns"].apply(schedule, C, j),
    )
    schedule[C].reorder(i_outer, j_outer, *C.op.reduce_axis, i_inner, j_inner)
    return schedule, [A, B, C]


@on_one_thread
def test_trials_of_a_template(report, threads):
    """The worker inherits the one core, and its start counts too."""
    task, cores = autotvm.task.create(tiled_product, (128,), "llvm"), os.sched_getaffinity(0)
    option, count = autotvm.measure_option(runner=autotvm.LocalRunner(cooldown_interval=0)), len(task.config_space)
    os.sched_setaffinity(0, [min(cores)])
    start = time.perf_counter()
    autotvm.tuner.XGBTuner(task).tune(count, option)
    seconds = time.perf_counter() - start
    os.sched_setaffinity(0, cores)
    report.record(TABLE, "A trial of a 128³ product's template", seconds / count, 0.1, "10 a second", floor=1)


def product(te, n=1024):
    A, B, k = te.placeholder((n, n)), te.placeholder((n, n)), te.reduce_axis((0, n))
    return [A, B, te.compute((n, n), lambda i, j: te.sum(A[i, k] * B[k, j], axis=k), name="C")]


def convolution(te):
    X, W = te.placeholder((1, 64, 58, 58)), te.placeholder((64, 64, 3, 3))
    c, i, j = (te.reduce_axis((0, size)) for size in (64, 3, 3))

    def pixel(n, f, y, x):
        return te.sum(X[n, c, y + i, x + j] * W[f, c, i, j], axis=[c, i, j])

    return [X, W, te.compute((1, 64, 56, 56), pixel, name="Y")]


def stencil(te):
    X, W = te.placeholder((1028, 1028)), te.placeholder((5, 5))
    i, j = te.reduce_axis((0, 5)), te.reduce_axis((0, 5))
    return [X, W, te.compute((1024, 1024), lambda y, x: te.sum(X[y + i, x + j] * W[i, j], axis=[i, j]), name="Y")]


WORKLOADS = {"a 1024³ product": product, "a 3×3 convolution": convolution, "a 5×5 stencil": stencil}


def in_tvm(name):
    import tvm

    target = {"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu(), "num-cores": 2}
    return tvm.te.create_prim_func(WORKLOADS[name](tvm.te)), tvm.target.Target(target)


def search_with_meta_schedule(name, folder):
    from tvm.s_tir import meta_schedule

    # Its own build function loads every GPU's intrinsics in each new process, which takes longer than its timeout.
    def build(mod, target, params):
        import tvm

        return tvm.tirx.build(tvm.s_tir.transform.RemoveWeightLayoutRewriteBlock(True)(mod), target)

    builder = meta_schedule.builder.LocalBuilder(f_build=build)
    meta_schedule.tune_tir(*in_tvm(name), folder, 10**6, num_trials_per_iter=32, builder=builder, seed=0)


def tuned_by_meta_schedule(name, folder):
    tvm = pytest.importorskip("tvm")
    from tvm.s_tir import meta_schedule

    if not (folder / "searched").exists():
        script = f"import sys; sys.path[:0] = {[*sys.path, str(Path(__file__).parent)]!r}; import test_tuning; "
        command = [sys.executable, "-c", script + "test_tuning.search_with_meta_schedule(*sys.argv[1:])", name, folder]
        with subprocess.Popen(command, start_new_session=True) as search:
            try:
                # Its start takes up to a minute, which does not count.
                while search.poll() is None and not (folder / "database_workload.json").exists():
                    time.sleep(1)
                with suppress(subprocess.TimeoutExpired):
                    assert search.wait(300) == 0
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(search.pid, signal.SIGKILL)
        (folder / "searched").touch()
    function, target = in_tvm(name)
    database = meta_schedule.database.JSONDatabase(work_dir=str(folder))
    return tvm.tirx.build(meta_schedule.tir_integration.compile_tir(database, function, target).mod, target)["main"]


def shares_of_the_untuned_time(tuning):
    _, _, _, before, after = tuning.total
    return [(seconds, best / before) for seconds, best in [(0, before), *tuning.history, (tuning.seconds, after)]]


@on_two_threads
def test_beside_meta_schedule(compare, threads, pytestconfig, monkeypatch):
    tvm = pytest.importorskip("tvm")
    monkeypatch.setenv("TVM_NUM_THREADS", str(threads))
    lines = {}
    for name, define in WORKLOADS.items():
        theirs = tuned_by_meta_schedule(name, pytestconfig.cache.mkdir(f"meta_schedule_{define.__name__}"))
        tensors = define(te)
        schedule = te.auto_schedule(tensors[-1], tune=10)
        lines[name] = shares_of_the_untuned_time(schedule.tuning)
        arrays = [floats(*map(int, tensor.shape)) for tensor in tensors]
        own, other = (list(map(make, arrays)) for make in (tvmlite.nd.array, tvm.runtime.tensor))
        calls = partial(tvmlite.build(schedule, tensors), *own), partial(theirs, *other)
        for call in calls:
            call()
        np.testing.assert_allclose(own[-1].numpy(), other[-1].numpy(), atol=1e-2)
        compare(TABLE, f"After 10 s: {name}, 2 threads", calls[0], {"MetaSchedule after 5 min": calls[1]}, floor=1)
    PLOT.write_text(step_chart("The best time so far, over the untuned time", "seconds spent", lines), "utf-8")


@on_one_thread
@pytest.mark.parametrize("name", ["MiniLM", "ResNet-18"])
def test_models(compare, threads, name, pytestconfig):
    if name == "MiniLM":
        path, inputs = minilm_file(), minilm_inputs(1, 128)
    else:
        path, inputs = resnet18_file(pytestconfig.cache), {"input": floats(1, 3, 224, 224)}
    tuned, untuned = (tvmlite.compile(path, tune=60, samples=inputs), tvmlite.compile(path))
    peers = {"untuned": partial(untuned, **inputs)}
    compare(TABLE, f"After 60 s: {name}", partial(tuned, **inputs), peers, floor=1, rounds=41)

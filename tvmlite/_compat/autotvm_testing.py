"""`tvm.testing.autotvm`: a task to try tuners and logs on."""

import random
import time

from tvmlite import autotvm, te
from tvmlite.autotvm.measure import BuildResult, MeasureInput, MeasureResult, Runner
from tvmlite.target import Target

__all__ = ["DummyRunner", "get_sample_records", "get_sample_task", "matmul"]


class DummyRunner(Runner):
    """Gives each trial a cost at random."""

    def run(self, measure_inputs: list[MeasureInput], build_results: list[BuildResult]) -> list[MeasureResult]:
        return [MeasureResult((random.random(),), 0, 0.0, time.time()) for _ in measure_inputs]


@autotvm.template("testing/matmul")
def matmul(rows: int, depth: int, columns: int, dtype: str) -> tuple[te.Schedule, list[te.Tensor]]:
    A, B = te.placeholder((rows, depth), dtype, "A"), te.placeholder((depth, columns), dtype, "B")
    k = te.reduce_axis((0, depth), "k")
    C = te.compute((rows, columns), lambda i, j: te.sum(A[i, k] * B[k, j], axis=k), "C")
    schedule, config, parts = te.create_schedule(C.op), autotvm.get_config(), []
    for knob, axis in zip(("tile_y", "tile_x"), C.op.axis):
        config.define_split(knob, axis, num_outputs=2)
        parts.append(config[knob].apply(schedule, C, axis))
    outer, inner = zip(*parts)
    schedule[C].reorder(*outer, k, *inner)
    return schedule, [A, B, C]


def get_sample_task(n: int = 128) -> tuple[autotvm.task.Task, Target]:
    task = autotvm.create(matmul, (n, n, n, "float32"), "llvm")
    return task, task.target


def get_sample_records(n: int) -> list[tuple[MeasureInput, MeasureResult]]:
    task, target = get_sample_task()
    inputs = (MeasureInput(target, task, task.config_space.get(index)) for index in range(n))
    return [(inp, MeasureResult((index + 1,), 0, index, time.time())) for index, inp in enumerate(inputs)]

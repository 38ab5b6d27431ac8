"""The layers of a network, searched by each of the tuners."""

import numpy as np
import tvm
from tvm import auto_scheduler, autotvm, relay
from tvm.autotvm.graph_tuner import DPTuner
from tvm.autotvm.tuner import GATuner, GridSearchTuner, RandomTuner, XGBTuner  # noqa: F401
from tvm.contrib import graph_executor
from tvm.relay import data_dep_optimization, testing  # noqa: F401

shape = (1, 4, 36, 36)
mod, params = testing.dqn.get_workload(batch_size=1, image_shape=shape[1:])
frames, convolutions = np.random.rand(*shape).astype("float32"), (relay.op.get("nn.conv2d"),)


def values(**options):
    with tvm.transform.PassContext(opt_level=3, **options):
        model = graph_executor.GraphModule(relay.build(mod, target="llvm", params=params)["default"](tvm.cpu()))
    model.run(data=frames)
    return model.get_output(0).numpy()


expected = values()
tasks = autotvm.task.extract_from_program(mod["main"], target="llvm", params=params, ops=convolutions)
assert len(tasks) == 3
runner = autotvm.LocalRunner(number=1, repeat=2, min_repeat_ms=0, enable_cpu_cache_flush=True)
option = autotvm.measure_option(builder=autotvm.LocalBuilder(), runner=runner)
for task in tasks:
    callbacks = [autotvm.callback.progress_bar(2, prefix="[layer] "), autotvm.callback.log_to_file("layers.log")]
    RandomTuner(task).tune(n_trial=2, early_stopping=None, measure_option=option, callbacks=callbacks)
whole = DPTuner(mod["main"], {"data": shape}, "layers.log", convolutions, "llvm")
whole.benchmark_layout_transform(min_exec_num=10)
whole.run()
whole.write_opt_sch2record_file("graph.log")
with autotvm.apply_graph_best("graph.log"):
    tvm.testing.assert_allclose(values(), expected, atol=1e-5)

tasks, weights = auto_scheduler.extract_tasks(mod["main"], params, "llvm")
runner, record = auto_scheduler.LocalRunner(min_repeat_ms=0), auto_scheduler.RecordToFile("net.json")
options = auto_scheduler.TuningOptions(num_measure_trials=len(tasks), runner=runner, measure_callbacks=[record])
auto_scheduler.TaskScheduler(tasks, weights).tune(options)
with auto_scheduler.ApplyHistoryBest("net.json"):
    tvm.testing.assert_allclose(values(config={"relay.backend.use_auto_scheduler": True}), expected, atol=1e-5)

"""A kernel with no template, searched by the auto-scheduler."""

import numpy as np
import tvm
from tvm import auto_scheduler, te


@auto_scheduler.register_workload
def layer(rows, width):
    X, W, k = te.placeholder((rows, width)), te.placeholder((width, width)), te.reduce_axis((0, width), name="k")
    attrs = {"layout_free_placeholders": [W]}
    sums = te.compute((rows, width), lambda i, j: te.sum(X[i, k] * W[k, j], axis=k), name="sums", attrs=attrs)
    return [X, W, te.compute(sums.shape, lambda i, j: sums[i, j] + X[i, j], name="out")]


target = tvm.target.Target("llvm")
task = auto_scheduler.SearchTask(func=layer, args=(24, 48), target=target)
print(task.compute_dag)
callbacks = [auto_scheduler.RecordToFile("layer.json")]
task.tune(auto_scheduler.TuningOptions(num_measure_trials=3, measure_callbacks=callbacks, verbose=2))
s, tensors = task.apply_best("layer.json")
print(tvm.lower(s, tensors, simple_mode=True), task.print_best("layer.json"))

x, w, out = np.random.rand(24, 48).astype("float32"), np.random.rand(48, 48).astype("float32"), tvm.nd.empty((24, 48))
tvm.build(s, tensors, target)(tvm.nd.array(x, device=tvm.cpu()), tvm.nd.array(w), out)
np.testing.assert_allclose(out.numpy(), x @ w + x, rtol=1e-4)

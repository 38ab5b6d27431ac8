"""A schedule with knobs, searched by AutoTVM."""

import logging
import sys

import numpy as np
import tvm
from tvm import autotvm, te


@autotvm.template("demo/gram")
def gram(n, dtype):
    A, k = te.placeholder((n, n), name="A", dtype=dtype), te.reduce_axis((0, n), name="k")
    G = te.compute((n, n), lambda i, j: te.sum(A[k, i] * A[k, j], axis=k), name="G")
    s, cfg = te.create_schedule(G.op), autotvm.get_config()
    cfg.define_split("rows", G.op.axis[0], num_outputs=2)
    cfg.define_knob("columns", [1, 4, 16])
    down, row = cfg["rows"].apply(s, G, G.op.axis[0])
    across, column = s[G].split(G.op.axis[1], cfg["columns"].val)
    s[G].reorder(down, across, k, row, column)
    return s, [A, G]


if __name__ == "__main__":
    logging.getLogger("autotvm").setLevel(logging.DEBUG)
    logging.getLogger("autotvm").addHandler(logging.StreamHandler(sys.stdout))
    task = autotvm.task.create("demo/gram", args=(32, "float32"), target="llvm")
    assert len(task.config_space) == 18
    option = autotvm.measure_option(builder="local", runner=autotvm.LocalRunner(number=2))
    callbacks = [autotvm.callback.log_to_file("gram.log")]
    autotvm.tuner.RandomTuner(task).tune(n_trial=4, measure_option=option, callbacks=callbacks)

    with autotvm.apply_history_best("gram.log"), tvm.target.Target("llvm"):
        kernel = tvm.build(*gram(32, "float32"))
    a, g = np.random.rand(32, 32).astype("float32"), tvm.nd.empty((32, 32))
    kernel(tvm.nd.array(a), g)
    tvm.testing.assert_allclose(g.numpy(), a.T @ a, rtol=1e-4)

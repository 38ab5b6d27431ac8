"""Scans with several stages and several states."""

import numpy as np
import tvm
from tvm import te

steps, width = te.var("steps"), te.var("width")
X = te.placeholder((steps, width), name="X")
x = np.random.rand(6, 40).astype("float32")

level, peak = te.placeholder((steps, width)), te.placeholder((steps, width))
starts = [te.compute((1, width), lambda _, i: X[0, i]) for _ in range(2)]
decayed = te.compute((steps, width), lambda t, i: level[t - 1, i] * 0.5, name="decayed")
next_level = te.compute((steps, width), lambda t, i: decayed[t, i] + X[t, i], name="next_level")
next_peak = te.compute((steps, width), lambda t, i: te.max(peak[t - 1, i], level[t - 1, i]))
levels, peaks = tvm.te.scan(starts, [next_level, next_peak], [level, peak], inputs=[X])

s = te.create_schedule(levels.op)
s[decayed].compute_at(s[next_level], s[next_level].split(next_level.op.axis[1], factor=32)[0])
results = [tvm.nd.empty(x.shape) for _ in range(2)]
tvm.build(s, [X, levels, peaks])(tvm.nd.array(x), *results)
expected = np.array([sum(x[past] * 0.5 ** (t - past) for past in range(t + 1)) for t in range(6)])
tvm.testing.assert_allclose(results[0].numpy(), expected, rtol=1e-5)
tvm.testing.assert_allclose(results[1].numpy()[1:], np.maximum.accumulate(expected)[:-1], rtol=1e-5)

state = te.placeholder((steps, width))
update = te.compute((steps, width), lambda t, i: state[t - 1, i] + X[t, i])
running = te.scan(starts[0], update, state, inputs=[X])
s, block, thread = te.create_schedule(running.op), te.thread_axis("blockIdx.x"), te.thread_axis("threadIdx.x")
for stage in starts[0], update:
    outer, inner = s[stage].split(stage.op.axis[1], factor=256)
    s[stage].bind(outer, block)
    s[stage].bind(inner, thread)
assert "blockIdx.x" in str(tvm.lower(s, [X, running], simple_mode=True))

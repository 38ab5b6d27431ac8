"""Runs a hybrid script both ways."""

import numpy as np

import tvmlite as tvm
from tvmlite import te


def check_script(script, *arguments, schedule=None):
    """Check that the compiled script gives what Python gives. `schedule(stage, *axes)` may change its loops."""
    inputs = [
        te.placeholder(value.shape, value.dtype.name) if isinstance(value, np.ndarray) else tvm.runtime.convert(value)
        for value in arguments
    ]
    outputs, expected = script(*inputs), script(*arguments)
    if isinstance(outputs, te.Tensor):
        outputs, expected = [outputs], [expected]
    s = te.create_schedule(outputs[0].op)
    if schedule:
        schedule(s[outputs[0]], *outputs[0].op.axis)
    results = [np.full_like(array, 7) for array in expected]
    kernel = tvm.build(s, [value for value in inputs if isinstance(value, te.Tensor)] + outputs)
    kernel(*(value for value in arguments if isinstance(value, np.ndarray)), *results)
    for result, array in zip(results, expected):
        np.testing.assert_allclose(result, array, rtol=1e-5 if array.dtype.kind == "f" else 0)

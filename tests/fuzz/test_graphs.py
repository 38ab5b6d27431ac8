"""NumPy, the interpreter, and the virtual machine with and without fusion agree on random graphs.

Set TVMLITE_FUZZ to a number of graphs for a longer run.
"""

import os

import numpy as np
from hypothesis import given, note, settings
from hypothesis import strategies as st
from support.graphs import runner
from support.random_graphs import RUNS, RandomGraph

import tvmlite


def check(graph):
    mod = tvmlite.IRModule.from_expr(graph.function)
    runners = {"interpreter": runner("debug", mod)}
    for name, level in ("unfused", 0), ("fused", 3):
        with tvmlite.transform.PassContext(opt_level=level):
            runners[name] = runner("vm", mod)
    for name, run in runners.items():
        for position in range(RUNS):
            results = run(*(value.arrays[position] for value in graph.inputs))
            for result, value in zip(results, graph.outputs, strict=True):
                assert result.shape == value.arrays[position].shape, name
                tolerance = 0 if value.is_exact else 1e-3
                np.testing.assert_allclose(result, value.arrays[position], tolerance, tolerance, err_msg=name)


@settings(max_examples=int(os.environ.get("TVMLITE_FUZZ", 25)))
@given(st.randoms(use_true_random=True))
def test_all_executors_agree_with_numpy(random):
    graph = RandomGraph(random)
    note(repr(graph.function))
    check(graph)

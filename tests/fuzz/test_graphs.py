"""NumPy, the interpreter, and the virtual machine with and without fusion agree on random graphs.

Set TVMLITE_FUZZ to a number of graphs for a longer run.
"""

import os

import numpy as np
from hypothesis import given, note, settings
from hypothesis import strategies as st
from support.graphs import runner
from support.random_graphs import RUNS, RandomGraph
from support.random_programs import RandomProgram
from support.random_updates import RandomUpdates

import tvmlite
from tvmlite.relay import transform

GRAPHS = int(os.environ.get("TVMLITE_FUZZ", 20))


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


@settings(max_examples=GRAPHS)
@given(st.randoms(use_true_random=True))
def test_all_executors_agree_with_numpy(random):
    graph = RandomGraph(random)
    note(repr(graph.function))
    check(graph)


def check_program(program):
    passes = [transform.DynamicToStatic, transform.FoldConstant, transform.EliminateCommonSubexpr]
    passes += [transform.DeadCodeElimination, transform.FuseOps]
    with tvmlite.transform.PassContext(opt_level=3):
        transformed = tvmlite.transform.Sequential([make() for make in passes])(program.mod)
    for run in runner("debug", program.mod), runner("vm", program.mod), runner("debug", transformed):
        for lists in ([1, 0, 3], [0]), ([], [2, -1]), ([0, 0], [4, 4, 0, 1]):
            arrays = [np.int32(values) for values in lists]
            assert run(*arrays).tolist() == program(*arrays).tolist()


@settings(max_examples=GRAPHS // 2)
@given(st.randoms(use_true_random=True))
def test_control_flow_means_what_it_means_in_python(random):
    program = RandomProgram(random)
    note(repr(program.mod))
    check_program(program)


def check_updates(program):
    runners = [runner("debug", program.mod), runner("vm", program.mod)]
    with tvmlite.transform.PassContext(opt_level=program.random.choice([0, 3])):
        runners.append(runner("vm", program.mod))
    for trips in 2, 0, 3:
        arrays = program.arguments(trips)
        expected = program(*arrays)
        for run in runners:
            given = [array.copy() for array in arrays]
            np.testing.assert_equal(list(run(*given)), expected)
            np.testing.assert_equal(given, arrays)


@settings(max_examples=GRAPHS // 2)
@given(st.randoms(use_true_random=True))
def test_an_update_changes_nothing_that_is_still_in_use(random):
    program = RandomUpdates(random)
    note(repr(program.mod))
    check_updates(program)

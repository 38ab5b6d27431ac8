"""A schedule gives the unscheduled result, or is refused. TVMLITE_FUZZ sets how many are drawn."""

import os
from contextlib import ExitStack
from random import Random

import numpy as np
from hypothesis import event, example, given, note, settings
from hypothesis import strategies as st
from support.back_ends import build
from support.computations import Computation
from support.emulated_arm import A53, N1, V2
from support.guards import guarded_like
from support.schedules import Chain

import tvmlite
from tvmlite import te
from tvmlite._runtime.cpu import host_cpu

COUNT = int(os.environ.get("TVMLITE_FUZZ", 300))
TARGETS = ["llvm"] * 3 + ["llvm -mcpu=haswell"] * ("avx2" in host_cpu().features)


def check(seed, log=note, targets=TARGETS):
    """Run one drawn schedule against NumPy, and return what became of it."""
    random = Random(seed)
    computation, target = Computation(random), random.choice(targets)
    chain = Chain(computation, random, is_wild=random.random() < 0.2)
    is_automatic = not chain.is_wild and random.random() < 0.15
    args = [value.tensor for value in (*computation.inputs, *computation.outputs)]
    args += [size.declared for size in computation.symbols]
    try:
        schedule = (
            te.auto_schedule([value.tensor for value in computation.outputs], target) if is_automatic else chain.apply()
        )
        kernel = build(schedule, args, target)
    except tvmlite.TVMError as error:
        if not chain.is_wild or "stage " not in str(error):
            raise
        return "refused"
    finally:
        log("\n".join(chain.log))
    with ExitStack() as guards:
        arrays = [
            guards.enter_context(guarded_like(value.array)) for value in (*computation.inputs, *computation.outputs)
        ]
        for array, value in zip(arrays, computation.inputs):
            array[...] = value.array
        kernel(*arrays, *(size.value for size in computation.symbols))
    for array, value in zip(arrays, (*computation.inputs, *computation.outputs)):
        np.testing.assert_array_equal(array, value.array, value.tensor.name)
    return "automatic" if is_automatic else "by hand"


@settings(max_examples=COUNT)
@given(st.integers(0, 2**62))
@example(4888)  # rfactor of a range with a negative extent
@example(100199)  # constant masks, on whose blends LLVM aborted
@example(400272)
@example(17276)  # a loop that LLVM would peel
def test_a_schedule_gives_the_unscheduled_result_or_is_refused(seed):
    event(check(seed))


@settings(max_examples=COUNT // 15 + 1)
@given(st.integers(0, 2**62))
def test_on_arm_too(seed):
    event(check(seed, targets=[A53, N1, V2]))

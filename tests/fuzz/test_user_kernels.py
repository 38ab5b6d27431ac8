"""Stencils, pipelines, narrow products and the like give NumPy's result, on ragged and symbolic sizes.

The caches are made tiny, so that small cases are scheduled as large ones are. TVMLITE_FUZZ sets how many are drawn.
"""

import os
from contextlib import ExitStack
from dataclasses import asdict
from random import Random

import numpy as np
from hypothesis import event, given, settings
from hypothesis import strategies as st
from support.back_ends import build
from support.emulated_arm import A53, N1, V2
from support.guards import guarded_like
from support.user_kernels import KINDS, Draw

from tvmlite import te
from tvmlite._schedule.auto import Chooser, schedule_by_choices
from tvmlite._targets.machine import Machine
from tvmlite.target import Target

COUNT = int(os.environ.get("TVMLITE_FUZZ", 100))
IS_X86 = Target("llvm").machine.is_x86
# A schedule that was made for one target must be right on any other.
PLANNED_FOR = ["llvm"] * 4 + ["llvm -mcpu=cascadelake", "llvm -mcpu=x86-64"] * IS_X86
RUN_ON = ["llvm"] * 8 + ["llvm -mcpu=x86-64"] * IS_X86


class SmallCaches(Machine):
    l1_bytes, l2_bytes = 1024, 512


class Whims(Chooser):
    """Answers some of the scheduler's questions at random, as a tuner might."""

    def __init__(self, random):
        self.random, self.share = random, random.choice([0, 0, 0.2, 0.6])

    def pick(self, topic, candidates):
        candidates = list(candidates)
        return self.random.choice(candidates) if self.random.random() < self.share else candidates[0]


def by_hand(result, random):
    """Return a schedule with vectors, and at times threads, on the last axis of each stage."""
    schedule = te.create_schedule(result.op)
    for stage in (stage for stage in schedule.stages if isinstance(stage.op, te.ComputeOp)):
        if random.random() < 0.8:
            vectors, lane = stage.split(stage.op.axis[-1], random.choice([4, 8, 16]))
            stage.reorder(*stage.op.reduce_axis, lane)
            stage.vectorize(lane)
            if random.random() < 0.3:
                stage.parallel(vectors)
    return schedule


def check(seed, planned_for=PLANNED_FOR, run_on=RUN_ON):
    """Run one drawn kernel against NumPy, and return its kind."""
    random = Random(seed)
    kind, draw = random.choice(KINDS), Draw(random)
    result, expected = kind(draw)
    machine = Target(random.choice(planned_for)).machine
    small = SmallCaches(**asdict(machine) | {"cpu": machine.cpu})
    if random.random() < 0.2:
        schedule = by_hand(result, random)
    else:
        schedule = schedule_by_choices(te.create_schedule(result.op), small, Whims(random))
    kernel = build(schedule, [*draw.tensors, result], random.choice(run_on))
    with ExitStack() as guards:
        arrays = [guards.enter_context(guarded_like(array)) for array in (*draw.arrays, expected)]
        for array, values in zip(arrays, draw.arrays):
            array[...] = values
        kernel(*arrays)
        np.testing.assert_array_equal(arrays[-1], expected, strict=True)
    return kind.__name__


@settings(max_examples=COUNT)
@given(st.integers(0, 2**62))
def test_a_users_kernel_gives_what_numpy_gives(seed):
    event(check(seed))


@settings(max_examples=COUNT // 5 + 1)
@given(st.integers(0, 2**62))
def test_on_arm_too(seed):
    event(check(seed, planned_for=[A53, N1, V2], run_on=[A53, N1, V2]))

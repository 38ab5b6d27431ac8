"""The float32 matrix product, scheduled by hand and automatically, beside NumPy and torch."""

import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from harness.formatting import threads_text

import tvmlite
from tvmlite import te

torch = pytest.importorskip("torch")
gemm = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "gemm.py"))

TABLE = "Matrix product"
SCHEDULES = {"by hand": gemm["parallel"], "automatic": lambda A, B, C: te.auto_schedule(C)}


def sides(size, schedule):
    tensors, matrices = gemm["define"](size), [torch.rand(size, size) for _ in range(3)]
    kernel, (a, b, c) = tvmlite.build(SCHEDULES[schedule](*tensors), list(tensors)), (m.numpy() for m in matrices)
    kernel(a, b, c)
    np.testing.assert_allclose(c, a @ b, rtol=1e-4)
    peers = {"NumPy": partial(np.matmul, a, b, out=c), "torch": partial(torch.mm, *matrices[:2], out=matrices[2])}
    return partial(kernel, a, b, c), peers


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_beside_blas(compare, threads, schedule):
    work = f"1024³, {schedule}, {threads_text(threads)}"
    compare(TABLE, work, *sides(1024, schedule), floor=0.95 if schedule == "by hand" else None, goal=1.05, rounds=15)


def test_a_ragged_size(compare, threads):
    """The ratio is of times, so the floor of 0.9 times the GFLOP/s is scaled by the work."""
    (ragged, _), (whole, _) = sides(1000, "by hand"), sides(1024, "by hand")
    work = f"1000³ beside 1024³, by hand, {threads_text(threads)}"
    compare(TABLE, work, ragged, {"tvmlite": whole}, floor=round(0.9 * 1.024**3, 3), rounds=15)

"""Users' own kernels under the automatic schedule, beside the fastest of NumPy, torch and tuned Numba loops.

Halide's autoschedulers have rows of their own.
"""

import os
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import numba
import numpy as np
import pytest
import torch
from harness.formatting import threads_text
from user_kernels import numba_peers
from user_kernels.cases import CASES

TABLE = "User kernels"


def check(result, expected):
    tolerance = {"float32": 1e-3, "float64": 1e-9}.get(expected.dtype.name, 0)
    np.testing.assert_allclose(result, expected, tolerance, tolerance * np.abs(expected).max())


def peers_of(case, inputs, expected):
    """Return a call of each peer, once it has given what tvmlite gave."""
    peers, out = {}, np.zeros_like(expected)
    if case.numpy:
        peers["NumPy"] = partial(case.numpy, *inputs)
    if case.torch:
        peers["torch"] = partial(case.torch, torch, *map(torch.from_numpy, inputs))
    for peer in peers.values():
        check(np.asarray(peer()), expected)
    if loops := case.loops(numba_peers) if case.loops else getattr(numba_peers, case.define.__name__, None):
        peers["Numba"] = partial(loops, *inputs, out)
        peers["Numba"]()
        check(out, expected)
    return peers


def test_beside_the_fastest_peer(compare, report, threads):
    numba.set_num_threads(threads)
    suffix, rows = threads_text(threads), []
    for name, case in CASES.items():
        inputs = case.make_inputs()
        call, out = case.built(inputs)
        call()
        rows.append(compare(TABLE, f"{name}, {suffix}", call, peers_of(case, inputs, out), floor=0.5, rounds=5))
    report.mean(TABLE, f"Geometric mean of {len(rows)} kernels, {suffix}", rows, floor=1, goal=1.3)


def test_beside_halide(compare, threads):
    halide, halide_peers = map(pytest.importorskip, ("halide", "user_kernels.halide_peers"))
    # Halide reads this once. On one thread it is given no parallel loop to run.
    os.environ["HL_NUM_THREADS"] = str(threads)
    for name, case in CASES.items():
        if define := getattr(halide_peers, case.define.__name__, None):
            inputs, peers = case.make_inputs(), {}
            call, out = case.built(inputs)
            call()
            for autoscheduler in halide_peers.AUTOSCHEDULERS:
                theirs = np.zeros_like(out)
                peer = halide_peers.scheduled(define, autoscheduler, inputs, theirs, threads)
                # On some CPUs an autoscheduler makes a kernel that refuses its own input.
                with suppress(halide.HalideError):
                    peer()
                    check(theirs, out)
                    peers[f"Halide {autoscheduler}"] = peer
            compare(TABLE, f"Beside Halide: {name}, {threads_text(threads)}", call, peers, rounds=5)


ATTEND = """
import re
from user_kernels.cases import CASES, floats

def kilobytes(field):
    return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

call, out = CASES["Attention"].built(floats(*[(8, 4096, 64)] * 3)())
out.fill(0)
before = kilobytes("VmRSS")
open("/proc/self/clear_refs", "w").write("5")
call()
print((kilobytes("VmHWM") - before) * 1024)
"""


def test_memory_of_attention(report):
    grown = int(subprocess.check_output([sys.executable, "-c", ATTEND], cwd=Path(__file__).parent))
    report.record(TABLE, "Memory of attention, 8 heads of 4,096", grown, 16e6, "limit", unit="B", floor=1)

"""The time of each phase of the compiler. `make bench-compare` runs the same workloads on two commits."""

import time
from functools import partial
from statistics import median

import pytest
from harness.workloads import WORKLOADS, Workload, time_phases
from support.onnx_models import minilm_file, resnet18_file

import tvmlite
from tvmlite._codegen.llvm import backend as llvm_build


def time_rounds(benchmark, workload, rounds):
    """Return the median seconds of each phase. pytest-benchmark keeps them, beside its series of the totals."""
    samples = []

    def run(work):
        samples.append(time_phases(work, workload.phase, time.perf_counter))

    benchmark.pedantic(run, setup=lambda: ((workload.prepare(),), {}), rounds=rounds, warmup_rounds=1)
    phases = {phase: median(sample[phase] for sample in samples[-rounds:]) for phase in samples[-1]}
    benchmark.extra_info.update(phases)
    return phases


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(benchmark, report, name):
    report.break_down(name, time_rounds(benchmark, WORKLOADS[name], rounds=15))


@pytest.mark.parametrize("name", ["MiniLM", "ResNet-18"])
def test_real_model(benchmark, report, name, pytestconfig, monkeypatch):
    path = minilm_file() if name == "MiniLM" else resnet18_file(pytestconfig.cache)

    def prepare():
        monkeypatch.setattr(llvm_build, "_cache", llvm_build.CodeCache(llvm_build.MAX_CACHE_BYTES))
        return partial(tvmlite.compile, path)

    report.break_down(name, time_rounds(benchmark, Workload(prepare, "graph"), rounds=3))

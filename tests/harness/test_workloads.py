import time

import pytest
from harness.workloads import WORKLOADS, time_phases

from tvmlite._codegen.llvm import backend as llvm_build


def test_every_phase_has_a_workload():
    phases = {phase for work in WORKLOADS.values() for phase in time_phases(work.prepare(), work.phase, time.time)}
    assert phases >= {"nodes", "simplify", "hash", "bind", "schedule", "lower", "emit", "llvm", "link", "graph"}


@pytest.mark.parametrize("name", [name for name, work in WORKLOADS.items() if work.phase in ("define", "graph")])
def test_no_cache_answers_a_second_turn(name, monkeypatch):
    WORKLOADS[name].prepare()()
    find, answers = llvm_build.CodeCache.get, []
    monkeypatch.setattr(llvm_build.CodeCache, "get", lambda *arguments: answers.append(find(*arguments)))
    WORKLOADS[name].prepare()()
    assert None in answers

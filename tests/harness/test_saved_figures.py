"""The `compare` fixture times batches of calls, whose size adapts. What pytest-benchmark saves must not."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

BENCH = Path(__file__).parents[2] / "bench"
# The clock stands still, except that each call moves it on.
BENCHMARK = """
import types, conftest, pytest

@pytest.mark.parametrize("seconds", [50e-6, 500e-6])
def test_call(compare, seconds, monkeypatch, tmp_path):
    now = [0.0]
    def call():
        now[0] += seconds
    monkeypatch.setattr(conftest, "time", types.SimpleNamespace(perf_counter=lambda: now[0], sleep=lambda _: None))
    conftest.RESULTS = tmp_path
    compare("Calls", str(seconds), call, {"peer": call})
"""


def test_the_saved_time_is_that_of_one_call(tmp_path, monkeypatch):
    # pytest-benchmark times nothing in what it takes for one of several workers.
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    shutil.copy(BENCH / "conftest.py", tmp_path)
    (tmp_path / "test_call.py").write_text(BENCHMARK)
    command = [sys.executable, "-m", "pytest", "-q", "--benchmark-json=saved.json"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(BENCH)}, check=True, capture_output=True)
    saved = json.loads((tmp_path / "saved.json").read_text())["benchmarks"]
    assert [entry["stats"]["median"] for entry in saved] == pytest.approx([50e-6, 500e-6])

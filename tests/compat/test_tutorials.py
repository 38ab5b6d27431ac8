"""A script for each topic of TVM's tutorials, written as its users wrote them. Each checks its own results."""

import subprocess
import sys
from pathlib import Path

import pytest

from tvmlite.contrib import clang

SCRIPTS = sorted(Path(__file__).with_name("tutorials").glob("*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_a_tutorial_runs(script, tmp_path):
    if "clang" in script.read_text() and not clang.find_clang(required=False):
        pytest.skip("needs clang")
    command = [sys.executable, "-m", "tvmlite.compat", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

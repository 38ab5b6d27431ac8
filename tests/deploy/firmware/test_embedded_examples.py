"""The accelerator example and the Cortex-M example, on a small model and on a real one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.peers import data_file
from support.tflite_cases import residual_network

EXAMPLES = Path(__file__).parents[3] / "examples"


def run(script, *arguments, **keywords):
    return subprocess.run([sys.executable, EXAMPLES / script, *arguments], capture_output=True, text=True, **keywords)


@pytest.mark.parametrize(("real", "count"), [(None, 2), ("tflite/kws_ref_model.tflite", 5)])
def test_the_mock_accelerator_takes_the_convolutions(real, count, tmp_path):
    done = run("mock_accelerator.py", data_file(real) if real else residual_network("int8").save(tmp_path / "m.tflite"))
    assert done.returncode == 0, done.stderr
    assert f"{count} x qnn.conv2d to npu" in done.stdout and "4 of 4 samples match" in done.stdout


@pytest.mark.skipif(
    not all(map(shutil.which, ["arm-none-eabi-gcc", "qemu-system-arm"])), reason="needs Arm's gcc and QEMU"
)
def test_a_cortex_m_gives_the_same_bits(tmp_path):
    done = run("cortex_m/run.py", residual_network("int8").save(tmp_path / "m.tflite"))
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("m: 4 of 4 samples match; flash ") and "RAM 1,024 bytes, stack " in done.stdout


def test_missing_tools_are_named(tmp_path):
    done = run("cortex_m/run.py", "m.tflite", env={**os.environ, "PATH": str(tmp_path)})
    assert done.returncode == 1
    assert "missing: arm-none-eabi-gcc" in done.stderr and "qemu-system-arm" in done.stderr

"""Inner loops for an Arm server, in the cycles that llvm-mca predicts. LLVM_MCA may name another than the default."""

import os
import re
import shutil
import subprocess

import pytest
from support.kernels import product

import tvmlite
from tvmlite import te

CPU = "neoverse-n1"
TARGET = f"llvm -mtriple=aarch64-linux-gnu -mcpu={CPU}"
MCA = os.environ.get("LLVM_MCA", "llvm-mca")
ITERATIONS = 200
# A block that ends with a jump to its own label.
LOOP = re.compile(r"^(\.LBB\w+):\n(?:(?!\.LBB).*\n)*?.*\s\1\n", re.MULTILINE)

pytestmark = pytest.mark.skipif(not shutil.which(MCA), reason="needs llvm-mca, from Debian's llvm")


def cycles(loop):
    command = [MCA, "-mtriple=aarch64", f"-mcpu={CPU}", f"-iterations={ITERATIONS}"]
    report = subprocess.run(command, input=loop, capture_output=True, text=True, check=True).stdout
    return int(re.search(r"Total Cycles:\s+(\d+)", report)[1]) / ITERATIONS


@pytest.mark.parametrize("sizes", [(1024, 1024, 1024), (128, 1536, 384), (100, 100, 100), ("m", "n", "k")], ids=str)
def test_float32_product(sizes, report):
    args = product(*(te.var(size) if isinstance(size, str) else size for size in sizes), "float32")
    assembly = tvmlite.build(te.auto_schedule(args[-1], TARGET), list(args), TARGET).get_source("asm")
    loop = max((found[0] for found in LOOP.finditer(assembly)), key=lambda loop: loop.count("fmla"))
    # Versions of llvm-mca differ on the units' rate, so it is asked for that too: as many, with nothing to wait for.
    alone = "".join(f"fmla v{n % 24}.4s, v30.4s, v31.4s\n" for n in range(loop.count("fmla")))
    work = f"Product of {' × '.join(map(str, sizes))}"
    report.record("Arm", work, cycles(loop), cycles(alone), "The FMA units alone", unit="cycles", floor=0.9)

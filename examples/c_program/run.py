"""Export ResNet-18 as a library, and classify pictures from a C program, on this CPU or on an emulated Arm.

    python examples/c_program/run.py resnet18.onnx [PICTURE.ppm...] [--arm] [--sanitize address]

Most image tools write binary PPM files. Without one, the picture is a test card. Needs onnx and a C compiler, and for
Arm Debian's gcc-aarch64-linux-gnu and qemu-user.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tvmlite

SOURCE = Path(__file__).resolve().with_name("classify.c")


class Machine(NamedTuple):
    target: str
    cc: str
    emulator: tuple[str, ...] = ()


THIS_CPU = Machine("llvm", "cc")
ARM = Machine(
    "llvm -mtriple=aarch64-linux-gnu -mcpu=neoverse-n1",
    "aarch64-linux-gnu-gcc",
    ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"),
)


def build(model_path, machine, options, folder):
    """Return the program. It and libresnet.so are all that the machine needs."""
    model = tvmlite.compile(model_path, target=machine.target)
    model.export_library(folder / "libresnet.so", name="resnet", cc=machine.cc, options=options)
    command = [machine.cc, "-O2", *options, SOURCE, "-I.", "-L.", "-lresnet", "-Wl,-rpath,$ORIGIN", "-o", "classify"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "classify"


def write_test_card(path):
    y, x = np.mgrid[:240, :320]
    pixels = np.stack([x // 40 % 2 * 255, y // 40 % 2 * 255, x * 255 // 319], axis=-1)
    path.write_bytes(b"P6 320 240 255\n" + pixels.astype("uint8").tobytes())
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("pictures", nargs="*", type=Path)
    parser.add_argument("--arm", action="store_true", help="build for Neoverse N1, and run under QEMU")
    parser.add_argument("--sanitize", choices=["address", "thread"], help="build both parts with this sanitizer")
    arguments = parser.parse_args()
    machine = ARM if arguments.arm else THIS_CPU
    if machine.emulator and not shutil.which(machine.emulator[0]):
        sys.exit(f"missing: {machine.emulator[0]}. On Debian: apt-get install qemu-user")
    options = [f"-fsanitize={arguments.sanitize}"] if arguments.sanitize else []
    with tempfile.TemporaryDirectory() as folder:
        program = build(arguments.model, machine, options, Path(folder))
        pictures = arguments.pictures or [write_test_card(Path(folder, "card.ppm"))]
        return subprocess.run([*machine.emulator, program, *pictures]).returncode


if __name__ == "__main__":
    try:
        sys.exit(main())
    except tvmlite.TVMError as error:
        sys.exit(str(error))

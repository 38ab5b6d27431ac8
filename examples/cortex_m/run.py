"""Export .tflite models, build them for a Cortex-M4 and run them under QEMU, bit for bit.

    python examples/cortex_m/run.py MODEL.tflite...

A model has one input and one output. If MODEL.npz lies beside it, its `inputs` are the samples, and its `outputs` are
what the board must give. Otherwise the samples are random, and the board must agree with the JIT.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import tvmlite

HERE = Path(__file__).resolve().parent
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]
CC = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-O2", *STRICT]
LINK = ["--specs=nano.specs", "--specs=rdimon.specs", "-nostartfiles", "-Wl,--gc-sections,--wrap=net_run"]
QEMU = ["qemu-system-arm", "-machine", "mps2-an386", "-nographic", "-monitor", "none", "-semihosting", "-kernel"]
PACKAGES = {CC[0]: "gcc-arm-none-eabi", "arm-none-eabi-size": "binutils-arm-none-eabi", QEMU[0]: "qemu-system-arm"}
STACK_LIMIT = 2048


def run(*command):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300)
    if done.returncode:
        sys.exit(f"{command[0]} ended with status {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout + done.stderr


def check_tools():
    missing = {tool: package for tool, package in PACKAGES.items() if not shutil.which(tool)}
    if CC[0] not in missing and not Path(run(*CC, "-print-file-name=librdimon.a").strip()).is_file():
        missing["newlib"] = "libnewlib-arm-none-eabi"
    if missing:
        sys.exit(f"missing: {', '.join(missing)}. On Debian: apt-get install {' '.join(missing.values())}")


def samples_for(path):
    model = tvmlite.compile(path)
    if len(model.inputs) != 1 or len(model.outputs) != 1:
        sys.exit(f"{path}: this example needs a model with one input and one output")
    if not path.with_suffix(".npz").exists():
        (data,) = model.inputs
        return np.random.default_rng(0).integers(-128, 128, (4, *data.shape)).astype(data.dtype)
    with np.load(path.with_suffix(".npz")) as saved:
        inputs, outputs = saved["inputs"], saved["outputs"]
    # The board compares itself with the JIT, so the JIT must give the recorded outputs.
    np.testing.assert_allclose([model(x) for x in inputs], outputs, rtol=0, atol=1e-5)
    return inputs


def run_on_board(path, folder):
    report = tvmlite.aot.export(path, folder, name="net", sample_inputs=samples_for(path))
    model, firmware = folder / "net.o", folder / "firmware.elf"
    run(*CC, "-c", folder / "net.c", "-o", model)
    run(*CC, *LINK, "-T", HERE / "board.ld", HERE / "startup.c", folder / "main.c", model, "-lm", "-o", firmware)
    output = run(*QEMU, firmware)
    text, data, bss = map(int, run("arm-none-eabi-size", model).splitlines()[1].split()[:3])
    stack, verdict = int(re.search(r"stack (\d+)", output)[1]), re.search(r"\d+ of \d+ samples match", output)[0]
    flash, ram = text + data, data + bss + report.workspace_bytes
    print(f"{path.stem}: {verdict}; flash {flash:,} bytes, RAM {ram:,} bytes, stack {stack:,} bytes")
    if stack > STACK_LIMIT:
        sys.exit(f"the stack must stay within {STACK_LIMIT:,} bytes")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    models = parser.parse_args().models
    check_tools()
    for path in models:
        with tempfile.TemporaryDirectory() as folder:
            run_on_board(path, Path(folder))


if __name__ == "__main__":
    try:
        main()
    except tvmlite.TVMError as error:
        sys.exit(str(error))

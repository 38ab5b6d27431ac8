"""Runs exported kernels for AArch64 under QEMU."""

import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tvmlite._runtime.signature import ArrayParam, Symbol

A53, N1, V2 = (f"llvm -mtriple=aarch64-linux-gnu -mcpu={cpu}" for cpu in ("cortex-a53", "neoverse-n1", "neoverse-v2"))
COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"
_PACKAGES = {COMPILER: "gcc-aarch64-linux-gnu", EMULATOR: "qemu-user"}
_MODELS = {"neoverse-v2": "max"}  # For the CPUs that QEMU may lack.
_MOST_ARGUMENTS = 64

# Each argument comes as a word that says whether it is an array, and then its value or its size and bytes.
# An array ends at a page that cannot be touched, and has a page of guard values before it.
_CALLER = f"""
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum {{ PAGE = 65536, GUARD = 77, MOST = {_MOST_ARGUMENTS} }};

int main(int argc, char **argv) {{
  int (*kernel)() = dlsym(dlopen(argv[1], RTLD_NOW), argv[2]);
  int64_t a[MOST], sizes[MOST] = {{0}}, head[2], count = 0;
  if (!kernel) return fputs("cannot load the kernel", stderr), 1;
  for (; fread(head, sizeof head, 1, stdin); ++count) {{
    a[count] = head[1];
    if (!head[0]) continue;
    size_t size = sizes[count] = head[1], room = size / PAGE * PAGE + 2 * PAGE;
    char *start = mmap(NULL, room + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memset(start, GUARD, room) + room, PAGE, PROT_NONE);
    a[count] = (int64_t)(start + room - size);
    fread((char *)a[count], 1, size, stdin);
  }}
  int status = kernel({", ".join(f"a[{n}]" for n in range(_MOST_ARGUMENTS))});
  if (status) return fprintf(stderr, "status %d", status), 1;
  for (int n = 0; n < count; ++n) {{
    for (int back = 1; sizes[n] && back < 512; ++back)
      if (((char *)a[n])[-back] != GUARD) return fputs("a write before an array", stderr), 1;
    fwrite((char *)a[n], 1, sizes[n], stdout);
  }}
}}
"""


def require_tools():
    """Without them the test skips, unless TVMLITE_REQUIRE_PEERS is set, as it is in CI."""
    if missing := [package for tool, package in _PACKAGES.items() if not shutil.which(tool)]:
        give_up = pytest.fail if os.environ.get("TVMLITE_REQUIRE_PEERS") else pytest.skip
        give_up(f"needs Debian's {' and '.join(missing)}")


@cache
def _caller_folder():
    folder = tempfile.TemporaryDirectory()
    command = [COMPILER, "-std=gnu11", "-x", "c", "-", "-o", Path(folder.name, "caller")]
    subprocess.run(command, input=_CALLER.encode(), check=True)
    return folder


class Emulated:
    """Stands for a module of one kernel, whose arguments are arrays and integers. `cpu` is by default its target's."""

    def __init__(self, module, cpu=None):
        require_tools()
        (self.signature,), name = module._program.functions.values(), module._program.cpu.name
        self.cpu = cpu or _MODELS.get(name, name)
        self.folder = tempfile.TemporaryDirectory()
        module.export_library(Path(self.folder.name, "kernel.so"), cc=COMPILER)

    def __call__(self, *arguments):
        sent = b"".join(map(_encoded, [*arguments, *self._open_sizes(arguments)]))
        program = [Path(_caller_folder().name, "caller"), Path(self.folder.name, "kernel.so")]
        command = [EMULATOR, "-cpu", self.cpu, "-L", "/usr/aarch64-linux-gnu", *program]
        done = subprocess.run([*command, f"tvmlite_{self.signature.name}"], input=sent, capture_output=True)
        assert not done.returncode, done.stderr.decode()
        offset = 0
        for param, array in zip(self.signature.params, arguments):
            if isinstance(param, ArrayParam):
                array[...] = np.frombuffer(done.stdout, array.dtype, array.size, offset).reshape(array.shape)
                offset += array.nbytes

    def _open_sizes(self, arguments):
        sizes, given = {}, set()
        for param, argument in zip(self.signature.params, arguments):
            if isinstance(param, ArrayParam):
                sizes |= {size.index: n for size, n in zip(param.shape, argument.shape) if isinstance(size, Symbol)}
            else:
                given.add(param.symbol)
        return [sizes[index] for index in range(len(self.signature.symbols)) if index not in given]


def _encoded(argument):
    if isinstance(argument, np.ndarray):
        return np.int64([1, argument.nbytes]).tobytes() + argument.tobytes()
    return np.int64([0, argument]).tobytes()

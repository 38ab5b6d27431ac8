"""Builds and calls the C that `aot.export` writes."""

import ctypes
import re
import subprocess

import numpy as np

STRICT = ["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]
_GUARD = 0x55


class Exported:
    """An exported model as a shared library, with a guarded workspace."""

    def __init__(self, folder, name="net", optimization="-O1"):
        library, header = folder / f"{name}.so", (folder / f"{name}.h").read_text()
        sources = [path for path in folder.glob("*.c") if path.name != "main.c"]
        subprocess.run([*STRICT, optimization, "-shared", "-fPIC", *sources, "-o", library, "-lm"], check=True)
        self.library = ctypes.CDLL(str(library))
        self.function = getattr(self.library, f"{name}_run")
        self.size = int(re.search(rf"#define {name.upper()}_WORKSPACE_BYTES (\d+)", header)[1])
        self.workspace = np.full(self.size + 64, _GUARD, "uint8")

    def status(self, *arrays):
        """Run on the inputs and then the outputs."""
        status = self.function(*(ctypes.c_void_p(array.ctypes.data) for array in (*arrays, self.workspace)))
        assert (self.workspace[self.size :] == _GUARD).all()
        return status

    def __call__(self, *inputs, like):
        output = np.full_like(like, _GUARD)
        assert self.status(*inputs, output) == 0
        return output

    def counter(self, name):
        return ctypes.c_int32.in_dll(self.library, name).value


def run_self_test(folder, *flags):
    """Build every C file in `folder` with the sanitizers, and run the program."""
    sanitizers = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    subprocess.run([*STRICT, *sanitizers, *flags, *folder.glob("*.c"), "-o", folder / "test", "-lm"], check=True)
    return subprocess.run([folder / "test"], capture_output=True, text=True, env={"ASAN_OPTIONS": "detect_leaks=0"})

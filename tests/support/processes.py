"""Tests that need a process of their own, or a thread in an unusual state."""

import ctypes
import os
import platform
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path

import pytest

_LIBM = ctypes.CDLL("libm.so.6")
# The 32-bit word of fenv_t that holds the mode, its bits for flushing subnormals, and fesetround's code for "upward".
_FLOAT_MODES = {"x86_64": (7, 0x8040, 0x800), "aarch64": (0, 1 << 24, 1 << 22)}


def output_of(*scripts):
    """Run the scripts, one after the other, in a new interpreter, and return the words that it prints."""
    code = "\n".join(map(textwrap.dedent, scripts))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TVMLITE_NUM_THREADS": "2"}
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@contextmanager
def float_mode(name):
    """Make this thread "flush" subnormals to zero, or round "upward"."""
    if platform.machine() not in _FLOAT_MODES:
        pytest.skip("the floating-point mode of this CPU is not known")
    word, flush, upward = _FLOAT_MODES[platform.machine()]
    before = (ctypes.c_uint32 * 8)()
    _LIBM.fegetenv(before)
    if name == "upward":
        _LIBM.fesetround(upward)
    else:
        flushing = (ctypes.c_uint32 * 8)(*before)
        flushing[word] |= flush
        _LIBM.fesetenv(flushing)
    try:
        yield
    finally:
        _LIBM.fesetenv(before)


def children(parent=None):
    """Return the ids of the children of a process, by default of this one."""
    lists = Path(f"/proc/{parent or os.getpid()}/task").glob("*/children")
    return {int(word) for path in lists for word in path.read_text().split()}

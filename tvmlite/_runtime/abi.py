"""How a kernel is called, whichever back end made it. Saved files and exported libraries depend on all of this.

A kernel is `int32_t f(Slot *args, Runtime *runtime)`. `args` has a slot for each parameter of its signature, then one
for each size symbol, and `runtime` is a table of services. `_core/c/abi.h` declares the same for the runtime.
"""

import ctypes
from typing import NamedTuple

# Every symbol that a back end defines starts so.
KERNEL_PREFIX = "tvmlite_kernel"

SLOT_BYTES = 8
# `parallel` hands its task only ranges that are not empty.
SERVICES = ("parallel", "allocate", "release", "fail", "callback")
C_DECLARATIONS = """\
typedef union { void *p; int64_t i; double f; } Slot;
typedef struct Runtime Runtime;
struct Runtime {
  int32_t (*parallel)(Runtime *, int32_t (*task)(void *, Runtime *, int64_t, int64_t), void *closure, int64_t count);
  void *(*allocate)(Runtime *, int64_t bytes);
  void (*release)(Runtime *, void *);
  int32_t (*fail)(Runtime *, int32_t check, const int64_t *values, int32_t count);
  int32_t (*callback)(Runtime *, int32_t site, Slot *slots);
};"""

# A status is 0 for success, the number of the check that failed, or one of these.
PYTHON_RAISED = -1  # Or there is no Python to call.
LACKS_INSTRUCTIONS = -2
OVERLAPS = -3
OUT_OF_RANGE = -4
NO_MEMORY = -5

_C_TYPE_NAMES = {
    "bool": "uint8_t",
    "handle": "void *",
    "float16": "uint16_t",
    "bfloat16": "uint16_t",
    "float32": "float",
    "float64": "double",
}


class Slot(ctypes.Union):
    """A slot as Python sees it. `u` is `i` without a sign."""

    _fields_ = [("p", ctypes.c_void_p), ("i", ctypes.c_int64), ("u", ctypes.c_uint64), ("f", ctypes.c_double)]


class SlotMember(NamedTuple):
    name: str
    dtype: str


_POINTER, _INTEGER, _REAL = SlotMember("p", "handle"), SlotMember("i", "int64"), SlotMember("f", "float64")


def slot_member(dtype: str) -> SlotMember:
    """Return the member of a slot that a scalar of `dtype` is widened to."""
    if dtype == "handle":
        return _POINTER
    return _REAL if "float" in dtype else _INTEGER


def c_type_name(element: str) -> str:
    """Return the C type that holds an element in memory. A 16-bit float is held as its bits."""
    return _C_TYPE_NAMES.get(element, f"{element}_t")

"""Cython cannot import `_runtime/abi.py`, so these tests hold its declarations to it."""

import ctypes
import re
from pathlib import Path

import tvmlite
from tvmlite._core.ir.intrinsics import MAX_MESSAGE_VALUES
from tvmlite._runtime import abi

CYTHON = Path(tvmlite.__file__).with_name("_core").joinpath("run", "kernel_abi.pxd").read_text()
TASK = "int32_t (*task)(void *, Runtime *, int64_t, int64_t)"


def services(declarations):
    """Return the name, the result type and the parameter types of each member of the runtime's table."""
    members = re.findall(r"^ +(.+?) ?\(\*(\w+)\)\((.*)\)", declarations.replace(TASK, "Task task"), re.MULTILINE)
    return [
        (name, result.replace(" ", ""), re.sub(r"(?<=[ *])[a-z]+(?=,|$)| ", "", parameters))
        for result, name, parameters in members
    ]


def test_the_table_of_services_is_the_same_in_cython_c_and_llvm():
    assert services(CYTHON) == services(abi.C_DECLARATIONS)
    assert tuple(name for name, _, _ in services(CYTHON)) == abi.SERVICES


def test_a_slot_is_the_same_everywhere():
    assert ctypes.sizeof(abi.Slot) == abi.SLOT_BYTES
    for name, dtype in map(abi.slot_member, ["handle", "bool", "uint8", "bfloat16"]):
        declaration = f"{abi.c_type_name(dtype)}{name}".replace(" ", "")
        assert declaration in CYTHON.replace(" ", "") and declaration in abi.C_DECLARATIONS.replace(" ", "")
        assert hasattr(abi.Slot, name)


def test_the_numbers_are_the_same():
    numbers = {name: int(number) for name, number in re.findall(r"(\w+) = (-?\d+)", CYTHON)}
    assert numbers == {"MAX_VALUES": MAX_MESSAGE_VALUES, "PYTHON_RAISED": abi.PYTHON_RAISED, "NO_STACK": abi.NO_STACK}

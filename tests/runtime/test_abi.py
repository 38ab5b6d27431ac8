"""The runtime's C cannot import `_runtime/abi.py`, so these tests hold its declarations to it."""

import ctypes
import re
from pathlib import Path

import tvmlite
from tvmlite._core.ir.intrinsics import MAX_MESSAGE_VALUES
from tvmlite._runtime import abi

HEADER = Path(tvmlite.__file__).with_name("_core").joinpath("c", "abi.h").read_text()


def test_the_table_of_services_is_the_same_in_the_runtime_c_and_llvm():
    assert abi.C_DECLARATIONS in HEADER
    assert tuple(re.findall(r"(?m)^  [^(]+\(\*(\w+)\)", abi.C_DECLARATIONS)) == abi.SERVICES


def test_a_slot_is_the_same_everywhere():
    assert ctypes.sizeof(abi.Slot) == abi.SLOT_BYTES
    for name, dtype in map(abi.slot_member, ["handle", "bool", "uint8", "bfloat16"]):
        assert f"{abi.c_type_name(dtype)}{name}".replace(" ", "") in abi.C_DECLARATIONS.replace(" ", "")
        assert hasattr(abi.Slot, name)


def test_the_numbers_are_the_same():
    numbers = {name: int(number) for name, number in re.findall(r"(\w+) = (-?\d+)", HEADER)}
    assert numbers.pop("MAX_MESSAGE_VALUES") == MAX_MESSAGE_VALUES
    assert numbers == {name: value for name, value in vars(abi).items() if isinstance(value, int) and value < 0}

"""Object files that are loaded without a linker, beside LLVM's linker."""

import ctypes
import weakref
from pathlib import Path

import pytest
from support.native import object_code

from tvmlite._runtime.cpu import host_cpu
from tvmlite._runtime.linking.jit import link_object
from tvmlite._runtime.linking.mapped_code import map_object

ALONE = """
@table = private constant [3 x double] [double 1.5, double 2.5, double 4.0], align 64
define internal double @entry(i64 %i) noinline nounwind {
  %place = getelementptr double, ptr @table, i64 %i
  %x = load double, ptr %place
  ret double %x
}
define double @scaled(i64 %i) nounwind {
  %x = call double @entry(i64 %i)
  %y = fmul double %x, 3.0
  ret double %y
}
define double @shifted(i64 %i) nounwind {
  %x = call double @scaled(i64 %i)
  %y = fadd double %x, 0.25
  ret double %y
}"""
SYMBOLS = ["scaled", "shifted"]
on_x86 = pytest.mark.skipif(host_cpu().architecture != "x86_64", reason="other code always takes the linker")


@pytest.mark.parametrize("load", [pytest.param(map_object, marks=on_x86), link_object])
def test_functions_find_their_constants_and_each_other(load):
    library = load(object_code(ALONE), SYMBOLS)
    scaled, shifted = (ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int64)(library[name]) for name in SYMBOLS)
    assert [scaled(0), scaled(2), shifted(1)] == [4.5, 12, 7.75]


@pytest.mark.parametrize(
    "more",
    [
        "@variable = global i32 1",
        "@zeros = global i32 0",
        "@address = constant ptr @scaled",
        "declare void @abort()\ndefine void @stop() nounwind { call void @abort()\nret void }",
    ],
)
def test_what_needs_a_linker_is_left_to_it(more):
    assert map_object(object_code(f"{ALONE}\n{more}"), SYMBOLS) is None


def test_a_missing_symbol_is_left_to_the_linker_to_report():
    assert map_object(object_code(ALONE), ["entry"]) is None


@on_x86
def test_the_pages_cannot_be_written_and_go_with_the_last_reference():
    library = map_object(object_code(ALONE), SYMBOLS)
    lines = [line.replace("-", " ", 1).split() for line in Path("/proc/self/maps").read_text().splitlines()]
    assert [mode for start, end, mode, *_ in lines if int(start, 16) <= library["scaled"] < int(end, 16)] == ["r-xp"]
    pages = weakref.ref(library._pages)
    del library
    assert pages() is None

import pickle
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from support.shipped import build_lookup, offset_of

import tvmlite as tvm
from tvmlite import te
from tvmlite._runtime.exporting import kernel_files
from tvmlite._runtime.file_format import FileFormat
from tvmlite._runtime.module import Module
from tvmlite.contrib import cc
from tvmlite.runtime import load_module

C_PROGRAM = """
#include <stdio.h>
#include "lookup.h"

int main(void) {
  float a[] = {10, 20, 30}, out[3];
  int32_t good[] = {2, 0, 1}, bad[] = {0, 3, 1};
  int32_t status = tvmlite_lookup(a, good, 0.5, out, 3);
  printf("%d %g %g %g ", status, out[0], out[1], out[2]);
  printf("%d", tvmlite_lookup(a, bad, 0.5, out, 3) > 0);
  return 0;
}
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "lookup.so"
    build_lookup().export_library(path)
    return path


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_a_plain_c_program_calls_the_library(target, tmp_path):
    kernel = build_lookup(target)
    kernel.export_library(tmp_path / "liblookup.so")
    kernel.save(tmp_path / "lookup.h")
    (tmp_path / "main.c").write_text(C_PROGRAM)
    command = [
        "cc",
        "-std=c99",
        "-Wall",
        "-Werror",
        "main.c",
        "-L.",
        "-llookup",
        f"-Wl,-rpath,{tmp_path}",
        "-o",
        "main",
    ]
    subprocess.check_call(command, cwd=tmp_path)
    assert subprocess.check_output(tmp_path / "main", text=True) == "0 16 6 11 1"
    assert offset_of(load_module(tmp_path / "liblookup.so")) == 1


def test_a_loaded_module_checks_pickles_and_exports_again(library, tmp_path):
    loaded = load_module(str(library))
    with pytest.raises(tvm.TVMError, match="lookup: argument 'I': expected dtype int32"):
        loaded(*[np.zeros(1, "float32")] * 4)
    with pytest.raises(tvm.TVMError, match="no source"):
        loaded.get_source()
    pickle.loads(pickle.dumps(loaded)).export_library(tmp_path / "again.so")
    assert offset_of(load_module(tmp_path / "again.so")["lookup"]) == 1


def test_a_file_written_again_is_seen_again(tmp_path):
    loaded = []
    for offset in (1, 2):
        build_lookup(offset=offset).export_library(tmp_path / "f.so")
        loaded.append(load_module(tmp_path / "f.so"))
    (tmp_path / "f.so").write_bytes(b"")
    assert [offset_of(kernel) for kernel in loaded] == [1, 2]


@pytest.mark.parametrize("name", ["expf", "malloc", 'a b"*/ ??/\n\\é', ""])
def test_any_name_can_be_exported(name, tmp_path):
    A = te.placeholder((2,), "float64", name=name)
    B = te.compute((2,), lambda i: te.exp(A[i]).astype("float16"), name=name)
    kernel = tvm.build(te.create_schedule(B.op), [A, B], name=name)
    kernel.export_library(tmp_path / "f.so")
    kernel.save(tmp_path / "f.h")
    (tmp_path / "f.c").write_text('#include "f.h"')
    subprocess.check_call(["cc", "-std=c99", "-Wall", "-Werror", "-fsyntax-only", tmp_path / "f.c"])
    out = np.empty(2, "float16")
    load_module(tmp_path / "f.so")[name](np.log([1, 8]), out)
    assert out.tolist() == [1, 8]


def test_saved_files_load_and_link_together(tmp_path):
    for offset, name in enumerate(["a.o", "b.s", "c.ll"]):
        build_lookup(name=name[0], offset=offset).save(tmp_path / name)
    assert [offset_of(load_module(tmp_path / name)) for name in ("a.o", "c.ll")] == [0, 2]
    cc.create_shared(tmp_path / "both.so", [tmp_path / "a.o", tmp_path / "b.s"])
    both = load_module(tmp_path / "both.so")
    assert [offset_of(both[name]) for name in "ab"] == [0, 1]
    with pytest.raises(tvm.TVMError, match="create_shared"):
        load_module(tmp_path / "b.s")
    (tmp_path / "cut.so").write_bytes((tmp_path / "both.so").read_bytes()[:-100])
    with pytest.raises(tvm.TVMError, match="cut short"):
        load_module(tmp_path / "cut.so")


def test_a_library_that_is_cut_short_or_altered_is_refused(library, tmp_path):
    data = library.read_bytes()
    for position in [*range(0, len(data), 397), len(data) - 1, data.rindex(b"\ntvmlite kernels")]:
        (tmp_path / "cut.so").write_bytes(data[:position])
        with pytest.raises(tvm.TVMError, match="cut.so.*cut short"):
            load_module(tmp_path / "cut.so")
        (tmp_path / "altered.so").write_bytes(data[:position] + bytes([data[position] ^ 4]) + data[position + 1 :])
        with pytest.raises(tvm.TVMError, match="altered.so' is.* altered"):
            load_module(tmp_path / "altered.so")


def test_a_later_version_and_another_cpu_are_refused(tmp_path, monkeypatch):
    program = build_lookup()._program
    cpu = replace(program.cpu, features=program.cpu.features | {"warp-drive"})
    Module(replace(program, cpu=cpu)).save(tmp_path / "cpu.o")
    with monkeypatch.context() as later:
        later.setattr(kernel_files, "KERNELS", FileFormat(kernel_files.KERNELS.kind, 99))
        Module(program).save(tmp_path / "later.o")
    for name, cause in [("cpu.o", "lacks warp-drive"), ("later.o", "later version"), ("none.so", "no such file")]:
        with pytest.raises(tvm.TVMError, match=cause):
            load_module(tmp_path / name)


def test_what_cannot_be_written_leaves_no_file(tmp_path):
    kernel = build_lookup()
    for action, cause in [
        (lambda: kernel.save(tmp_path / "f.so"), "export_library"),
        (lambda: kernel.export_library(tmp_path / "f.so", cc="no-such-compiler"), "no-such-compiler"),
        (lambda: kernel.export_library(tmp_path / "f.so", options=["-lno-such-library"]), "compilation failed"),
        (lambda: kernel.export_library(tmp_path / "f.so", colour="red"), "colour"),
        (lambda: kernel.save(tmp_path / "missing" / "f.o"), "cannot write"),
    ]:
        with pytest.raises(tvm.TVMError, match=cause):
            action()
    assert not list(tmp_path.iterdir())

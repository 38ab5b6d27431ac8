import pickle
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
from support.shipped import build_lookup, offset_of

from tvmlite import TVMError, runtime
from tvmlite._codegen.backends import backend_of
from tvmlite._codegen.c.backend import CBackend
from tvmlite._targets.kinds import KINDS, TargetKind


@pytest.mark.parametrize("kind", KINDS)
def test_a_back_end_renders_each_form_that_it_lists(kind, tmp_path):
    kernel, backend = build_lookup(kind), backend_of(kind)
    assert all("tvmlite_kernel0" in kernel.get_source(form) for form in backend.source_forms)
    for form in backend.file_forms:
        kernel.save(tmp_path / f"lookup.{form}")
        assert b"tvmlite-manifest:" in (tmp_path / f"lookup.{form}").read_bytes()


def test_a_row_and_a_folder_make_a_new_back_end(monkeypatch):
    passed = []

    class Toy(CBackend):
        source_forms = ("toy",)
        passes = (lambda kernel, target: passed.append(str(target)) or kernel,)

    with pytest.raises(TVMError, match="unknown target 'toy'"):
        build_lookup("toy")
    monkeypatch.setitem(KINDS, "toy", TargetKind("toy", is_portable=True))
    monkeypatch.setitem(sys.modules, "tvmlite._codegen.toy.backend", SimpleNamespace(BACKEND=Toy()))
    kernel = build_lookup("toy -opt-level=1")
    assert runtime.enabled("toy") and kernel.type_key == "toy" and offset_of(kernel) == 1
    assert kernel.get_source("toy") == kernel.get_source()
    elsewhere = replace(kernel._program, cpu=replace(kernel._program.cpu, triple="riscv64-unknown-linux-gnu"))
    assert offset_of(pickle.loads(pickle.dumps(runtime.Module(elsewhere)))) == 1
    assert passed == ["toy -opt-level=1"] * 2

import importlib
import sys

import pytest

import tvmlite
from tvmlite._compat import importer


@pytest.fixture
def tvm(monkeypatch):
    """Install the stand-ins for one test."""

    def ours():
        return [name for name in sys.modules if name.partition(".")[0] in importer.ROOTS]

    for name in ours():
        monkeypatch.delitem(sys.modules, name)
    for attribute in "path", "meta_path":
        monkeypatch.setattr(sys, attribute, list(getattr(sys, attribute)))
    tvmlite.compat.install()
    tvmlite.compat.install()
    yield importlib.import_module("tvm")
    for name in ours():
        del sys.modules[name]

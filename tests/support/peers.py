"""What some tests need and `make test` does not install: heavy peers, and real model files."""

import importlib
import os
from pathlib import Path

import pytest


def require(name):
    """Import a heavy peer. Without it the test skips, unless TVMLITE_REQUIRE_PEERS is set, as it is in CI."""
    if os.environ.get("TVMLITE_REQUIRE_PEERS"):
        return importlib.import_module(name)
    return pytest.importorskip(name)


def data_file(relative):
    """Return the path of a real model file, or skip the test."""
    folder = os.environ.get("TVMLITE_TEST_DATA")
    if not folder:
        pytest.skip("needs real model files: set TVMLITE_TEST_DATA to their folder", allow_module_level=True)
    return Path(folder) / relative

import runpy
from pathlib import Path

import onnx
import pytest

from tvmlite._frontends.onnx.schemas import NEWEST_OPSET
from tvmlite._frontends.onnx.table import CONVERTERS, EXTENSIONS, LIMITS

ROOT = Path(__file__).parents[3]
pytestmark = pytest.mark.skipif(onnx.defs.onnx_opset_version() != NEWEST_OPSET, reason="needs the onnx of the table")


def test_the_table_names_only_standard_operators():
    assert set(LIMITS) <= {*CONVERTERS, *EXTENSIONS}
    assert set(CONVERTERS) <= {schema.name for schema in onnx.defs.get_all_schemas()}


def test_the_manual_lists_what_the_table_holds():
    page = runpy.run_path(ROOT / "tools" / "onnx_operators_page.py")["page"]()
    assert (ROOT / "docs" / "onnx-operators.md").read_text() == page

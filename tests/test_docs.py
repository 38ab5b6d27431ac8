"""The code in the manual and the examples runs, and the manual's links lead somewhere."""

import contextlib
import re
import runpy
import sys
from pathlib import Path

import pytest
from support import peers

REPOSITORY = Path(__file__).parent.parent
PAGES = [REPOSITORY / "README.md", REPOSITORY / "CONTRIBUTING.md", REPOSITORY / "bench/README.md"]
PAGES += sorted(REPOSITORY.glob("docs/*.md"))
TEST_TEXT = "".join(path.read_text() for path in REPOSITORY.glob("tests/**/*.py"))
# An example that a test names has that test to run it.
EXAMPLES = [path for path in sorted(REPOSITORY.glob("examples/*.py")) if path.name not in TEST_TEXT]
PEERS = ("dask", "distributed", "jax", "mxnet", "onnx", "onnxruntime", "tflite", "torch")


def python_of(page):
    """Return the page's ```python blocks, with other lines left blank so that errors cite the page's line numbers."""
    lines, inside = [], False
    for line in page.read_text().splitlines():
        is_fence = line.startswith("```")
        lines.append(line if inside and not is_fence else "")
        inside = line == "```python" if is_fence else inside
    return "\n".join(lines)


def run(path, folder, monkeypatch):
    text = path.read_text()
    for peer in PEERS:
        if re.search(rf"^\s*(import|from) {peer}\b", text, re.MULTILINE):
            peers.require(peer)
    if "TVMLITE_TEST_DATA" in text:
        peers.data_file(".")
    monkeypatch.setattr(sys, "argv", [str(path)])
    monkeypatch.syspath_prepend(path.parent)
    with contextlib.chdir(folder):
        try:
            runpy.run_path(str(path), run_name="__main__")
        except SystemExit as stop:
            assert not stop.code


@pytest.mark.parametrize("page", [page for page in PAGES if python_of(page).strip()], ids=lambda page: page.name)
def test_the_code_of_a_page_runs_and_prints_its_output_blocks(page, tmp_path, monkeypatch, capsys):
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text(python_of(page))
    run(script, tmp_path, monkeypatch)
    if shown := re.findall(r"(?ms)^```output\n(.*?)^```", page.read_text()):
        assert capsys.readouterr().out.split() == "".join(shown).split()


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_an_example_runs(example, tmp_path, monkeypatch):
    run(example, tmp_path, monkeypatch)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []

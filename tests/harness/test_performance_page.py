import json
from xml.etree import ElementTree

import pytest
from harness.full_report import full_report
from harness.performance_page import chart, page
from harness.results import Report, load_tables


@pytest.fixture
def results(tmp_path):
    report = Report()
    report.break_down("gemm", {"lower": 0.002, "llvm": 0.01})
    rows = [
        report.record("Models", "nearly", 1.0, 0.9999, "A & B", floor=1),
        report.record("Models", "well", 0.001, 0.004, "A & B", floor=2, goal=5),
    ]
    report.mean("Models", "Geometric mean", rows, goal=1.5)
    report.record("Core", "size", 0, 2e6, "limit", unit="B")
    for work, peer in ("dense a, 1 thread", 1), ("dense b, 1 thread", 9), ("dense a, 2 threads", 0.9999):
        report.record("Operators", work, 1.0, peer, "A & B")
    report.record("Matrix product", "1024³, by hand, 1 thread", 0.001, 0.001999, "A & B")
    for table in report.tables():
        table.save(tmp_path)
    return tmp_path


def test_the_report_has_every_row_and_rounds_no_miss_into_a_pass(results):
    text = full_report(load_tables(results))
    assert "meets 1 of 2 floors and 1 of 2 goals" in text
    assert text.count("| nearly | 1 s | A & B 999.9 ms | 0.99× | 1× **missed** |") == 2
    assert "| well | 1 ms | A & B 4 ms | 4.00× | 2× met | 5× **missed** |" in text
    assert "| size | 0 B | limit 2 MB | ∞ |\n" in text
    assert "| gemm | 12 ms | lower 2 ms, llvm 10 ms |" in text
    assert text.index("## Missed floors") < text.index("## Core") < text.index("## Models") < text.index("## Phases")


def test_the_page_sums_up_each_kind_of_work_with_its_worst_case(results):
    text = page(load_tables(results))
    assert "| Dense layers | A & B | 3.00× (1.00× to 9.00×) | 0.99× (1 s) |" in text
    assert "floor" not in text and "## Compiling" not in text


def test_the_chart_has_the_means(results):
    texts = [element.text or "" for element in ElementTree.fromstring(chart(load_tables(results)))]
    assert [text for text in texts if "A & B" in text] == ["1.99× A & B", "3.00× A & B"]


def test_results_of_another_format_are_refused(tmp_path):
    (tmp_path / "old.json").write_text(json.dumps({"version": 0}))
    with pytest.raises(ValueError, match="old.json has format 0"):
        load_tables(tmp_path)

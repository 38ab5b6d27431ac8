"""The page on benchmarking defines a test. Running the page does not run that test, so this does."""

import re
from pathlib import Path


def test_the_manuals_benchmark_saves_each_phase(benchmark):
    page = Path(__file__).parents[2] / "docs" / "benchmarking.md"
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", page.read_text(), re.DOTALL)[1], namespace)
    benchmark.disabled = True
    namespace["test_compile_time"](benchmark)
    assert list(benchmark.extra_info) == ["schedule", "lower", "emit", "llvm", "link"]

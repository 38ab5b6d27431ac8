import runpy
from pathlib import Path


def test_the_example_matches_the_float_product_at_both_widths(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples" / "binary_network.py", run_name="__main__")
    output = capsys.readouterr().out
    assert "uint32: equal" in output and "uint64: equal" in output

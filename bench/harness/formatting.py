"""Figures and tables as text."""

import math
from collections.abc import Iterable, Sequence

_PREFIXES = {"s": ((1, ""), (1e-3, "m"), (1e-6, "µ"), (1e-9, "n")), "B": ((1e9, "G"), (1e6, "M"), (1e3, "k"))}


def format_figure(value: float | None, unit: str, digits: int = 4) -> str:
    if value is None:
        return ""
    scale, prefix = next((pair for pair in _PREFIXES.get(unit, ()) if abs(value) >= pair[0]), (1, ""))
    return f"{float(f'{value / scale:.{digits}g}'):g} {prefix}{unit}"


def format_ratio(ratio: float) -> str:
    # Rounding down never turns a miss into a pass.
    return f"{math.floor(ratio * 100) / 100:.2f}×" if math.isfinite(ratio) else "∞"


def threads_text(count: int) -> str:
    return f"{count} thread{'s' * (count > 1)}"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])

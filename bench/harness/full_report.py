"""Every row of a run, beside its floor and its goal."""

from collections.abc import Sequence

from harness.formatting import markdown_table
from harness.results import Row, Table


def _compared(tables: Sequence[Table]) -> list[Row]:
    return [row for table in tables for row in table.rows if isinstance(row, Row)]


def tally(tables: Sequence[Table]) -> str:
    rows = _compared(tables)
    floors = [row.ratio >= row.floor for row in rows if row.floor is not None]
    goals = [row.ratio >= row.goal for row in rows if row.goal is not None]
    return f"This run meets {sum(floors)} of {len(floors)} floors and {sum(goals)} of {len(goals)} goals."


def _markdown(rows: Sequence[Sequence[str]], header: Sequence[str]) -> str:
    filled = [position for position, column in enumerate(zip(*rows)) if any(column)]
    header, *rows = ([cells[i].replace("MISSED", "**missed**") for i in filled] for cells in (header, *rows))
    return markdown_table(header, rows)


def full_report(tables: Sequence[Table]) -> str:
    parts = ["# Benchmarks", tally(tables)]
    if missed := [[row.table, *row.cells()] for row in _compared(tables) if row.misses_floor]:
        parts += ["## Missed floors", _markdown(missed, ["Table", *Row.HEADER])]
    for table in tables:
        parts += [f"## {table.name}", _markdown([row.cells() for row in table.rows], table.header)]
    return "\n\n".join(parts) + "\n"

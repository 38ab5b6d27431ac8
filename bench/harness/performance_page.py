"""Write docs/performance.md and its chart from the results that the benchmarks left."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from harness.charts import BLUE, ORANGE, RatioChart
from harness.formatting import markdown_table
from harness.results import RESULTS, Row, Table

CHART = "performance.svg"
# Tables of other names follow these.
ORDER = (
    *("Compiling kernels", "Core", "Calls", "Matrix product", "Operators", "Sorting", "Graphs"),
    *("Growth of graphs", "Growth of loops", "Models", "Embedded"),
)

INTRODUCTION = """\
# Performance

<!-- Written by `make bench-peers`. To change the text, edit bench/harness/performance_page.py. -->

![Speed beside peers]({chart})

A ratio is the peer's time or size over tvmlite's, so more is better. A *floor* is the least ratio that the project
accepts, and a *goal* is what it aims for. {tally}

## Machine and method

{machines}

`make bench-peers` measures everything on this page; [Benchmarking](benchmarking.md) tells how to run parts of it.

- tvmlite and its peers take turns in one process, with the same inputs and the same number of threads. A figure is the
  median of its turns, after a warm-up. Where there are several peers, the row shows the fastest.
- A call shorter than 2 ms is repeated within its turn. On 2 threads each turn follows a pause, so that the other side's
  idle workers have stopped spinning.
- Each timed build has sizes or constants of its own, so no cache answers. Imports, peak memory and the compile times of
  large graphs are measured in new processes.
- Ratios are rounded down. On a shared machine they move from run to run, most of all on 2 threads.
"""


def _compared(tables: Sequence[Table]) -> list[Row]:
    return [row for table in tables for row in table.rows if isinstance(row, Row)]


def _tally(rows: Sequence[Row]) -> str:
    floors = [row.ratio >= row.floor for row in rows if row.floor is not None]
    goals = [row.ratio >= row.goal for row in rows if row.goal is not None]
    return f"This run meets {sum(floors)} of {len(floors)} floors and {sum(goals)} of {len(goals)} goals."


def _machines(tables: Sequence[Table]) -> str:
    """Describe the machine, or each machine with its tables if they were not all measured on one."""
    users: dict[str, list[str]] = {}
    for table in tables:
        machine = table.machine
        versions = ", ".join(f"{name} {version}" for name, version in machine.versions.items())
        users.setdefault(f"{machine.cpu}, {machine.cores} cores, {machine.system}.\n{versions}.", []).append(table.name)
    return "\n\n".join(text + f" ({', '.join(names)})" * (len(users) > 1) for text, names in users.items())


def _markdown(rows: Sequence[Sequence[str]], header: Sequence[str]) -> str:
    filled = [position for position, column in enumerate(zip(*rows)) if any(column)]
    header, *rows = ([cells[i].replace("MISSED", "**missed**") for i in filled] for cells in (header, *rows))
    return markdown_table(header, rows)


def page(tables: Sequence[Table]) -> str:
    rows = _compared(tables)
    parts = [INTRODUCTION.format(chart=CHART, tally=_tally(rows), machines=_machines(tables)).rstrip()]
    if missed := [[row.table, *row.cells()] for row in rows if row.misses_floor]:
        parts += ["## Missed floors", _markdown(missed, ["Table", *Row.HEADER])]
    for table in tables:
        parts += [f"## {table.name}", _markdown([row.cells() for row in table.rows], table.header)]
    return "\n\n".join(parts) + "\n"


def chart(tables: Sequence[Table]) -> str:
    """Draw the rows that have a goal, and the means. They are chosen by kind, never by how well they did."""
    rows = [row for row in _compared(tables) if row.goal is not None or row.ours is None]
    top = max((row.ratio for row in rows), default=1)
    ticks = [0.5, 1, *(tick for below, tick in zip((0, 2, 5, 10, 20, 50), (2, 5, 10, 20, 50, 100)) if top > below)]
    drawing = RatioChart("How many times faster than the peer", {t: f"{t:g}×" for t in ticks}, 340, note_width=110)
    for row in rows:
        label = f"{row.table}: {row.work}".replace("Geometric mean", "mean").replace(": geometric mean", ", mean")
        drawing.bar(label, row.ratio, BLUE if row.ratio >= 1 else ORANGE, f"{row.ratio_text} {row.peer_name}")
    return drawing.svg()


def load_tables(folder: Path) -> list[Table]:
    tables = [Table.load(path) for path in sorted(folder.glob("*.json"))]
    return sorted(tables, key=lambda table: (*ORDER, table.name).index(table.name))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m harness.performance_page", description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS, help="the folder of results (default: bench/results)")
    parser.add_argument("--docs", type=Path, default=RESULTS.parents[1] / "docs", help="the folder to write to")
    options = parser.parse_args()
    try:
        tables = load_tables(options.results)
    except ValueError as error:
        sys.exit(str(error))
    if not tables:
        sys.exit(f"{options.results} holds no results: run `make bench-peers`")
    (options.docs / "performance.md").write_text(page(tables), "utf-8")
    (options.docs / CHART).write_text(chart(tables), "utf-8")
    print(_tally(_compared(tables)))


if __name__ == "__main__":
    main()

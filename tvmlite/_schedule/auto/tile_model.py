"""The model of a core that ranks register tiles. Its unit is the cycle.

A core of this model starts two vector operations and two loads each cycle, and has a result four cycles later.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from tvmlite._schedule.auto.analysis import TYPICAL_SIZE
from tvmlite._targets.machine import Machine

_PORTS, _LATENCY = 2, 4
# Only one number a cycle is loaded into all the lanes of a vector this wide.
_WIDE_VECTOR_BYTES = 64
_VECTORS = (1, 2, 3, 4, 6, 8)
# Where the number of rows is not known, each row of a tile also has a guard, which takes time to compile.
_MOST_ROWS, _MOST_UNKNOWN_ROWS = 14, 8
# Rows a multiple of a page apart share one set of the first-level cache, which has about this many ways.
_PAGE_BYTES, _CACHE_WAYS = 4096, 8
_BYTES_PER_CYCLE_FROM_L2, _BYTES_PER_CYCLE_FROM_L3 = 32, 10
# What it costs to start and to store one accumulator, and to sum the lanes of one.
_TILE_EDGE_CYCLES, LANE_SUM_CYCLES = 2, 5
# Compile time grows with the tile, so each accumulator must make it faster by this share.
_PRICE_OF_CODE = 0.0035
# An unknown number of rows may be 1, and one row needs several vectors to hide latency.
_PRICE_OF_NARROWNESS = 0.5


class Loads(NamedTuple):
    """The loads in one step of a reduction, by what they vary with."""

    per_row: float = 0
    per_vector: float = 0
    per_both: float = 0


class Problem(NamedTuple):
    """`rows` by `columns` results, each of `steps` steps of `operations` instructions. None is an unknown size."""

    rows: int | None
    columns: int | None
    steps: int
    lanes: int
    loads: Loads
    operations: int = 1
    # The registers that one result takes.
    values: int = 1
    row_stride_bytes: int | None = None
    # The columns of a tile must be exactly this many, or divide this number, if it is not 0.
    exact_width: int = 0
    width_divides: int = 0
    rows_divide: int = 0
    edge_cycles: int = _TILE_EDGE_CYCLES
    # Of the operations, those that the results of one row of a tile share, and those that a column's share.
    shared_operations: tuple[int, ...] = (0, 0)
    # The steps of a window that slides along the rows. Those of a tile then share their loads, if registers hold them.
    window: int = 1


class Tile(NamedTuple):
    """`rows` by `vectors` accumulators, and the cycles for each result with that tile."""

    cycles: float
    rows: int
    vectors: int


@lru_cache(maxsize=1024)
def ranked_tiles(problem: Problem, machine: Machine) -> tuple[Tile, ...]:
    """Return the tiles that fit the registers and meet the problem's constraints, likeliest first."""
    tiles = []
    for vectors in _VECTORS:
        width = vectors * problem.lanes
        if problem.exact_width not in (0, width) or problem.width_divides % width:
            continue
        if not problem.exact_width and vectors > 1 and problem.columns is not None and width >= 2 * problem.columns:
            break
        for rows in range(1, min(_MOST_ROWS, problem.rows or _MOST_UNKNOWN_ROWS) + 1):
            if problem.rows_divide % rows == 0 and _fits(problem, machine, rows, vectors):
                tiles.append(Tile(_cycles(problem, machine, rows, vectors), rows, vectors))

    def drawback(tile: Tile) -> float:
        if problem.rows is None:
            return tile.cycles * (1 + _PRICE_OF_NARROWNESS / min(tile.vectors, _LATENCY))
        return tile.cycles * (1 + _PRICE_OF_CODE * tile.rows * tile.vectors)

    return tuple(sorted(tiles, key=drawback))


def holds_a_window(accumulators: int, machine: Machine) -> bool:
    """Return whether each accumulator can have a load beside it, which waits for the next step of a sliding window."""
    return 2 * accumulators < machine.vector_registers


def _reads_lanes(problem: Problem, machine: Machine) -> bool:
    return machine.multiplies_by_lane and problem.lanes > 1 and problem.loads.per_row > 0


def _fits(problem: Problem, machine: Machine, rows: int, vectors: int) -> bool:
    # One side of the tile is held while the other streams past.
    held = vectors if rows > 1 and problem.loads.per_vector else 0
    temporaries = 1 if problem.operations == 1 and machine.has_fma else min(problem.operations + 1, 8)
    if _reads_lanes(problem, machine):
        # So is the other side, whose registers hold the factors of several steps.
        held, temporaries = held + rows, temporaries - 1
    fits = rows * vectors * problem.values + held + temporaries <= machine.vector_registers
    stride = problem.row_stride_bytes
    return (fits or rows == vectors == 1) and (rows <= _CACHE_WAYS or bool(stride and stride % _PAGE_BYTES))


def _cycles(problem: Problem, machine: Machine, rows: int, vectors: int) -> float:
    loads, width = problem.loads, vectors * problem.lanes
    panel_bytes = problem.steps * vectors * machine.vector_bytes * loads.per_vector
    speed = _BYTES_PER_CYCLE_FROM_L2 if panel_bytes <= machine.l2_bytes * 0.6 else _BYTES_PER_CYCLE_FROM_L3
    streaming = 0 if panel_bytes <= machine.l1_bytes / 2 else panel_bytes / max(problem.steps, 1) / speed
    per_row_loads = loads.per_row / problem.lanes if _reads_lanes(problem, machine) else loads.per_row
    if machine.vector_bytes >= _WIDE_VECTOR_BYTES and problem.lanes > 1:
        per_row_loads *= _PORTS
    window = problem.window if holds_a_window(rows * vectors, machine) else 1

    def tile_cycles(height: int) -> float:
        in_row, in_column = problem.shared_operations
        saved = max(height * (vectors - 1) * in_row, (height - 1) * vectors * in_column)
        arithmetic = height * vectors * problem.operations - saved
        lines = (height + window - 1) / window
        reading = height * per_row_loads + vectors * loads.per_vector + lines * vectors * loads.per_both
        # Nothing overlaps perfectly, so each load, and the loop itself, cost a little even when they are hidden.
        step = max(arithmetic / _PORTS, reading / _PORTS, _LATENCY, streaming) + 0.05 * (reading + streaming) + 0.3
        return problem.steps * step + height * vectors * problem.edge_cycles + 2 * _LATENCY

    if problem.rows is None:
        # Any remainder is as likely as another, among the small sizes where it matters.
        per_row = sum(_over_rows(tile_cycles, count, rows) / count for count in (16, 64, 100, 128)) / 4
    else:
        per_row = _over_rows(tile_cycles, problem.rows, rows) / problem.rows
    if not problem.columns:
        return per_row * (TYPICAL_SIZE / width + 0.5) / TYPICAL_SIZE
    return per_row * -(-problem.columns // width) / problem.columns


def _over_rows(tile_cycles: Callable[[int], float], count: int, rows: int) -> float:
    full, rest = divmod(count, rows)
    return full * tile_cycles(rows) + (tile_cycles(rest) if rest else 0)

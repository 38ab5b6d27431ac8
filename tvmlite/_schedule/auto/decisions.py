"""The ways to run a reduction, as plain data. Axes and loads are named by position, so a decision can be kept."""

from collections.abc import Container
from typing import NamedTuple


class Tiling(NamedTuple):
    """Keep `rows` by `vectors` accumulators in registers, along two data axes. Either is None if the tile lacks it.

    With `along` empty, each vector holds `lanes` columns. Otherwise each holds partial results of one column, for
    `lanes` steps along those reduction axes.
    """

    row_axis: int | None
    column_axis: int | None
    rows: int
    vectors: int
    lanes: int
    along: tuple[int, ...] = ()
    # The loads whose tensors are first copied into panels, each as wide as the tile.
    packed: tuple[int, ...] = ()
    # The panels that each band of rows meets in turn, so that the other operand is read fewer times.
    panels_per_block: int = 1
    # A band takes about so many cycles for so many steps of the reduction in a block. Threads go by this.
    pace: tuple[int, int] = (1, 1)

    @property
    def width(self) -> int:
        """The columns of a tile."""
        return self.vectors if self.along else self.vectors * self.lanes

    def in_blocks(self, panels: int) -> "Tiling":
        """Return this tiling with another number of panels in a block."""
        cycles, steps = self.pace
        pace = self.pace if panels == self.panels_per_block else (cycles * panels, steps * self.panels_per_block)
        return self._replace(panels_per_block=panels, pace=pace)

    def in_band(self, fixed: Container[int]) -> "Tiling":
        """Return this tiling for a band, and one place on each `fixed` axis. Its few rows meet one panel at a time."""
        return self._replace(rows=1 if self.row_axis in fixed else self.rows, panels_per_block=1)

    def extent_along(self, axis: int) -> int:
        """Return how many results a tile has along a data axis."""
        return {self.row_axis: self.rows, self.column_axis: self.width}.get(axis, 1)


class Transposition(NamedTuple):
    """Store the results with the data axis `axis` last, so that vectors can lie along it. That stage decides anew."""

    axis: int


class Pieces(NamedTuple):
    """Cut the reduction axis `axis` into `pieces` for threads to share. The stage of their results decides anew."""

    axis: int
    pieces: int


class Merging(NamedTuple):
    """Make one axis of the data axes `axes`, so that a tile's rows can run across them. That stage decides anew."""

    axes: tuple[int, ...]


class Sweep(NamedTuple):
    """Go along the input's rows, `rows` at a time in steps of `width`, and add to `columns` results in memory."""

    columns: int
    rows: int
    width: int


class Scatter(NamedTuple):
    """Add each term to the one result along the data axes `bins` that it names, inside the data axes `outer`."""

    bins: tuple[int, ...]
    outer: tuple[int, ...]


class PlainLoops(NamedTuple):
    """Leave the loops as the definition has them."""


Decision = Tiling | Transposition | Pieces | Merging | Sweep | Scatter | PlainLoops


def spelled(decision: Decision) -> str:
    """Return a decision as words. They leave out what follows from the sizes of the caches."""
    fields = {name: value for name, value in decision._asdict().items() if name not in ("panels_per_block", "pace")}
    words = (f"{name}={value}".replace(" ", "") for name, value in fields.items() if value not in (None, ()))
    return " ".join([type(decision).__name__, *words])

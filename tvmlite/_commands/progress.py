"""One line on a terminal that shows how far long work has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_BAR_WIDTH = 30
_CLEAR_LINE = "\r\x1b[K"


@contextmanager
def progress(task: str) -> Iterator[Callable[[int, int], None]]:
    """Show `task` while the block runs, and yield `report(done, total)`. Logs and pipes get nothing."""

    def show(text: str) -> None:
        if sys.stderr.isatty():
            print(_CLEAR_LINE + text, end="", file=sys.stderr, flush=True)

    def report(done: int, total: int) -> None:
        bar = "#" * (_BAR_WIDTH * done // max(total, 1))
        show(f"{task} [{bar:<{_BAR_WIDTH}}] {done}/{total}")

    show(f"{task} ...")
    try:
        yield report
    finally:
        show("")

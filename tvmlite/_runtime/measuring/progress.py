"""One line on a terminal that shows how far long work has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_BAR_WIDTH = 20
_CLEAR_LINE = "\r\x1b[K"


def is_watched() -> bool:
    """Return whether messages go to a terminal."""
    return sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def progress(task: str) -> Iterator[Callable[..., None]]:
    """Show `task` while the block runs, and yield `report(done, total, remark)`. Logs and pipes get nothing."""

    def show(text: str) -> None:
        if is_watched():
            print(_CLEAR_LINE + text, end="", file=sys.stderr, flush=True)

    def report(done: float, total: float, remark: str = "") -> None:
        bar = "#" * int(_BAR_WIDTH * min(done / (total or 1), 1))
        show(f"{task} [{bar:<{_BAR_WIDTH}}] {remark or f'{done}/{total}'}")

    show(f"{task} ...")
    try:
        yield report
    finally:
        show("")

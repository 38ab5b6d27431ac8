"""The time that each phase of a build takes, measured only while someone asks."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from time import perf_counter


class _Recording:
    """Charges each stretch of time to the innermost phase that is running."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self.running: list[str] = []
        self.since = 0.0

    def _charge(self) -> None:
        now = perf_counter()
        if self.running:
            name = self.running[-1]
            self.seconds[name] = self.seconds.get(name, 0.0) + now - self.since
        self.since = now

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        self._charge()
        self.running.append(name)
        try:
            yield
        finally:
            self._charge()
            self.running.pop()


_recording: ContextVar[_Recording | None] = ContextVar("recording", default=None)
_UNMEASURED = nullcontext()


def phase(name: str) -> AbstractContextManager[None]:
    """Return a context whose time counts as the phase `name`."""
    recording = _recording.get()
    return _UNMEASURED if recording is None else recording.phase(name)


@contextmanager
def record_phases() -> Iterator[dict[str, float]]:
    """Measure the builds that this thread makes inside a `with` block.

    Gives a dictionary from phase ("lower", "emit", "llvm", "link" and others) to seconds, summed over those builds.
    No time is counted in two phases.
    """
    outer, recording = _recording.get(), _Recording()
    token = _recording.set(recording)
    try:
        yield recording.seconds
    finally:
        _recording.reset(token)
        if outer is not None:
            for name, seconds in recording.seconds.items():
                outer.seconds[name] = outer.seconds.get(name, 0.0) + seconds
            outer.since += sum(recording.seconds.values())

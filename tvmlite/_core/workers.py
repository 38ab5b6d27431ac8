"""Python threads for work that releases the GIL, which also serve while the interpreter exits."""

import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Generic, TypeVar

Tag = TypeVar("Tag")


class Workers(Generic[Tag]):
    """Runs tasks on up to `count` threads, or on the caller's if none can start. Leaving `with` waits for them all.

    The executors of `concurrent.futures` refuse all work once the main thread has ended.
    """

    def __init__(self, count: int) -> None:
        self._count = count
        self._threads: list[threading.Thread] = []
        self._waiting: SimpleQueue[tuple[Tag, Callable[[], object]] | None] = SimpleQueue()
        self._done: SimpleQueue[tuple[Tag, BaseException | None]] = SimpleQueue()

    def __enter__(self) -> "Workers[Tag]":
        return self

    def __exit__(self, *error: object) -> None:
        self._waiting.put(None)
        for thread in self._threads:
            thread.join()

    def submit(self, tag: Tag, task: Callable[[], object]) -> None:
        if len(self._threads) < self._count:
            self._add_thread()
        if self._threads:
            self._waiting.put((tag, task))
        else:
            self._run(tag, task)

    def next_done(self) -> Tag:
        """Wait for a task to end, and return its tag or raise its exception."""
        tag, error = self._done.get()
        if error is not None:
            raise error
        return tag

    def _add_thread(self) -> None:
        thread = threading.Thread(target=self._serve)
        try:
            thread.start()
        except RuntimeError:
            self._count = len(self._threads)
        else:
            self._threads.append(thread)

    def _serve(self) -> None:
        for tag, task in iter(self._waiting.get, None):
            self._run(tag, task)
        # Pass the signal to stop on to the next thread.
        self._waiting.put(None)

    def _run(self, tag: Tag, task: Callable[[], object]) -> None:
        try:
            task()
        except BaseException as error:
            self._done.put((tag, error))
        else:
            self._done.put((tag, None))

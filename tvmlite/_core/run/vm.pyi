from collections.abc import Iterable, Sequence
from enum import IntEnum

import numpy as np

from tvmlite._core.run.launch import Entry
from tvmlite._core.run.thread_pool import OwnThreads

class Opcode(IntEnum):
    ALLOCATE = 0
    FREE = 1
    MOVE = 2
    KERNEL = 3
    CHECK = 4
    BRANCH = 5
    JUMP = 6
    CALL = 7
    TAIL_CALL = 8
    RETURN = 9
    COPY = 10
    REUSE = 11
    REMEMBER = 12
    RECALL = 13
    FORGET = 14
    APPEND = 15
    INSERT = 16

ZERO_REGISTER: int
ADDRESS_REGISTER: int
FIRST_ARGUMENT: int

class LinkedCode:
    def __init__(
        self,
        code: np.ndarray,
        functions: Sequence[tuple[int, int]],
        entries: Iterable[Entry],
        constants: Iterable[np.ndarray],
        messages: Iterable[str],
        culprits: Iterable[tuple[int, int, str]] = (),
    ) -> None: ...

class Invoker:
    def __init__(
        self,
        linked: LinkedCode,
        function: int,
        inputs: Iterable[tuple[np.dtype, int]],
        outputs: Iterable[tuple[np.dtype, int]],
        caches: Iterable[tuple[int, int, int]] = (),
    ) -> None: ...
    def takes(self, position: int, value: object) -> bool: ...
    def run(
        self, arrays: tuple[object, ...], timings: np.ndarray | None = None, threads: OwnThreads | None = None
    ) -> list[np.ndarray] | None: ...

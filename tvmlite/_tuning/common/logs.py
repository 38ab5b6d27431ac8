"""Tuning logs: a line of JSON for each trial. A line is only ever parsed, and one that is no record is passed over."""

import json
import logging
import math
import os
import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from io import IOBase
from typing import IO, NamedTuple, Protocol, TypeVar, cast

from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._runtime.cpu import host_cpu
from tvmlite._runtime.disk import AnyPath, path_text, read_file, reason_of
from tvmlite._targets.target import Target, as_target
from tvmlite._tuning.trials import Outcome
from tvmlite._tuning.worker import kind_of

Log = AnyPath | IO[str]
# TVM writes this as the cost of a trial that failed.
NO_COST = 1e9
# Where logs were joined, a record may follow one that was cut short.
_START_OF_A_RECORD = re.compile(r'(?=\{"(?:input|i)": *\[)')


class Notes(NamedTuple):
    """What TVM's records lack: the kind of CPU, and the seconds of the default schedule if that was timed alongside."""

    cpu: str = ""
    default_cost: float = 0.0

    @staticmethod
    def of(outcome: Outcome) -> "Notes":
        return Notes(outcome.cpu, *outcome.reference_costs)

    @staticmethod
    def from_json(data: object) -> "Notes":
        match data:
            case {"cpu": str(cpu), "default_cost": float(cost)} if 0 <= cost < math.inf:
                return Notes(cpu, cost)
        return Notes()


class Result(Protocol):
    """How a trial ended, for either tuner."""

    notes: Notes

    @property
    def costs(self) -> Sequence[float]: ...

    @property
    def error_no(self) -> int: ...


T = TypeVar("T")
Record = TypeVar("Record", bound=tuple[object, Result])


def parsed(line: str) -> object:
    try:
        return json.loads(line.lstrip("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise TVMValueError(f"a record must be a line of JSON: {error}") from None


def as_costs(values: list[object]) -> tuple[float, ...]:
    try:
        return tuple(map(float, cast(list[float], values)))
    except (TypeError, ValueError, OverflowError):
        raise TVMValueError(f"the costs of a record must be numbers, got {values}") from None


def logged_target(text: str) -> Target | str:
    """Return the target of a record, or its text if it is none that tvmlite has."""
    try:
        return as_target(text)
    except TVMError:
        return text


def is_log(source: object) -> bool:
    """Return whether `source` is a path or an open file."""
    return isinstance(source, str | bytes | os.PathLike | IOBase)


def read_log(log: Log, decode: Callable[[str], T], logger: logging.Logger) -> Iterator[T]:
    """Yield the record of each line that `decode` accepts. `logger` hears of a log that has lines but no record."""
    contents = log.read() if hasattr(log, "read") else bytes(read_file(log))
    text = contents if isinstance(contents, str) else contents.decode("utf-8-sig", "replace")
    lines, count = [line for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")], 0
    for part in (part for line in lines for part in _START_OF_A_RECORD.split(line)):
        with suppress(TVMError):
            yield decode(part)
            count += 1
    if lines and not count:
        logger.warning("%s holds no record of %s in UTF-8: it starts with %r", log, logger.name, lines[0][:40])


def _ends_within_a_line(path: object) -> bool:
    if not isinstance(path, str) or not os.path.isfile(path) or not os.path.getsize(path):
        return False
    with open(path, "rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read(1) != b"\n"


def append_lines(log: Log, lines: Iterable[str]) -> None:
    """Add to a log at once. A last line that was cut short is ended first."""
    try:
        if not hasattr(log, "write"):
            with open(path_text(log), "a", encoding="utf-8") as file:
                return append_lines(file, lines)
        stream = cast(IO[str], log)
        stream.flush()
        start = "\n" if _ends_within_a_line(getattr(log, "name", None)) else ""
        stream.write(start + "".join(f"{line}\n" for line in lines))
        stream.flush()
    except OSError as error:
        raise TVMError(f"cannot write the log {getattr(log, 'name', log)!r}: {reason_of(error)}") from None


def records_in(source: object, load: Callable[[Log], Iterable[T]]) -> list[T]:
    """Return the records of a log, of an iterable of records, or of an iterable of those."""
    records, pending = list[T](), [] if source is None else [source]
    while pending:
        item = pending.pop()
        if is_log(item):
            records += load(cast(Log, item))
        elif isinstance(item, tuple | list) and len(item) == 2 and hasattr(item[1], "error_no"):
            records.append(cast(T, tuple(item)))
        elif isinstance(item, Iterable):
            pending += reversed(list(item))
        else:
            raise TVMTypeError(f"expected a log, or pairs of an input and a result, got {type(item).__name__}")
    return records


def cost_of(result: Result) -> float:
    """Return the mean seconds of a trial, which are infinite if it failed."""
    if result.error_no or not len(result.costs) or not all(0 <= cost < NO_COST for cost in result.costs):
        return math.inf
    return statistics.fmean(result.costs)


def is_no_gain(result: Result) -> bool:
    """Return whether the default schedule was timed alongside, and was no slower."""
    return 0 < result.notes.default_cost <= cost_of(result)


def _kinds_of_cpu(records: Iterable[Record], target: Target) -> list[str]:
    """Return those that the records name: the target's, then this machine's, then the commonest."""
    counts = Counter(result.notes.cpu for _, result in records if result.notes.cpu)
    wanted, host = kind_of(target.machine.cpu), kind_of(host_cpu())
    return sorted(counts, key=lambda kind: (kind != wanted, not kind.endswith(wanted), kind != host, -counts[kind]))


def by_cost(records: Sequence[Record]) -> list[Record]:
    """Sort records of one CPU. A machine's speed drifts between runs, so ratios are the better guide."""
    if all(result.notes.default_cost for _, result in records):
        return sorted(records, key=lambda record: cost_of(record[1]) / record[1].notes.default_cost)
    return sorted(records, key=lambda record: cost_of(record[1]))


def best_first(records: Iterable[Record], target: Target) -> list[Record]:
    """Return the records without an error, one kind of CPU after another. Those of no known CPU join the first."""
    sound = [record for record in records if cost_of(record[1]) < math.inf]
    first, *others = _kinds_of_cpu(sound, target) or [""]
    groups = [(first, ""), *((kind,) for kind in others)]
    return [record for kinds in groups for record in by_cost([one for one in sound if one[1].notes.cpu in kinds])]


def comparable(records: Sequence[Record], target: Target) -> list[Record]:
    """Return the records whose times compare with those of new trials for `target`."""
    cpu = target.machine.cpu
    others = [kind for kind in _kinds_of_cpu(records, target) if kind.endswith(kind_of(cpu))]
    kinds = [kind_of(cpu)] if cpu == host_cpu() else others[:1]
    return [record for record in records if record[1].notes.cpu in ("", *kinds)]

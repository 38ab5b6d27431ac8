"""The auto_scheduler's logs, and the context that applies their best records to graphs."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from tvmlite._core.errors import TVMValueError
from tvmlite._deploy.records import Records
from tvmlite._runtime.disk import AnyPath, TVMFileNotFoundError, path_text
from tvmlite._schedule.auto import Choices
from tvmlite._targets.target import Target, TargetLike, as_target
from tvmlite._tuning.auto_scheduler.steps import State
from tvmlite._tuning.auto_scheduler.workloads import HardwareParams, Workload, logger
from tvmlite._tuning.common import logs
from tvmlite._tuning.common.logs import Log, Notes

_VERSION, _HARDWARE_NUMBERS = "v0.6", 8
# TVM reads no other keys in a line, so the notes are a last step.
_NOTES = "NOTES"


class MeasureInput(NamedTuple):
    """What a trial tried."""

    task: Workload
    state: State


class _Seconds(float):
    """Scripts read the `value` of a cost."""

    @property
    def value(self) -> float:
        return float(self)


@dataclass
class MeasureResult:
    """The seconds of a call, or else an `error_no` and its message; and the seconds of the trial."""

    costs: Sequence[float]
    error_no: int
    error_msg: str
    all_cost: float
    timestamp: float
    notes: Notes = Notes()

    def __post_init__(self) -> None:
        self.costs = list(map(_Seconds, self.costs))


Record = tuple[MeasureInput, MeasureResult]
RecordSource = Log | Iterable["Record | RecordSource"] | None


def dump_record_to_string(inp: MeasureInput, res: MeasureResult) -> str:
    """Return a record as a line of a log."""
    hardware = [number or 0 for number in inp.task.hardware_params[:_HARDWARE_NUMBERS]]
    task = [inp.task.workload_key, str(inp.task.target), hardware, "", 0, []]
    steps = [*inp.state.transform_steps, *([[_NOTES, res.notes._asdict()]] if res.notes.cpu else [])]
    result = [res.costs, int(res.error_no), res.all_cost, int(res.timestamp)]
    return json.dumps({"i": [task, [[], steps]], "r": result, "v": _VERSION}, default=int)


def load_record_from_string(record: str) -> Record:
    """Return the record in a line of a log."""
    match logs.parsed(record):
        case {
            "i": [[str(key), str(text), *rest], [_, list(steps)]],
            "r": [list(costs), int(error_no), int() | float() as all_cost, int() | float() as timestamp],
        }:
            target, notes = logs.logged_target(text), Notes()
            match steps:
                case [*others, [kind, data]] if kind == _NOTES:
                    steps, notes = others, Notes.from_json(data)
            task = Workload(key, target, _hardware(rest))
            result = MeasureResult(logs.as_costs(costs), error_no, "", all_cost, timestamp, notes)
            return MeasureInput(task, State(steps, target)), result
    raise TVMValueError(f"expected a record of the auto_scheduler, got {record[:80]!r}")


def _hardware(fields: list[object]) -> HardwareParams | None:
    match fields:
        case [list(numbers), *_] if all(isinstance(number, int) for number in numbers):
            return HardwareParams(*numbers[:_HARDWARE_NUMBERS])
    return None


def load_records(filename: Log) -> Iterator[Record]:
    """Yield the `(input, result)` of each record in a log. One that does not exist has none, and gets a warning."""
    try:
        yield from logs.read_log(filename, load_record_from_string, logger)
    except TVMFileNotFoundError as error:
        logger.warning("%s", error)


def save_records(filename: Log, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None:
    """Add records to a log at once."""
    logs.append_lines(filename, list(map(dump_record_to_string, inputs, results)))


def records_of(task: Workload, source: RecordSource) -> list[Record]:
    """Return the records for the workload of a task, and for the kind of its target."""
    return [record for record in logs.records_in(source, load_records) if record[0].task._identity == task._identity]


def load_best_record(
    filename: RecordSource, workload_key: str | None = None, target: TargetLike | None = None,
    include_compatible: bool = False,
) -> Record | tuple[None, None]:  # fmt: skip
    """Return the best record without an error, of one workload or of all; or else `(None, None)`."""
    target = as_target(target)
    if workload_key is None:
        records = logs.records_in(filename, load_records)
    else:
        records = records_of(Workload(workload_key, target), filename)
    return next(iter(logs.best_first(records, target)), (None, None))


class RecordReader:
    """Iterates over the records of a log."""

    def __init__(self, filename: Log) -> None:
        self.filename = filename

    def __iter__(self) -> Iterator[Record]:
        return load_records(self.filename)

    def read_lines(
        self, max_lines: int | None = None, skip_lines: int = 0
    ) -> tuple[list[MeasureInput], list[MeasureResult]]:
        """Return the inputs of some records, and their results."""
        records = list(islice(self, skip_lines, skip_lines + max_lines if max_lines else None))
        return [inp for inp, _ in records], [result for _, result in records]


class PythonBasedMeasureCallback:
    """The base of what `TuningOptions` takes as `measure_callbacks`."""

    def callback(self, policy: object, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None:
        """Hear of trials that have ended."""


class RecordToFile(PythonBasedMeasureCallback):
    """Adds each record to a log at once. Its folder is made if it is missing."""

    def __init__(self, filename: AnyPath) -> None:
        self.filename = path_text(filename)

    def callback(self, policy: object, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None:
        # If this fails, so does writing, whose error names the log.
        with suppress(OSError):
            os.makedirs(os.path.dirname(self.filename), exist_ok=True)
        save_records(self.filename, inputs, results)


class ApplyHistoryBest(Records):
    """Inside `with`, the kernels of graphs get their best records. Those are in logs, or `(input, result)` pairs."""

    def __init__(self, records: RecordSource, n_lines: int | None = None, include_compatible: bool = False) -> None:
        self._records: dict[str, list[Record]] = defaultdict(list)
        self.load(records, n_lines)

    def load(self, records: RecordSource, n_lines: int | None = None) -> None:
        """Take more records, or the first `n_lines` of them."""
        for inp, result in logs.records_in(records, load_records)[:n_lines]:
            if inp.state.choices is not None:
                self._records[inp.task.name].append((inp, result))

    def choices_for(self, key: str, target: Target) -> Choices | None:
        records = [record for record in self._records.get(key, ()) if record[0].task._identity[1] == target.kind.name]
        for inp, result in logs.best_first(records, target):
            return {} if logs.is_no_gain(result) else inp.state.choices
        return None

    def warn_of_missing(self, names: list[str]) -> None:
        logger.warning("Cannot find tuned schedules for %s. They get default ones.", ", ".join(dict.fromkeys(names)))

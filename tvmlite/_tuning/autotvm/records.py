"""AutoTVM's logs, and the context that applies their best records."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import cast

from tvmlite._core.errors import TVMValueError
from tvmlite._runtime.disk import AnyPath, write_atomically
from tvmlite._schedule.auto import Choices
from tvmlite._targets.target import Target, TargetLike, as_target
from tvmlite._tuning.autotvm.dispatch import DispatchContext, logger
from tvmlite._tuning.autotvm.graphs import choices_in, kernel_key
from tvmlite._tuning.autotvm.options import MeasureInput, MeasureResult, Record
from tvmlite._tuning.autotvm.space import ConfigEntity, ConfigSpace
from tvmlite._tuning.autotvm.task import Task
from tvmlite._tuning.common import logs
from tvmlite._tuning.common.logs import Log, Notes
from tvmlite._tuning.common.workloads import Plain, plain

RecordSource = Log | Iterable["Record | RecordSource"] | None

# The version of the format, and that of the TVM whose format it is.
_VERSION, _TVM_VERSION = 0.2, "0.10.0"
_PROTOCOLS = ("json", "pickle")


def _check_protocol(protocol: str) -> None:
    if protocol not in _PROTOCOLS:
        raise TVMValueError(f'expected the protocol "json", got {protocol!r}')


def encode(inp: MeasureInput, result: MeasureResult, protocol: str = "json") -> str:
    """Return a record as a line of a log. It is JSON even for the protocol "pickle", since a pickle can run code."""
    _check_protocol(protocol)
    costs = [logs.NO_COST] if result.error_no else list(map(float, result.costs))
    line: dict[str, object] = {
        "input": [str(inp.target), inp.task.name, inp.task.args, {}],
        "config": inp.config.to_json_dict(),
        "result": [costs, int(result.error_no), result.all_cost, result.timestamp],
        "version": _VERSION,
        "tvm_version": _TVM_VERSION,
    }
    return json.dumps(line | ({"tvmlite": result.notes._asdict()} if result.notes.cpu else {}), default=str)


def decode(row: str, protocol: str = "json") -> Record:
    """Return the record in a line of a log, which may be one of TVM 0.6."""
    _check_protocol(protocol)
    line = logs.parsed(row)
    match line:
        case {"i": [*subject, {"i": index, "e": entities}], "r": result}:
            line = {"input": subject, "config": {"index": index, "entity": entities}, "result": result}
    match line:
        case {
            "input": [str(target), str(name), list(args), *_],
            "config": config,
            "result": [list(costs), int(error_no), int() | float() as all_cost, int() | float() as timestamp],
            **rest,
        }:
            result = MeasureResult(logs.as_costs(costs), error_no, all_cost, timestamp)
            result.notes = Notes.from_json(rest.get("tvmlite"))
            task = Task(name, args)
            return MeasureInput(logs.logged_target(target), task, ConfigEntity.from_json_dict(config)), result
    raise TVMValueError(f"expected a record of AutoTVM, got {row[:80]!r}")


def load_from_file(filename: Log) -> Iterator[Record]:
    """Yield the `(input, result)` of each record in a log. Other lines are passed over."""
    return logs.read_log(filename, decode, logger)


def measure_str_key(inp: MeasureInput, include_config: bool = True) -> str:
    """Return a text that inputs share if they are the same."""
    config = [inp.config.to_json_dict()] if include_config else []
    return json.dumps([str(inp.target), inp.task.workload, *config], default=str)


def _labels(target: Target | str) -> list[str]:
    """Return what a record's target may have in common with another, the closest first: a model, and then keys."""
    kind, options = str(target).partition(" ")[0], dict(re.findall(r"-(model|keys|device)=(\S+)", str(target)))
    model = [] if options.get("model", "unknown") == "unknown" else [f"model {options['model']}"]
    keys = [*options.get("keys", "").split(","), options.get("device"), "cpu" if kind in ("llvm", "c") else kind]
    return [*model, *dict.fromkeys(filter(None, keys))]


def best_records(records: Iterable[Record]) -> list[Record]:
    """Return those that are the best of their workload, for some target and some kind of CPU."""
    sound = [record for record in records if logs.cost_of(record[1]) < logs.NO_COST]
    rivals = defaultdict(list)
    for inp, result in sound:
        for label in _labels(inp.target):
            rivals[inp.task.workload, label, result.notes.cpu].append((inp, result))
    return list({id(best[1]): best for best, *_ in map(logs.by_cost, rivals.values())}.values())


def write_records(records: Iterable[Record], log: Log) -> None:
    """Replace the file at a path, or add to one that is open."""
    lines = [encode(*record) for record in records]
    if hasattr(log, "write"):
        logs.append_lines(log, lines)
    else:
        write_atomically(log, "".join(f"{line}\n" for line in lines).encode())


def pick_best(in_file: RecordSource, out_file: Log) -> None:
    """Write the best record of each workload. Those that `out_file` has already compete too."""
    path = cast(AnyPath, out_file)
    has_lines = not hasattr(out_file, "write") and os.path.isfile(path) and os.path.getsize(path) > 0
    earlier = list(load_from_file(path)) if has_lines else []
    if has_lines and not earlier:
        raise TVMValueError(f"pick_best would replace {os.fspath(path)!r}, which holds no record of AutoTVM")
    write_records(best_records([*earlier, *logs.records_in(in_file, load_from_file)]), out_file)


class ApplyHistoryBest(DispatchContext):
    """Gives templates, and the kernels of graphs, their best records. Those are in logs, or `(input, result)` pairs."""

    def __init__(self, records: RecordSource) -> None:
        super().__init__()
        # By a template's workload, or by the key of a graph's kernel.
        self._records: dict[Plain | str, list[Record]] = defaultdict(list)
        self._has_matched = False
        self.load(records)

    def load(self, records: RecordSource) -> None:
        """Take more records."""
        for record in logs.records_in(records, load_from_file):
            task = record[0].task
            self._records[kernel_key(task.workload) or task.workload].append(record)

    def _best(self, target: Target, subject: Plain | str) -> Record | None:
        for label in _labels(target):
            records = [record for record in self._records.get(subject, ()) if label in _labels(record[0].target)]
            for best in logs.best_first(records, target):
                return best
        return None

    def _query_inside(self, target: TargetLike, workload: Plain | None) -> ConfigSpace | None:
        if workload is None:
            return None
        workload = plain(workload)
        if (config := super()._query_inside(target, workload)) is not None:
            return config
        if (best := self._best(as_target(target), kernel_key(workload) or workload)) is None:
            return None
        best[0].config.cost = logs.cost_of(best[1])
        return best[0].config

    def choices_for(self, key: str, target: Target) -> Choices | None:
        if (best := self._best(target, key)) is None:
            return None
        self._has_matched, (inp, result) = True, best
        return {} if logs.is_no_gain(result) else choices_in(inp.config)

    def warn_of_missing(self, names: list[str]) -> None:
        # Most scripts tune some layers only.
        if self._records and not self._has_matched:
            logger.warning(
                "No record is for a kernel of this graph, so all have default schedules. Only the tasks of tvmlite's "
                "extract_from_program match, given the same params and target."
            )


class ApplyGraphBest(ApplyHistoryBest):
    """Applies the records that a graph tuner has written."""


def tophub_context(target: object, extra_files: RecordSource = None) -> ApplyHistoryBest:
    """Return a context with the records of `extra_files`. Nothing is downloaded."""
    return ApplyHistoryBest(extra_files)


class GraphTuner:
    """Picks the best of `records` for each kernel. Layouts are the compiler's choice, so there is no more to search."""

    def __init__(
        self, graph: object, input_shapes: object, records: RecordSource, target_ops: object, target: TargetLike,
        *settings: object, **options: object,
    ) -> None:  # fmt: skip
        self._records = best_records(logs.records_in(records, load_from_file))

    def benchmark_layout_transform(self, *settings: object, **options: object) -> None:
        """Do nothing: no record changes a layout."""

    def run(self, **options: object) -> None:
        """Do nothing: the records are picked already."""

    def get_optimal_records(self) -> list[Record]:
        """Return the best record of each kernel."""
        return list(self._records)

    def write_opt_sch2record_file(self, record_file: Log = "graph_opt_schedule.log") -> None:
        """Write those records, for `apply_graph_best`."""
        write_records(self._records, record_file)

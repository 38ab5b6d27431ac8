"""Logs of trials, in TVM's format."""

from tvmlite._tuning.auto_scheduler.records import (
    RecordReader,
    RecordToFile,
    dump_record_to_string,
    load_best_record,
    load_record_from_string,
    load_records,
    save_records,
)

__all__ = [
    "RecordReader", "RecordToFile", "dump_record_to_string", "load_best_record", "load_record_from_string",
    "load_records", "save_records",
]  # fmt: skip

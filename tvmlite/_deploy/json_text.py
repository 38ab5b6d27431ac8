"""IR as JSON: the rows of a pickle's node table, and rows for the plain values in them.

A row is a form and its fields. A field is a JSON scalar, or `[n]` for the value of an earlier row, so nothing nests.
The last row gives the whole. Reading makes only the classes of `stored_names.py`, and runs nothing that the text names.

    te.var("i")     ["tuple"],
                    ["dtype", "int32", true],
                    ["node", "tir.Var", [0], "i", [1], 0],
                    ...
"""

import base64
import hashlib
import json
import math
import re
from collections import Counter, OrderedDict
from collections.abc import Callable
from copy import copy
from enum import Enum
from typing import Any

import numpy

from tvmlite._codegen.recipes import PARTS, letter_of
from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._core.ir import expr, stmt
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._core.ir.node import Node, Op, Record
from tvmlite._core.pickling.node_table import Table, restore_row
from tvmlite._core.portable import Portable
from tvmlite._core.stored_names import find_class
from tvmlite._runtime.ndarray import NDArray, as_numpy, from_bytes, wrap
from tvmlite._targets.target import Target

_FORMAT, _VERSION = "tvmlite IR", 1
_CONTAINERS: dict[str, type] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
# The rows of the node table that name a class, and the kinds of class that each may name.
_CLASS_ROWS: dict[str, Any] = {"node": Node, "empty": Portable, "value": (tuple, Enum)}
# A recipe's letters for the children of each node, and those of the nodes that lowering removes.
_CHILDREN = {cls: re.sub(r"[tn]\+?", "", parts).replace("e", "[ev]") for cls, parts in PARTS.items()}
_CHILDREN |= {expr.ProducerLoad: "[ev]*", expr.Reduce: r"\?[ev]{2,}\?*[ev]*", stmt.AttrStmt: "[ev]s.?"}


def save_json(node: object) -> str:
    """Return JSON text for a module, an expression, a type, a tensor or a schedule, or for lists and dicts of them.

    Within one text, a variable that is used twice stays one. Python functions and your own classes are refused.
    """
    rows = _Writer().rows_of(node)
    return _text({"format": _FORMAT, "version": _VERSION, "sha256": _digest(rows), "rows": rows})


def load_json(json_str: str | bytes) -> Any:
    """Undo `save_json`. Nothing in the text is run. Only its white space may have changed."""
    try:
        document = json.loads(json_str)
    except (TypeError, ValueError, RecursionError) as error:
        raise TVMValueError(f"load_json: the text is cut short, or is not JSON: {error}") from None
    rows, values = _checked_rows(document), list[Any]()
    try:
        for form, *fields in rows:
            values.append(_restored(form, [values[field[0]] if type(field) is list else field for field in fields]))
        return values[-1]
    except (TVMError, ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise TVMValueError(f"load_json: row {len(values)} is malformed, or from a later tvmlite: {error}") from None


def _text(data: object) -> str:
    return json.dumps(data, separators=(",", ":"))


def _digest(rows: object) -> str:
    return hashlib.sha256(_text(rows).encode()).hexdigest()


def _checked_rows(document: Any) -> Any:
    keys = document if isinstance(document, dict) else {}
    if "root" in keys and "nodes" in keys:
        raise TVMValueError(
            "load_json: Apache TVM wrote this JSON, and its nodes are not tvmlite's. Import or build the module "
            "again, and save that"
        )
    if keys.get("format") != _FORMAT:
        raise TVMValueError(f'load_json: expected the text of save_json, which has "format": "{_FORMAT}"')
    if keys.get("version") != _VERSION:
        raise TVMValueError(f"load_json: expected format version {_VERSION}, got version {keys.get('version')!r:.20}")
    if keys.get("sha256") != _digest(keys.get("rows")):
        raise TVMValueError("load_json: the text is altered or corrupt: its checksum does not match its contents")
    return keys.get("rows")


def _is_scalar(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or (isinstance(value, int | str) and not isinstance(value, Enum))


class _Writer:
    def __init__(self) -> None:
        self._table = Table(restore_row)
        self._rows: list[list[object]] = []
        # By identity, the row of each value. It holds the value, so that no other gets its address.
        self._written: dict[int, tuple[int, object]] = {}

    def rows_of(self, root: object) -> list[list[object]]:
        entered: Counter[int] = Counter()
        # A value comes twice: first to put its fields on the stack, and after those with its row.
        stack: list[tuple[object, Any]] = [(root, ("same", root)), (root, None)]
        while stack:
            value, row = stack.pop()
            if row is not None:
                self._write(value, *row)
            elif not _is_scalar(value) and id(value) not in self._written:
                # A node table may lead back once to each value that is still open. Only a loop can do so again.
                entered[id(value)] += 1
                if entered[id(value)] > 2:
                    raise TVMValueError(f"save_json: a {type(value).__name__} contains itself")
                row = self._row_of(value)
                stack += [(value, row), *((field, None) for field in reversed(row[1:]))]
        return self._rows

    def _write(self, value: object, form: str, *fields: object) -> None:
        self._written.setdefault(id(value), (len(self._rows), value))
        self._rows.append([form, *(field if _is_scalar(field) else [self._written[id(field)][0]] for field in fields)])

    def _row_of(self, value: Any) -> tuple[Any, ...]:
        if isinstance(value, IRModule) and type(value) is not IRModule:
            return "same", copy(value)
        reduction: Any = self._table.reduce(value)
        if reduction is not NotImplemented:
            return reduction[1][1:]
        if type(value) in _CONTAINERS.values():
            return type(value).__name__, *value
        if type(value) in (dict, OrderedDict):
            return "dict", *(part for pair in value.items() for part in pair)
        if isinstance(value, NDArray | numpy.ndarray):
            array = wrap(value)
            form = "NDArray" if isinstance(value, NDArray) else "ndarray"
            return form, _base64(array.elements.tobytes()), array.dtype, *array.shape
        return _row_of_leaf(value)


def _row_of_leaf(value: object) -> tuple[Any, ...]:
    if isinstance(value, float):
        return "float", repr(float(value))
    if isinstance(value, numpy.generic):
        return "same", value.item()
    if isinstance(value, bytes):
        return "bytes", _base64(value)
    if isinstance(value, Target):
        return "target", str(value), value.host
    kind = value if isinstance(value, type) else type(value)
    raise TVMTypeError(f"save_json: expected IR, arrays or plain values, got a {kind.__name__}. Use pickle for that")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _array(text: str, dtype: str, *shape: int) -> NDArray:
    return from_bytes(base64.b64decode(text), shape, dtype, "an array")


_READERS: dict[str, Callable[..., object]] = {
    "dict": lambda *fields: dict(zip(fields[::2], fields[1::2], strict=True)),
    "NDArray": _array,
    "ndarray": lambda *fields: as_numpy(_array(*fields)),
    "float": float,
    "bytes": base64.b64decode,
    "target": Target,
    "same": lambda value: value,
}


def _restored(form: str, fields: list[Any]) -> object:
    if form in _CONTAINERS:
        return _CONTAINERS[form](fields)
    if form in _READERS:
        return _READERS[form](*fields)
    if form not in (*_CLASS_ROWS, "dtype", "op", "table"):
        raise TVMValueError(f"there is no form {form!r}")
    if form in _CLASS_ROWS and not issubclass(find_class(fields[0]), _CLASS_ROWS[form]):
        raise TVMValueError(f"a row of the form {form!r} cannot hold a {fields[0]}")
    if form == "node":
        _check_node(find_class(fields[0]), *fields[1:])
    return restore_row(form, tuple(fields))


def _check_node(cls: type, children: tuple[object, ...], payload: object, dtype: object, bits: int) -> None:
    """The core makes a node of any parts, and then trusts them."""
    if issubclass(cls, Record):
        return
    has_children = re.fullmatch(_CHILDREN[cls], "".join(map(letter_of, children)))
    has_callee = cls is not expr.Call or isinstance(payload, Op)
    if not (has_children and has_callee) or issubclass(cls, expr.PrimExpr) == (dtype is None):
        raise TVMValueError(f"a {cls.__name__} cannot have these parts")

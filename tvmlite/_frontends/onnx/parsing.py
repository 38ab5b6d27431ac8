"""Between ONNX's messages and their bytes.

Protobuf would copy a weight into its message, and again out of it. So large ones go past it, in one copy.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError, EncodeError, Message

from tvmlite._core.errors import TVMValueError
from tvmlite._core.run.staging import aligned_empty
from tvmlite._runtime.disk import PIECE_BYTES, map_pieces, move

# The numbers of ModelProto.graph, GraphProto.initializer and TensorProto.raw_data.
_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9
# Protobuf's wire types: those of a number and of bytes with a length, and the sizes of the others.
_VARINT, _DELIMITED, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}
# Finding a field in Python takes as long as protobuf takes to copy this much.
_BYTES_PER_FIELD = 1024


class ParsedFile(NamedTuple):
    """A model, and the `raw_data` that some of its graph's initializers lack, by their positions."""

    model: onnx.ModelProto
    raw_data: Mapping[int, np.ndarray]


def parse_model(data: memoryview) -> ParsedFile:
    """Return the model that `data` holds. Its weights may be gone from `data` afterwards."""
    model, raw_data = onnx.ModelProto(), {}
    try:
        for graph in _merge_all_but(_GRAPH, model, data):
            for tensor in _merge_all_but(_INITIALIZER, model.graph, graph):
                for values in _merge_all_but(_RAW_DATA, model.graph.initializer.add(), tensor):
                    raw_data[len(model.graph.initializer) - 1] = values
    except (DecodeError, UnicodeDecodeError) as error:
        raise TVMValueError(f"the ONNX file is cut short at {len(data):,} bytes, damaged, or too deep") from error
    if not model.HasField("graph"):
        raise TVMValueError("the file is a protobuf message with no ONNX graph: it is cut short, or of another format")
    return ParsedFile(model, dict(zip(raw_data, _copies(list(raw_data.values())))))


def _copies(parts: list[memoryview]) -> list[np.ndarray]:
    """Return each in aligned memory of its own. Touching new memory is slow, so several cores share that."""
    copies = [aligned_empty([len(part)], np.dtype("uint8")) for part in parts]
    pieces = [
        (part[at : at + PIECE_BYTES], copy[at : at + PIECE_BYTES])
        for copy, part in zip(copies, parts)
        for at in range(0, len(part), PIECE_BYTES)
    ]
    map_pieces(lambda piece: move(*piece), pieces)
    return copies


def _merge_all_but(number: int, message: Message, data: memoryview) -> list[memoryview]:
    """Parse `data` into `message`, and return the values of the field `number`, if it pays to leave them out."""
    values, others = [], []
    try:
        for tag, field, value in _fields(data):
            if tag == number << 3 | _DELIMITED:
                values.append(value)
            else:
                others.append(field)
    except (LookupError, ValueError):
        values, others = [], [data]
    message.MergeFromString(b"".join(others))
    return values


def _fields(data: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Yield the tag of each field, all its bytes, and its value. Raise if they are many, or anything is unusual."""
    end = 0
    for _ in range(len(data) // _BYTES_PER_FIELD):
        first = end
        tag, start = _varint(data, first)
        if tag & 7 == _DELIMITED:
            size, start = _varint(data, start)
        else:
            size = _varint(data, start)[1] - start if tag & 7 == _VARINT else _FIXED_SIZES[tag & 7]
        end = start + size
        yield tag, data[first:end], data[start:end]
        if end == len(data):
            return
    raise ValueError("the message is for protobuf to parse")


def _varint(data: memoryview, start: int) -> tuple[int, int]:
    """Return the number at `start`, and where it ends."""
    value = 0
    for place, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, start + place + 1
    raise ValueError("a number does not end")


def serialize_model(model: onnx.ModelProto) -> bytes:
    """Return the bytes of `model`."""
    try:
        return model.SerializeToString()
    except EncodeError as error:
        raise TVMValueError(f"the ONNX model is too large for one message ({error})") from None

"""Tell a model file's format by its content, and say what a file is when it is no model that we read."""

import codecs
import re
from enum import Enum

from tvmlite._core.errors import TVMValueError


class Format(Enum):
    ONNX = "ONNX"
    TFLITE = "TFLite"
    STABLEHLO = "StableHLO"


_EXPECTED = "expected an ONNX model, a TFLite model or StableHLO text"
_HEAD_BYTES = 1 << 16

# What people pass by mistake, by a pattern for its first bytes.
_OTHER_FORMATS = {
    rb"version https://git-lfs": "a Git LFS pointer, not the model itself (fetch it with `git lfs pull`)",
    rb"PK\x03\x04": "a zip archive, such as a PyTorch checkpoint, a Keras model or an .npz file",
    rb"\x1f\x8b|BZh[1-9]|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed (unpack it first)",
    rb".{257}ustar": "a tar archive (unpack it first)",
    rb"\x80[\x02-\x05]": "a Python pickle, such as an old PyTorch checkpoint",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x89HDF": "an HDF5 file, such as a Keras model",
    rb"GGUF": "a GGUF model",
    rb'.{4}\0{4}\{\s*"': "a safetensors file, which holds weights and no graph",
    rb".{4}ORTM": "a model in ONNX Runtime's own .ort format",
    rb"ML\xefR": "MLIR bytecode, not text (print the module with str() first)",
    rb"\x7fELF": "a compiled library or program",
    rb"\x89PNG|\xff\xd8\xff": "an image",
    rb"TVMLITE\0": "a file that tvmlite saved (open a compiled model with tvmlite.load)",
    rb"\s*(?i:<!doctype|<html|<\?xml)": "an HTML or XML page, perhaps left by a failed download",
    rb"\s*HloModule": "XLA's HLO text",
    rb"\s*<?\s*ir_version\s*:": "ONNX in a text format (save it as binary with onnx.save)",
    rb'\s*(?:\{\s*"|\[\s*[{"\d])': "JSON",
}
_MLIR = re.compile(rb'(?m)^\s*"?(?:builtin\.)?(?:module|func)\b|\b(?:stablehlo|mhlo|chlo)\.')

_VARINT, _BYTES = 0, 2
# The fields of ONNX's ModelProto, by number, with their protobuf wire types.
_MODEL_FIELDS = {1: _VARINT, 5: _VARINT} | dict.fromkeys((2, 3, 4, 6, 7, 8, 14, 20, 25, 26), _BYTES)
_GRAPH_FIELD = 7


def recognise(data: bytes, suffix: str = "") -> Format:
    """Return the format of a file. Its `suffix` only decides who reports on a file that its content does not place."""
    head = data[:_HEAD_BYTES].removeprefix(codecs.BOM_UTF8)
    if len(data) <= _HEAD_BYTES and not head.strip():
        raise TVMValueError(f"the file is empty; {_EXPECTED}")
    if head[4:8] == b"TFL3":
        return Format.TFLITE
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        # Windows PowerShell redirects text into UTF-16.
        head = head.decode("utf-16", "replace").encode()
    for pattern, description in _OTHER_FORMATS.items():
        if re.match(pattern, head, re.DOTALL):
            raise TVMValueError(f"the file is {description}; {_EXPECTED}")
    is_text = not re.search(rb"[\x00-\x08\x0e-\x1a]", head)
    if is_text and (_MLIR.search(head) or suffix == ".mlir"):
        return Format.STABLEHLO
    if not is_text and _is_onnx(data):
        return Format.ONNX
    if suffix == ".tflite" and len(data) < 8:
        raise TVMValueError(f"the file is cut short: it has only {len(data)} bytes")
    raise TVMValueError(f"the file is {'text' if is_text else 'data'} that starts with {head[:24]!r}; {_EXPECTED}")


def _is_onnx(data: bytes) -> bool:
    """Return whether the outermost protobuf fields are a model's. Raise if they are, but run past the end."""
    position, seen = 0, set()
    while position < len(data):
        key, position = _varint(data, position)
        if _MODEL_FIELDS.get(key >> 3) != key & 7:
            # Later versions of ONNX add fields; they follow the graph.
            return _GRAPH_FIELD in seen
        seen.add(key >> 3)
        value, position = _varint(data, position)
        position += value if key & 7 == _BYTES else 0
    if position > len(data):
        raise TVMValueError(f"the ONNX file is cut short: it has {len(data):,} bytes and needs at least {position:,}")
    if _GRAPH_FIELD not in seen:
        raise TVMValueError("the file is a protobuf message with no ONNX graph: it is cut short, or of another format")
    return True


def _varint(data: bytes, position: int) -> tuple[int, int]:
    """Return the number at `position`, and the position after it, which is past the end if the number is cut."""
    value = 0
    for count, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return value, position + count + 1
    return 0, min(position + 10, len(data) + 1)

"""The table of model formats: how to tell each, and how to read it. A new format is a row here and a folder."""

import codecs
import pkgutil
import re
import sys
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._frontends.common.extras import import_extra
from tvmlite._frontends.common.files import ModelFile

if TYPE_CHECKING:
    from tvmlite._frontends.common.imported import Imported, Options, Summary


class Format(NamedTuple):
    """A kind of model, and the front end that reads it."""

    name: str
    noun: str
    # Judges by its start and its suffix a file that no magic number places.
    resembles: Callable[[bytes, str], object]
    # Returns the graph of a parsed model, or raises UnsupportedOperators with all that the model needs and we lack.
    convert: Callable[[Any, "Options"], "Imported"]
    parse: Callable[[memoryview], object] = bytes
    # Returns what a parsed model says of itself, to be shown even if it cannot be converted.
    describe: Callable[[Any], "Summary"] | None = None
    magic: bytes | None = None
    # Reading it can run code from the file. So a file is taken for one only if its name has this suffix.
    suffix: str = ""
    # The extra that it needs, and the class of that package in which users may pass a parsed model.
    package: str = ""
    model_class: str = ""
    # Returns the bytes of such a model, for the key of the cache.
    serialize: Callable[[Any], object] = lambda model: model
    has_entries: bool = False
    # Whether its tensors have names, by which a user may choose other outputs.
    names_tensors: bool = False


def _lazy(path: str) -> Callable[..., Any]:
    """Return the function "module:name" of a front end, which is imported when it is first called."""
    return lambda *arguments: pkgutil.resolve_name(f"tvmlite._frontends.{path}")(*arguments)


_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1a]")
# ONNX has no magic number, but a file starts with the key of one of ModelProto's fields, and no key is 0.
_ONNX = re.compile(rb"[\x08\x12\x1a\x22\x28\x32\x3a\x42\x72\xa2\xca\xd2](?!\0\0)")
_MLIR = re.compile(rb'(?m)^\s*"?(?:builtin\.|util\.)?(?:module|func)\b|\b(?:stablehlo|mhlo|chlo)\.')

FORMATS = [
    Format(
        "PyTorch",
        "an exported PyTorch program",
        magic=rb"PK\x03\x04",
        suffix=".pt2",
        resembles=lambda head, suffix: False,
        parse=_lazy("torch.entry:load_program"),
        convert=_lazy("torch.entry:import_program"),
        package="torch",
        model_class="export.ExportedProgram",
        serialize=_lazy("torch.entry:serialize_program"),
    ),
    Format(
        "ONNX",
        "an ONNX model",
        resembles=lambda head, suffix: _BINARY.search(head) and _ONNX.match(head),
        parse=_lazy("onnx.parsing:parse_model"),
        convert=_lazy("onnx.entry:import_onnx"),
        describe=_lazy("onnx.structure:summarize_onnx"),
        package="onnx",
        model_class="ModelProto",
        serialize=_lazy("onnx.parsing:serialize_model"),
        names_tensors=True,
    ),
    Format(
        "TFLite",
        "a TFLite model",
        magic=rb".{4}TFL3",
        resembles=lambda head, suffix: suffix == ".tflite" and len(head) < 8,  # Cut short before its magic number.
        convert=_lazy("tflite.entry:import_tflite"),
        package="tflite",
        names_tensors=True,
    ),
    Format(
        "StableHLO",
        "StableHLO text",
        resembles=lambda head, suffix: not _BINARY.search(head) and (suffix == ".mlir" or _MLIR.search(head)),
        convert=_lazy("stablehlo.entry:import_stablehlo"),
        has_entries=True,
    ),
]
_HEAD_BYTES = 1 << 16

# What people pass by mistake, by a pattern for its first bytes.
_OTHER_FORMATS = {
    rb"version https://git-lfs": "a Git LFS pointer, not the model itself (fetch it with `git lfs pull`)",
    rb"PK\x03\x04": "a zip archive, such as a PyTorch checkpoint, a Keras model or an .npz file"
    " (what torch.export.save wrote is read only from a path that ends in .pt2)",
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


def read_model(source: ModelFile | bytes) -> tuple[Format, object]:
    """Return the format of a file or of its contents, and the model in it, parsed."""
    data, suffix = (memoryview(source), "") if isinstance(source, bytes) else (source.read(), source.path.suffix)
    row = format_of_contents(data, suffix)
    if row.package:
        import_extra(row.package, row.name)
    return row, row.parse(data)


def format_of_file(path: Path) -> Format:
    """Return the format of a regular file, of which this reads only the start."""
    if not path.is_file():
        raise TVMValueError(f"expected a model file, got {path}")
    with path.open("rb") as file:
        return format_of_contents(file.read(_HEAD_BYTES + 1), path.suffix)


def format_of_contents(data: bytes | memoryview, suffix: str = "") -> Format:
    """Judge a file by its start. Its `suffix` admits a format that needs one, and decides who reports on a stray."""
    rows = [row for row in FORMATS if row.suffix in ("", suffix)]
    *others, last = (row.noun for row in rows)
    expected = f"expected {', '.join(others)} or {last}"
    head = bytes(data[:_HEAD_BYTES]).removeprefix(codecs.BOM_UTF8)
    if len(data) <= _HEAD_BYTES and not head.strip():
        raise TVMValueError(f"the file is empty; {expected}")
    for row in rows:
        if row.magic and re.match(row.magic, head, re.DOTALL):
            return row
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        # Windows PowerShell redirects text into UTF-16.
        head = head.decode("utf-16", "replace").encode()
    for pattern, description in _OTHER_FORMATS.items():
        if re.match(pattern, head, re.DOTALL):
            raise TVMValueError(f"the file is {description}; {expected}")
    for row in rows:
        if row.resembles(head, suffix.lower()):
            return row
    kind = "data" if _BINARY.search(head) else "text"
    raise TVMValueError(f"the file is {kind} that starts with {head[:24]!r}; {expected}")


def format_of(model: object) -> Format:
    """Return the format of a model that its own package has parsed."""
    rows = [row for row in FORMATS if row.model_class]
    for row in rows:
        # Whoever holds such a model has imported the package.
        if (package := sys.modules.get(row.package)) and isinstance(model, attrgetter(row.model_class)(package)):
            return row
    classes = ", ".join(f"{row.package}.{row.model_class}" for row in rows)
    raise TVMTypeError(f"a model must be a path, bytes, a {classes} or an IRModule, got {type(model).__name__}")

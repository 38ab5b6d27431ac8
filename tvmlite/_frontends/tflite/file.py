"""The main graph of a .tflite file as checked, plain data. No other module touches the flatbuffer."""

import math
import re
import struct
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._frontends.common.extras import import_extra

_SCHEMA_VERSION = 3
_MAX_RANK = 16
Item = TypeVar("Item")
DTYPES = ("bool", "float16", "float32", "float64", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)))
# The enumeration that names the values of an option.
_ENUMERATIONS = {
    "padding": "Padding",
    "fused_activation_function": "ActivationFunctionType",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
}


class Quantization(NamedTuple):
    """One scale and zero point for a tensor, or one for each position along `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int


@dataclass(frozen=True, eq=False)
class FileTensor:
    """A tensor of the file. `signature` is its shape with -1 where a size may change; `data` is set for a constant."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    signature: tuple[int, ...]
    quantization: Quantization | None
    data: np.ndarray | None


class FileOperator(NamedTuple):
    """An operator of the file. An omitted input is None. `options` has the schema's field names."""

    kind: str
    inputs: list[FileTensor | None]
    outputs: list[FileTensor]
    options: dict[str, object]


class FileGraph(NamedTuple):
    inputs: list[FileTensor]
    outputs: list[FileTensor]
    operators: list[FileOperator]


class _StrictBytes(bytes):
    """Bytes that refuse a slice which reaches their end, where the parser would take half of a string."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) and key.stop is not None and key.stop >= len(self):
            raise IndexError("a string runs past the end")
        return super().__getitem__(key)


# The package tflite, whose classes are generated from the format's schema.
_schema = cache(partial(import_extra, "tflite", "TFLite"))


@lru_cache(maxsize=1024)
def _name(enumeration: str, value: int) -> str:
    names = {number: name for name, number in vars(getattr(_schema(), enumeration)).items() if isinstance(number, int)}
    return names.get(value, f"number {value}")


def read_file(source: Any) -> FileGraph:
    """Return the main graph of a model, given as bytes or as a parsed `tflite.Model`."""
    model = _schema().Model()
    if isinstance(source, bytes | bytearray | memoryview):
        contents = _StrictBytes(source)
        root = int.from_bytes(source[:4], "little")
    elif hasattr(source, "Subgraphs") and hasattr(source, "_tab"):
        contents, root = _StrictBytes(source._tab.Bytes), source._tab.Pos
    else:
        raise TVMTypeError(f"a TFLite model must be a tflite.Model or bytes, got {type(source).__name__}")
    try:
        model.Init(contents, root)
        return _Reader(model, contents).graph()
    except TVMError as error:
        raise TVMValueError(f"not a valid TFLite model: {error}") from None
    except (struct.error, IndexError, OverflowError, TypeError, ValueError):
        # The parser follows offsets without checking them, and fails in these ways.
        reason = f"it refers to data outside its {len(contents):,} bytes"
        raise TVMValueError(f"the TFLite model is cut short or damaged: {reason}") from None


def _vector(table: Any, field: str) -> list[Any]:
    return getattr(table, f"{field}AsNumpy")().tolist() if getattr(table, f"{field}Length")() else []


def _text(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace")


def _pick(items: list[Item], index: int, owner: str, noun: str) -> Item:
    if not 0 <= index < len(items):
        raise TVMValueError(f"{owner} has the {noun} index {index}, which is out of range: there are {len(items)}")
    return items[index]


class _Reader:
    def __init__(self, model: Any, contents: bytes) -> None:
        if model.Version() != _SCHEMA_VERSION:
            raise TVMValueError(f"expected schema version {_SCHEMA_VERSION}, got {model.Version()}")
        if not model.SubgraphsLength():
            raise TVMValueError("expected at least one subgraph, got none")
        self.main = model.Subgraphs(0)
        self.buffers = [self._buffer(model.Buffers(n), contents) for n in range(model.BuffersLength())]
        self.kinds = [self._kind(model.OperatorCodes(n)) for n in range(model.OperatorCodesLength())]
        self.tensors = [self._tensor(n) for n in range(self.main.TensorsLength())]

    def graph(self) -> FileGraph:
        inputs = [_pick(self.tensors, n, "the list of inputs", "tensor") for n in _vector(self.main, "Inputs")]
        outputs = [_pick(self.tensors, n, "the list of outputs", "tensor") for n in _vector(self.main, "Outputs")]
        if not outputs:
            raise TVMValueError("expected at least one output, got none")
        return FileGraph(inputs, outputs, [self._operator(n) for n in range(self.main.OperatorsLength())])

    @staticmethod
    def _buffer(buffer: Any, contents: bytes) -> np.ndarray | None:
        # A large model keeps its weights behind the flatbuffer.
        if buffer.Offset() > 1:
            return np.frombuffer(contents, "uint8", buffer.Size(), buffer.Offset())
        return buffer.DataAsNumpy() if buffer.DataLength() else None

    @staticmethod
    def _kind(code: Any) -> str:
        kind = _name("BuiltinOperator", max(code.BuiltinCode(), code.DeprecatedBuiltinCode()))
        return f"CUSTOM {_text(code.CustomCode())!r}" if kind == "CUSTOM" else kind

    def _tensor(self, index: int) -> FileTensor:
        tensor = self.main.Tensors(index)
        name = _text(tensor.Name()) or f"tensor{index}"
        owner, dtype = f"tensor {name!r}", _name("TensorType", tensor.Type()).lower()
        rank = max(tensor.ShapeLength(), tensor.ShapeSignatureLength())
        if rank > _MAX_RANK:
            raise TVMValueError(f"{owner} may have at most {_MAX_RANK} dimensions, got {rank}")
        shape = tuple(_vector(tensor, "Shape"))
        if min(shape, default=0) < -1:
            raise TVMValueError(f"{owner} must have sizes of at least 0, got {shape}")
        raw = _pick(self.buffers, tensor.Buffer(), owner, "buffer") if self.buffers or tensor.Buffer() else None
        if tensor.Sparsity() is not None:
            dtype = f"sparse {dtype}"
        data = None
        if raw is not None and dtype in DTYPES:
            needed = math.prod(shape) * np.dtype(dtype).itemsize
            if min(shape, default=0) < 0 or raw.size < needed:
                raise TVMValueError(f"{owner} is {dtype}{list(shape)} and needs {needed} bytes, got {raw.size}")
            # The copy is aligned, and does not keep the file in memory.
            data = raw[:needed].view(np.dtype(dtype).newbyteorder("<")).astype(dtype).reshape(shape)
        signature = tuple(_vector(tensor, "ShapeSignature")) or shape
        quantization = self._quantization(tensor.Quantization(), len(shape)) if "int" in dtype else None
        return FileTensor(name, dtype, shape, signature, quantization, data)

    @staticmethod
    def _quantization(table: Any, rank: int) -> Quantization | None:
        scales = [] if table is None else _vector(table, "Scale")
        if not scales:
            return None
        # Some files give a bias the axis of its layer's weight.
        axis = table.QuantizedDimension() if rank > 1 else 0
        return Quantization(tuple(scales), tuple(_vector(table, "ZeroPoint") or [0]), axis)

    def _operator(self, index: int) -> FileOperator:
        operator = self.main.Operators(index)
        kind = _pick(self.kinds, operator.OpcodeIndex(), f"operator {index}", "opcode")
        owner = f"operator {index} ({kind})"
        inputs = [None if n == -1 else _pick(self.tensors, n, owner, "tensor") for n in _vector(operator, "Inputs")]
        outputs = [_pick(self.tensors, n, owner, "tensor") for n in _vector(operator, "Outputs")]
        return FileOperator(kind, inputs, outputs, self._options(operator))

    @staticmethod
    def _options(operator: Any) -> dict[str, object]:
        table, kind = operator.BuiltinOptions(), _name("BuiltinOptions", operator.BuiltinOptionsType())
        if table is None or not hasattr(_schema(), kind):
            return {}
        options = getattr(_schema(), kind)()
        options.Init(table.Bytes, table.Pos)
        values = {}
        for key, accessor, is_vector in _fields(kind):
            value: Any = _vector(options, accessor) if is_vector else getattr(options, accessor)()
            values[key] = _name(_ENUMERATIONS[key], value) if key in _ENUMERATIONS else value
        return values


@cache
def _fields(table: str) -> list[tuple[str, str, bool]]:
    """Return the schema's name, the accessor and the vector flag of each field that the parser can read."""
    members = vars(getattr(_schema(), table))
    return [
        (re.sub("(?<!^)([A-Z])", r"_\1", name).lower(), name, f"{name}AsNumpy" in members)
        for name in members
        if not re.search("^_|^Init$|^GetRootAs|Identifier$|Length$|IsNone$|AsNumpy$", name)
    ]

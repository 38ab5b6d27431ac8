"""Read ONNX's messages: element types, declared shapes, and tensors, which may lie in other files."""

import math
import os

import numpy as np
import onnx

from tvmlite._core.errors import TVMError, TVMValueError
from tvmlite._frontends.common.files import ModelFile, Span
from tvmlite._frontends.common.imported import DeclaredShape
from tvmlite._graph.ir.build import call, dtype, shape
from tvmlite._graph.ir.nodes import Constant, Expr

# By the numbers of TensorProto.DataType.
_DTYPES = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64", 9: "bool", 10: "float16",
    11: "float64", 12: "uint32", 13: "uint64", 16: "bfloat16",
}  # fmt: skip
# The types of which a byte holds several: their bits, and whether they are signed.
PACKED_TYPES = {21: (4, False), 22: (4, True), 25: (2, False), 26: (2, True)}
# A few bytes of a file can describe a sparse tensor of any size.
MAX_SPARSE_ELEMENTS = 2**28
# Exporters write these for sizes that are unknown, without meaning that they are equal.
_NAMELESS = ("", "?", "None", "-1", "unk", "unknown")


class Unsupported(Exception):
    """A valid node that we cannot convert. The message completes the operator's name: "Cast" "on string"."""


class Malformed(TVMValueError):
    """A model breaks the standard or a limit whatever its inputs are, and so even in a branch that is never taken."""


def type_name(code: int) -> str:
    """Return the name of an element type, supported or not."""
    known = code in onnx.TensorProto.DataType.values()
    return _DTYPES.get(code) or (onnx.TensorProto.DataType.Name(code).lower() if known else f"type number {code}")


def element_type(code: int) -> str:
    """Return the dtype that ONNX numbers `code`."""
    if code not in _DTYPES:
        raise Unsupported(f"on {type_name(code)}")
    return _DTYPES[code]


def type_proto(value: Expr | None) -> onnx.TypeProto:
    """Return the type of an input as ONNX states it."""
    if value is None:
        return onnx.TypeProto()
    code = next(code for code, name in _DTYPES.items() if name == dtype(value))
    return onnx.helper.make_tensor_type_proto(code, [size if isinstance(size, int) else None for size in shape(value)])


def declared_shape(value: onnx.ValueInfoProto) -> DeclaredShape | None:
    """Return the shape of a graph's input or output, or None if not even its rank is stated."""

    def size(dim: onnx.TensorShapeProto.Dimension) -> int | str | None:
        if dim.HasField("dim_value"):
            return dim.dim_value if dim.dim_value >= 0 else None
        return None if dim.dim_param in _NAMELESS else str(dim.dim_param)

    tensor_type = value.type.tensor_type
    return tuple(map(size, tensor_type.shape.dim)) if tensor_type.HasField("shape") else None


def read_tensor(tensor: onnx.TensorProto, model: ModelFile | None, raw_data: np.ndarray | None = None) -> np.ndarray:
    """Return the values of `tensor`, whose `raw_data` may come apart. External data is looked for beside `model`."""
    return _read(tensor, np.dtype(element_type(tensor.data_type)), tuple(tensor.dims), model, raw_data)


def read_packed(tensor: onnx.TensorProto, model: ModelFile | None, raw_data: np.ndarray | None = None) -> Expr:
    """Return the values of a tensor of one of the `PACKED_TYPES` as int8 or uint8. They stay packed in the graph."""
    (bits, is_signed), shape = PACKED_TYPES[tensor.data_type], tuple(tensor.dims)
    if raw_data is None:
        raw_data = (
            np.frombuffer(tensor.raw_data, "uint8") if tensor.raw_data else np.array(tensor.int32_data).astype("uint8")
        )
    data = _read(tensor, np.dtype("uint8"), (-(-math.prod(shape) * bits // 8),), model, raw_data)
    return call("quantized.unpack", Constant(data), shape=shape, bits=bits, is_signed=is_signed)


def _read(
    tensor: onnx.TensorProto,
    dtype: np.dtype,
    shape: tuple[int, ...],
    model: ModelFile | None,
    raw_data: np.ndarray | None,
) -> np.ndarray:
    try:
        if min(tensor.dims, default=0) < 0:
            raise ValueError("a size is negative")
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            return _read_external(tensor, dtype, math.prod(shape), model).reshape(shape)
        if raw_data is not None:
            return raw_data.view(dtype.newbyteorder("<")).reshape(shape)
        return onnx.numpy_helper.to_array(tensor)
    except TVMError:
        raise
    except (ValueError, TypeError, OverflowError) as error:
        raise TVMValueError(f"the tensor {tensor.name!r} of shape {tuple(tensor.dims)} is damaged: {error}") from None


def read_sparse_tensor(tensor: onnx.SparseTensorProto, model: ModelFile | None) -> np.ndarray:
    """Return the values of `tensor` as a dense array."""
    values, indices = (read_tensor(part, model) for part in (tensor.values, tensor.indices))
    name, shape = tensor.values.name, tuple(tensor.dims)
    if math.prod(shape) > MAX_SPARSE_ELEMENTS:
        raise TVMValueError(f"the sparse tensor {name!r} of shape {shape} has over {MAX_SPARSE_ELEMENTS:,} elements")
    try:
        dense = np.zeros(shape, values.dtype)
        dense.reshape(-1)[np.ravel_multi_index(tuple(indices.T), shape) if indices.ndim == 2 else indices] = values
    except (ValueError, TypeError, IndexError) as error:
        raise TVMValueError(f"the sparse tensor {name!r} of shape {shape} is damaged: {error}") from None
    return dense


def _read_external(tensor: onnx.TensorProto, dtype: np.dtype, count: int, model: ModelFile | None) -> np.ndarray:
    fields = {entry.key: entry.value for entry in tensor.external_data}
    location, size = fields.get("location", ""), count * dtype.itemsize
    subject = f"the tensor {tensor.name!r} has its external data in {location!r}"
    if model is None:
        raise TVMValueError(f"{subject}, and only a file says in which folder: pass the model's path instead")
    file = model.locate(location)
    if file is None:
        raise TVMValueError(f"{subject}, which is outside the model's folder")
    if not os.path.isfile(file):
        raise TVMValueError(f"{subject}, but there is no such file beside the model")
    offset, length = int(fields.get("offset", 0)), int(fields.get("length") or size)
    if offset < 0 or length < size:
        raise ValueError(f"it needs {size:,} bytes of {location!r}, got {length:,} at the offset {offset:,}")
    try:
        with file.open("rb") as stream:
            if stream.read(24).startswith(b"version https://git-lfs"):
                raise TVMValueError(f"{subject}, which is a Git LFS pointer (fetch the data with `git lfs pull`)")
            if (found := stream.seek(0, os.SEEK_END)) < (end := offset + size):
                raise TVMValueError(f"{subject}, which is cut short: it has {found:,} bytes and needs {end:,}")
            stream.seek(offset)
            values = np.fromfile(stream, dtype, count)
    except OSError as error:
        raise TVMValueError(f"{subject}, which cannot be read: {error.strerror}") from None
    model.on_read(Span(location, offset, size), values.view("uint8").data)
    return values

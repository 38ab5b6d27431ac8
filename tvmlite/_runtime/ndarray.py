"""NDArray, TVM's array type: a view of memory that tvmlite or any other library owns."""

import math
import operator
from contextlib import suppress
from typing import Any, SupportsIndex

import numpy as np

from tvmlite._core.array_types import STORED_AS, exact_array, is_in_numpy, name_of, refuse_masked, split_lanes
from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.run.dlpack import import_array
from tvmlite._core.run.dlpack_export import TVMBufferError, exchange_capsule, export_capsule
from tvmlite._core.run.staging import aligned_empty
from tvmlite._core.run.storage import Storage
from tvmlite._runtime.device import Device, check_device, cpu

CPU = cpu(0)
_MOST_DIMENSIONS = 64


class NDArray(Storage):
    """An array on the CPU. Make one with `array`, `empty` or `from_dlpack`."""

    _device = CPU
    __dlpack_c_exchange_api__ = exchange_capsule(lambda storage: _view(storage))

    def __init__(self, *args: object) -> None:
        raise TVMTypeError("NDArray has no constructor: use nd.array, nd.empty or nd.from_dlpack")

    @property
    def shape(self) -> tuple[int, ...]:
        """The extents. The lanes of a vector dtype are not among them."""
        return self.elements.shape if self.lanes == 1 else self.elements.shape[:-1]

    @property
    def dtype(self) -> str:
        """The name of the element type."""
        return self.element_type if self.lanes == 1 else f"{self.element_type}x{self.lanes}"

    @property
    def device(self) -> Device:
        """The CPU."""
        return self._device

    ctx = context = device

    def numpy(self) -> np.ndarray:
        """Return a copy. For bfloat16 and float8 it has the type from ml_dtypes, or without that package the bits."""
        return as_numpy(self).copy()

    asnumpy = numpy

    def copyfrom(self, source_array: object) -> "NDArray":
        """Fill this array from another of the same shape, and return this array.

        The values are cast. An integer dtype drops their fractions, and refuses those that are beyond its range.
        """
        source = source_array if isinstance(source_array, np.ndarray) else read_array(source_array)
        refuse_masked(source, "copyfrom: the source")
        values = source if isinstance(source, np.ndarray) else as_numpy(source)
        if not self.elements.flags.writeable:
            raise TVMValueError("copyfrom: expected a writable array to copy into, got a read-only one")
        if values.shape != self.elements.shape:
            raise TVMValueError(f"copyfrom: expected an array of shape {self.elements.shape}, got {values.shape}")
        target = as_numpy(self)
        if values.dtype == self.elements.dtype:
            # As in TVM, uint16 values are the bits of a bfloat16 array.
            target = self.elements
        elif target.dtype == self.elements.dtype and not is_in_numpy(self.element_type):
            raise TVMTypeError(f"copyfrom: casting {values.dtype} to {self.dtype} needs the package ml_dtypes")
        if isinstance(source, Storage) and source.element_type not in (self.element_type, values.dtype.name):
            raise TVMTypeError(f"copyfrom: casting from {source.element_type} needs the package ml_dtypes")
        if target.dtype.kind in "iu" or values.dtype.kind == "c":
            values = _without_loss(values, target.dtype)
        try:
            np.copyto(target, values, casting="unsafe")
        except (TypeError, ValueError, OverflowError) as error:
            raise TVMTypeError(f"copyfrom: cannot cast {values.dtype} to {self.dtype}: {error}") from None
        return self

    def copyto(self, target: "NDArray | Device") -> "NDArray":
        """Copy into an array of the same shape and dtype, or to a new array on a device. Returns that array."""
        if isinstance(target, Device):
            return array(self, target)
        if not isinstance(target, NDArray):
            raise TVMValueError(f"copyto: expected an NDArray or a device, got {type(target).__name__}")
        if (target.shape, target.dtype) != (self.shape, self.dtype):
            raise TVMValueError(
                f"copyto: expected a target of {self.dtype} {self.shape}, got {target.dtype} {target.shape}"
            )
        return target.copyfrom(self)

    def same_as(self, other: object) -> bool:
        """Tell whether `other` is this very array."""
        return self is other

    def to_dlpack(self) -> object:
        """Return a capsule that shares this memory: a legacy one, unless it must carry the read-only flag."""
        try:
            return export_capsule(self, False)
        except TVMBufferError:
            return export_capsule(self, True)

    def __dlpack__(
        self,
        stream: object = None,
        *,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if stream not in (None, -1):
            raise TVMBufferError(f"__dlpack__: expected stream=None for an array on the CPU, got {stream!r}")
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise TVMBufferError(
                f"__dlpack__: expected the device {self.__dlpack_device__()}, the CPU, got {dl_device}"
            )
        versioned = max_version is not None and max_version[0] >= 1
        return export_capsule(array(self) if copy else self, versioned, bool(copy))

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU.device_type, CPU.device_id

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        values = as_numpy(self)
        if copy is False and dtype is not None and values.dtype != dtype:
            raise TVMValueError(f"cannot view an array of {self.dtype} as {np.dtype(dtype)} without a copy")
        return values.astype(values.dtype if dtype is None else dtype, copy=bool(copy))

    def __setitem__(self, index: slice, value: object) -> None:
        if not isinstance(index, slice) or index != slice(None):
            raise TVMValueError(f"an NDArray is assigned only as a whole: expected a[:], got the index {index!r}")
        self.copyfrom(value)

    def __copy__(self, memo: object = None) -> "NDArray":
        return array(self)

    __deepcopy__ = __copy__

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        from tvmlite._core.pickling.pickles import seal_reduction

        return seal_reduction((empty, (self.shape, self.dtype), (self.elements,)), int(protocol))

    def __setstate__(self, state: tuple[np.ndarray]) -> None:
        np.copyto(self.elements, state[0])

    def __str__(self) -> str:
        return str(as_numpy(self))

    def __repr__(self) -> str:
        return f"<tvmlite.nd.NDArray shape={self.shape}, {self.device}>\n{as_numpy(self)!r}"


def empty(shape: Any, dtype: object = "float32", device: Device = CPU, *, ctx: Device | None = None) -> NDArray:
    """Return an array whose values are unspecified. `ctx` is the old name of `device`."""
    element_type, lanes = split_lanes(_dtype_name(dtype))
    extents = _extents(shape) if lanes == 1 else (*_extents(shape), lanes)
    place = check_device(ctx or device)
    return _view(Storage(aligned_empty(extents, STORED_AS[element_type]), element_type, lanes), place)


def array(arr: object, device: Device = CPU, *, ctx: Device | None = None) -> NDArray:
    """Return a copy of any array, nested list or number. `ctx` is the old name of `device`."""
    source = _view(read_array(arr))
    copy = empty(source.shape, source.dtype, ctx or device)
    np.copyto(copy.elements, source.elements)
    return copy


def from_dlpack(dltensor: object) -> NDArray:
    """Share the memory of a DLPack capsule, or of anything with `__dlpack__` or the buffer protocol."""
    storage = import_array(dltensor)
    # A capsule is the memory itself, wherever its values came from.
    if storage.is_copy and not _is_capsule(dltensor):
        raise TVMBufferError(
            f"from_dlpack: expected an array that shares its memory, got a {type(dltensor).__name__} that lends only "
            "a copy: use nd.array"
        )
    return _view(storage)


# Pickles name this function, so it goes by its public name.
empty.__module__ = "tvmlite.nd"


def wrap(values: object) -> NDArray:
    """Return an NDArray of the memory that an array lends. It is read-only if that is a copy."""
    return _view(import_array(values))


def from_bytes(data: bytes | memoryview, shape: Any, dtype: str, what: str) -> NDArray:
    """Return a copy of stored elements, which errors call `what`."""
    element_type, lanes = split_lanes(dtype)
    extents, stored_as = _extents(shape), STORED_AS[element_type]
    if len(extents) > _MOST_DIMENSIONS or math.prod(extents) * lanes * stored_as.itemsize != len(data):
        raise TVMValueError(f"{what} has {len(data)} bytes, which do not fit {element_type} of shape {extents!s:.80}")
    result = empty(extents, dtype)
    # The cast makes any byte a valid bool.
    result.elements.reshape(-1)[:] = np.frombuffer(data, "uint8" if element_type == "bool" else stored_as)
    return result


def as_numpy(source: object) -> np.ndarray:
    """View anything that a kernel takes as a NumPy array, without a copy."""
    storage = import_array(source)
    if not is_in_numpy(storage.element_type):
        with suppress(ImportError, AttributeError):
            import ml_dtypes

            return storage.elements.view(getattr(ml_dtypes, storage.element_type))
    return storage.elements.view()


def _view(storage: Storage, device: Device = CPU) -> NDArray:
    view = NDArray.__new__(NDArray)
    view.share(storage)
    view._device = device
    return view


def read_array(source: object) -> Storage:
    """Return the elements of any array, nested list or number, if possible without a copy."""
    if hasattr(source, "__dlpack__") or _is_capsule(source):
        return import_array(source)
    return import_array(exact_array(source, None, "the array"))


def _is_capsule(source: object) -> bool:
    return type(source).__name__ == "PyCapsule"


def _without_loss(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Cast `values`, which may lose their fractions or be rounded, and nothing else."""
    if "float" in values.dtype.name:
        values = np.trunc(values)
    return exact_array(values, dtype, "copyfrom: the array")


def _dtype_name(dtype: object) -> str:
    if isinstance(dtype, np.dtype | type):
        return name_of(np.dtype(dtype))
    return {"int": "int32", "uint": "uint32", "float": "float32"}.get(str(dtype), str(dtype))


def _extents(shape: Any) -> tuple[int, ...]:
    try:
        entries = list(shape) if np.iterable(shape) else [shape]
        extents = tuple(operator.index(extent) for extent in entries)
    except TypeError:
        raise TVMTypeError(f"expected a shape of constant integers, got {shape!r}") from None
    if any(extent < 0 for extent in extents):
        raise TVMValueError(f"expected a shape with no negative extent, got {extents}")
    return extents

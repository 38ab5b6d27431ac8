"""What a compiled function takes and gives, and the conversion of a caller's arguments to that."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy

from tvmlite._core.array_types import STORED_AS, exact_array, is_in_numpy
from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._core.portable import Portable
from tvmlite._runtime.ndarray import as_numpy, empty, read_array


@dataclass(frozen=True)
class TensorInfo(Portable):
    """An input or an output. A dimension that is not static is its name, its formula, or "?"."""

    name: str
    shape: tuple[int | str, ...]
    dtype: str

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}[{', '.join(map(str, self.shape))}]"


# A TensorInfo, or a tuple of trees.
InfoTree = Any


def numpy_dtype(name: str) -> numpy.dtype:
    """Return the type that holds elements of `name`. For bfloat16 that comes from ml_dtypes, or else is uint16."""
    return STORED_AS[name] if STORED_AS[name].name == name else as_numpy(empty((0,), name)).dtype


def tensors_of(tree: InfoTree) -> list[Any]:
    return [tensor for item in tree for tensor in tensors_of(item)] if isinstance(tree, tuple) else [tree]


def nest(tree: InfoTree, arrays: Iterator[Any], make_tuple: Callable[[list[Any]], Any] = tuple) -> Any:
    """Return the next of `arrays` in the tuples that `tree` has."""
    return make_tuple([nest(item, arrays, make_tuple) for item in tree]) if isinstance(tree, tuple) else next(arrays)


def _encode(tree: InfoTree) -> Any:
    return list(map(_encode, tree)) if isinstance(tree, tuple) else vars(tree)


def _decode(data: Any) -> InfoTree:
    if isinstance(data, list):
        return tuple(map(_decode, data))
    return TensorInfo(data["name"], tuple(data["shape"]), data["dtype"])


@dataclass(frozen=True)
class Interface:
    """The parameters of a function, by name and by tree, and the tree of its result."""

    names: tuple[str, ...]
    params: tuple[InfoTree, ...]
    result: InfoTree

    def to_json(self) -> Any:
        return [self.names, _encode(self.params), _encode(self.result)]

    @staticmethod
    def from_json(data: Any) -> "Interface":
        return Interface(tuple(data[0]), _decode(data[1]), _decode(data[2]))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in reversed(list(enumerate(self.names)))}

    def _expected(self) -> str:
        return f"the inputs are {', '.join(map(str, tensors_of(self.params))) or 'none'}"

    def position_of(self, name: str) -> int:
        if name not in self._positions:
            raise TVMTypeError(f"there is no input named {name!r}; {self._expected()}")
        return self._positions[name]

    def in_order(self, args: Sequence[Any], named: Mapping[str, Any]) -> tuple[Any, ...]:
        """Return a value for each parameter. As in TVM, those by position fill the places that names leave."""
        given = {self.position_of(name): value for name, value in named.items()}
        free = [position for position in range(len(self.names)) if position not in given]
        if len(args) > len(free):
            raise TVMTypeError(f"expected {len(self.names)} inputs, got {len(args) + len(named)}; {self._expected()}")
        if len(args) < len(free):
            missing = ", ".join(repr(self.names[position]) for position in free[len(args) :])
            raise TVMTypeError(f"missing input {missing}; {self._expected()}")
        given.update(zip(free, args))
        return tuple(given[position] for position in range(len(self.names)))

    def arrays(self, values: Sequence[Any]) -> tuple[numpy.ndarray, ...]:
        """Return the tensors of a value for each parameter, as contiguous arrays of the right dtypes and ranks."""
        return tuple(array for name, *pair in zip(self.names, self.params, values) for array in convert(name, *pair))


def convert(name: str, tree: InfoTree, value: Any) -> list[numpy.ndarray]:
    if not isinstance(tree, tuple):
        return [_as_array(tree, value)]
    is_tuple = isinstance(value, Sequence) and not isinstance(value, str | bytes)
    if not is_tuple or len(value) != len(tree):
        given = f"one of {len(value)}" if is_tuple else type(value).__name__
        raise TVMTypeError(f"the input {name!r} must be a tuple of {len(tree)} values, got {given}")
    return [array for i, pair in enumerate(zip(tree, value)) for array in convert(f"{name}.{i}", *pair)]


def cast_to(info: TensorInfo, value: Any) -> numpy.ndarray:
    """Return numbers, lists or any array in the dtype of `info`. Only a float dtype may round them."""
    dtype = numpy_dtype(info.dtype)
    if not isinstance(value, int | float | list | tuple | numpy.ndarray):
        source = read_array(value)
        if source.element_type != info.dtype:
            _check_castable(info, source.element_type)
        value = as_numpy(source)
    if not isinstance(value, numpy.ndarray) or value.dtype != dtype:
        _check_castable(info, info.dtype)
    return exact_array(value, dtype, f"the input {info}")


def _check_castable(info: TensorInfo, dtype: str) -> None:
    if not is_in_numpy(dtype) and numpy_dtype(dtype) == STORED_AS[dtype]:
        raise TVMTypeError(f"the input {info} needs a cast, which for {dtype} needs the package ml_dtypes")


def _as_array(info: TensorInfo, value: Any) -> numpy.ndarray:
    if isinstance(value, int | float | list | tuple):
        array = cast_to(info, value)
    else:
        try:
            array = numpy.asarray(value) if isinstance(value, numpy.generic) else as_numpy(value)
        except TVMError as error:
            raise TVMTypeError(f"the input {info} needs an array: {error}") from None
    if array.dtype != numpy_dtype(info.dtype):
        raise TVMTypeError(f"the input {info.name!r} must have the dtype {info.dtype}, got {array.dtype}; it is {info}")
    if array.ndim != len(info.shape):
        raise TVMValueError(
            f"the input {info.name!r} must have rank {len(info.shape)}, got the shape {array.shape}; it is {info}"
        )
    return numpy.require(array, requirements=["C", "A", "E"])

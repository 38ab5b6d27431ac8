"""What a compiled function takes and gives, and the conversion of a caller's arguments to that."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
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


InfoTree = TensorInfo | tuple["InfoTree", ...]
SEEDS = TensorInfo("seeds", (2,), "uint64")


def call_seeds() -> Iterator[numpy.ndarray]:
    """Return the `SEEDS` of one call after another, as `random.of_call` defines them. Threads may share it."""
    return map(lambda calls: numpy.array([int.from_bytes(os.urandom(8)), calls], "uint64"), count())  # noqa: C417


def numpy_dtype(name: str) -> numpy.dtype:
    """Return the type that holds elements of `name`. For bfloat16 that comes from ml_dtypes, or else is uint16."""
    return STORED_AS[name] if STORED_AS[name].name == name else as_numpy(empty((0,), name)).dtype


def leaves(tree: object) -> list[Any]:
    """Return what nested tuples hold, from left to right."""
    return [leaf for item in tree for leaf in leaves(item)] if isinstance(tree, tuple) else [tree]


def nest(tree: InfoTree, items: Iterator[object], make_tuple: Callable[[list[object]], object] = tuple) -> Any:
    """Undo `leaves`: return the next `items` in the tuples that `tree` has."""
    if isinstance(tree, tuple):
        return make_tuple([nest(part, items, make_tuple) for part in tree])
    return next(items)


def _encode(tree: InfoTree) -> object:
    return list(map(_encode, tree)) if isinstance(tree, tuple) else vars(tree)


def _decode(data: Any) -> Any:
    if isinstance(data, list):
        return tuple(map(_decode, data))
    return TensorInfo(data["name"], tuple(data["shape"]), data["dtype"])


@dataclass(frozen=True)
class Interface:
    """The names and the tensors of the parameters of a function, and the tensors of its result."""

    names: tuple[str, ...]
    params: tuple[InfoTree, ...]
    result: InfoTree
    # Whether it draws random numbers. Then `SEEDS` follow the parameters, and no caller sees them.
    takes_seeds: bool = False
    # For each cache that can grow in place: the positions of its input and of its output, and its axis.
    caches: Sequence[tuple[int, int, int]] = ()
    # Tensors of fixed shapes that each call passes to the next. They follow both the parameters, before any seeds, and
    # the results. Their initial values are the executable's last arrays.
    state: tuple[TensorInfo, ...] = ()

    def to_json(self) -> object:
        tensors = _encode(self.params), _encode(self.result)
        return [self.names, *tensors, self.takes_seeds, self.caches, _encode(self.state)]

    @staticmethod
    def from_json(data: Any) -> "Interface":
        return Interface(tuple(data[0]), _decode(data[1]), _decode(data[2]), *data[3:5], *map(_decode, data[5:]))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in reversed(list(enumerate(self.names)))}

    @cached_property
    def output_keys(self) -> list[str]:
        """The names of the outputs. Where several have one name, each gets its position after a colon."""
        names = [info.name for info in leaves(self.result)]
        counts = Counter(names)
        return [name if counts[name] == 1 else f"{name}:{position}" for position, name in enumerate(names)]

    def _expected(self) -> str:
        return f"the inputs are {', '.join(map(str, leaves(self.params))) or 'none'}"

    def position_of(self, name: str) -> int:
        if name not in self._positions:
            raise TVMTypeError(f"there is no input named {name!r}; {self._expected()}")
        return self._positions[name]

    def in_order(self, args: Sequence[object], named: Mapping[str, object]) -> tuple[object, ...]:
        """Return a value for each parameter. As in TVM, those by position fill the places that names leave."""
        if not args and len(named) == len(self.names) and named.keys() == self._positions.keys():
            return tuple(map(named.__getitem__, self.names))
        given = {self.position_of(name): value for name, value in named.items()}
        free = [position for position in range(len(self.names)) if position not in given]
        if len(args) > len(free):
            raise TVMTypeError(f"expected {len(self.names)} inputs, got {len(args) + len(named)}; {self._expected()}")
        if len(args) < len(free):
            missing = ", ".join(repr(self.names[position]) for position in free[len(args) :])
            raise TVMTypeError(f"missing input {missing}; {self._expected()}")
        given.update(zip(free, args))
        return tuple(given[position] for position in range(len(self.names)))

    def arrays(self, values: Sequence[Any], fits: Callable[[int, object], bool] | None = None) -> tuple[Any, ...]:
        """Return the tensors of a value for each parameter, as contiguous arrays of the right dtypes and ranks.

        A value that `fits` its position among them stays as it is.
        """
        arrays: list[numpy.ndarray] = []
        for name, tree, value in zip(self.names, self.params, values):
            is_ready = fits and not isinstance(tree, tuple) and fits(len(arrays), value)
            arrays += [value] if is_ready else convert(name, tree, value)
        return tuple(arrays)

    def checked(self, args: Sequence[object], named: Mapping[str, object]) -> tuple[object, ...]:
        """Return a value for each parameter, made of such arrays."""
        return nest(self.params, iter(self.arrays(self.in_order(args, named))))


def convert(name: str, tree: InfoTree, value: object) -> list[numpy.ndarray]:
    if not isinstance(tree, tuple):
        return [_as_array(tree, value)]
    if not isinstance(value, Sequence) or isinstance(value, str | bytes):
        raise TVMTypeError(f"the input {name!r} must be a tuple of {len(tree)} values, got {type(value).__name__}")
    if len(value) != len(tree):
        raise TVMTypeError(f"the input {name!r} must be a tuple of {len(tree)} values, got one of {len(value)}")
    return [array for i, pair in enumerate(zip(tree, value)) for array in convert(f"{name}.{i}", *pair)]


def cast_to(info: TensorInfo, value: object) -> numpy.ndarray:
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


def _as_array(info: TensorInfo, value: object) -> numpy.ndarray:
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

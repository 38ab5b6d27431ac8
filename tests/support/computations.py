"""Random computations, each with its result from NumPy.

Values are small whole numbers, so every order of a reduction gives one result, in floats too.
"""

from dataclasses import dataclass

import numpy as np

from tvmlite import te, tir

SIZES = (0, 1, 1, 2, 3, 4, 5, 7, 8, 13, 16, 17, 33)


@dataclass
class Size:
    """A size as the definition has it, which may be a variable, and as it is at run time."""

    declared: object
    value: int


@dataclass
class Value:
    tensor: te.Tensor
    shape: list[Size]
    array: np.ndarray


class OnTensors:
    """The operations that a drawn formula uses, on expressions."""

    where = staticmethod(te.if_then_else)
    minimum, maximum = staticmethod(te.min), staticmethod(te.max)

    @staticmethod
    def size(size):
        return size.declared

    @staticmethod
    def read(value, indices):
        return value.tensor(*indices)

    @staticmethod
    def cast(x, dtype):
        return tir.const(x, dtype) if isinstance(x, int) else x.astype(dtype)


class OnArrays:
    """The same operations, on NumPy arrays that span all iterations."""

    where, minimum, maximum = staticmethod(np.where), staticmethod(np.minimum), staticmethod(np.maximum)

    @staticmethod
    def size(size):
        return size.value

    @staticmethod
    def read(value, indices):
        # A read out of range is always under a guard that discards it.
        if not value.array.size:
            return np.zeros((), value.array.dtype)
        return value.array[tuple(np.clip(index, 0, size - 1) for index, size in zip(indices, value.array.shape))]

    @staticmethod
    def cast(x, dtype):
        return np.asarray(x).astype(dtype)


def _argmax_pair(x, y):
    keep = te.any(x[1] > y[1], te.all(x[1] == y[1], x[0] <= y[0]))
    return tir.Select(keep, x[0], y[0]), tir.Select(keep, x[1], y[1])


ARGMAX = te.comm_reducer(_argmax_pair, lambda index, value: (tir.const(99, index), tir.const(-99, value)))


class Computation:
    """Up to four stages over up to two inputs: maps, stencils with padding, gathers and reductions."""

    def __init__(self, random):
        self.random, self.rng = random, np.random.default_rng(random.randrange(2**32))
        self.dtype = random.choice(["int32", "int32", "float32", "float32", "int64", "int16"])
        self.sizes = [self._size(n) for n in range(3)]
        self.inputs = [self._input(f"in{n}") for n in range(random.randint(1, 2))]
        self.values = list(self.inputs)
        # The stages whose reduction ranges depend on a data axis.
        self.triangular = set()
        for n in range(random.randint(1, 4)):
            self.values += (self._reduction if random.random() < 0.45 else self._map)(f"s{n}")
        self.outputs = self.values[-1:]
        if len(self.values) > len(self.inputs) + 1 and random.random() < 0.15:
            self.outputs.append(random.choice(self.values[len(self.inputs) : -1]))

    @property
    def symbols(self):
        return [size for size in self.sizes if not isinstance(size.declared, int)]

    def _size(self, number):
        value = self.random.choice(SIZES)
        declare = self.random.choice([None, None, None, te.var, te.size_var])
        return Size(value if declare is None else declare(f"n{number}"), value)

    def _shape(self):
        return [self.random.choice(self.sizes) for _ in range(self.random.choice([0, 1, 1, 2, 2, 2, 2, 3]))]

    def _input(self, name):
        shape = self._shape()
        array = self.rng.integers(-4, 5, [size.value for size in shape]).astype(self.dtype)
        return Value(te.placeholder([size.declared for size in shape], self.dtype, name), shape, array)

    def _index(self, size, extents, may_gather):
        """Return f(operations, axes) for one subscript, and whether it is sure to be in range."""
        random = self.random
        if not extents:
            return (lambda on, axes: 0), False
        same = [axis for axis, extent in enumerate(extents) if extent is size]
        a, b = random.randrange(len(extents)), random.randrange(len(extents))
        step, shift = random.randint(1, 3), random.randint(-2, 2)
        if same and random.random() < 0.65:
            a = random.choice(same)
            return random.choice([lambda on, axes: axes[a]] * 5 + [lambda on, axes: on.size(size) - 1 - axes[a]]), True
        forms = [
            lambda on, axes: axes[a] + shift,
            lambda on, axes: axes[a] * step + shift,
            lambda on, axes: axes[a] * step + axes[b] + shift,
            lambda on, axes: axes[a] - axes[b],
            lambda on, axes: (axes[a] + shift) // step,
            lambda on, axes: (axes[a] + axes[b] * 3) % (step + 2),
            lambda on, axes: on.maximum(on.minimum(axes[a] + shift, on.size(size) - 1), 0),
        ]
        if may_gather and random.random() < 0.2:
            read = self._read(extents, may_gather=False)
            return (lambda on, axes: on.cast(read(on, axes), "int32") + 1), False
        return random.choice(forms), False

    def _read(self, extents, may_gather=True):
        """Return f(operations, axes) for an element of an earlier tensor, or a padding value outside it."""
        value = self.random.choice([*self.values, *self.values[-1:] * 3])
        subscripts = [self._index(size, extents, may_gather) for size in value.shape]
        padding = self.random.randint(-2, 2)

        def read(on, axes):
            indices = [index(on, axes) for index, _ in subscripts]
            element, inside = on.cast(on.read(value, indices), self.dtype), True
            for index, (_, is_safe), size in zip(indices, subscripts, value.shape):
                if not is_safe:
                    inside = inside & (index >= 0) & (index < on.size(size))
            return element if inside is True else on.where(inside, element, on.cast(padding, self.dtype))

        return read

    def _formula(self, extents):
        x, y, dtype = self._read(extents), self._read(extents), self.dtype
        axis = self.random.randrange(len(extents)) if extents else None
        combine = self.random.choice([
            lambda on, axes: x(on, axes),
            lambda on, axes: x(on, axes) + y(on, axes),
            lambda on, axes: x(on, axes) * y(on, axes),
            lambda on, axes: on.maximum(x(on, axes), y(on, axes)),
            lambda on, axes: on.where(x(on, axes) > 0, y(on, axes), on.cast(1, dtype)),
            lambda on, axes: x(on, axes) - on.cast(1 if axis is None else axes[axis] % 5, dtype),
        ])  # fmt: skip
        is_bounded = all(np.abs(value.array).max(initial=0) < 10 for value in self.values)
        if is_bounded:
            return combine
        return lambda on, axes: on.maximum(on.minimum(x(on, axes), on.cast(9, dtype)), on.cast(-9, dtype))

    def _map(self, name):
        shape = self._shape() if self.random.random() < 0.5 else list(self.values[-1].shape)
        formulas = [self._formula(shape) for _ in range(self.random.choice([1, 1, 1, 1, 2]))]
        tensors = te.compute([size.declared for size in shape], lambda *i: [f(OnTensors, i) for f in formulas], name)
        sizes = [size.value for size in shape]
        arrays = [np.broadcast_to(formula(OnArrays, np.indices(sizes)), sizes) for formula in formulas]
        return self._values(tensors, shape, arrays)

    def _values(self, tensors, shape, arrays):
        tensors = tensors if isinstance(tensors, tuple) else [tensors]
        return [Value(tensor, shape, np.array(array, tensor.dtype)) for tensor, array in zip(tensors, arrays)]

    def _reduction(self, name):
        random, shape = self.random, self._shape()[:2]
        reduced = [random.choice(self.sizes) for _ in range(random.choice([1, 1, 2]))]
        kind, term = random.choice(["sum", "sum", "sum", "max", "argmax"]), self._formula([*shape, *reduced])
        begin = random.choice([0, 0, 0, 1])
        is_triangular = bool(shape) and random.random() < 0.1
        keep = random.choice([None] * 4 + [lambda on, axes: axes[-1] % 3 != 1, lambda on, axes: term(on, axes) != 2])
        start = self._read(shape) if kind == "max" or (kind == "sum" and random.random() < 0.15) else None

        def element(*index):
            ends = [size.declared for size in reduced]
            if is_triangular:
                ends[0] = te.min(ends[0], index[0] + 1)
            loops = [te.reduce_axis((begin, end), f"k{n}") for n, end in enumerate(ends)]
            axes = [*index, *(loop.var for loop in loops)]
            value, where = term(OnTensors, axes), keep and keep(OnTensors, axes)
            if kind == "argmax":
                return ARGMAX((axes[-1], value), axis=loops, where=where)
            return getattr(te, kind)(value, axis=loops, where=where, init=start and start(OnTensors, index))

        tensors = te.compute([size.declared for size in shape], element, name)
        if is_triangular:
            self.triangular.add(name)
        sizes, over = [size.value for size in (*shape, *reduced)], tuple(range(len(shape), len(shape) + len(reduced)))
        axes = np.indices(sizes)
        terms = np.broadcast_to(term(OnArrays, axes), sizes).astype("int64")
        counts = np.all([axes[n] >= begin for n in over], axis=0) & (True if keep is None else keep(OnArrays, axes))
        if is_triangular:
            counts &= axes[over[0]] <= axes[0]
        first = 0 if start is None else start(OnArrays, np.indices(sizes[: len(shape)]))
        if kind == "sum":
            return self._values(tensors, shape, [terms.sum(over, where=counts) + first])
        if kind == "max":
            return self._values(tensors, shape, [np.maximum(terms.max(over, where=counts, initial=-(10**6)), first)])
        best = terms.max(over, where=counts, initial=-99, keepdims=True)
        return self._values(
            tensors, shape, [axes[-1].min(over, where=counts & (terms == best), initial=99), best.squeeze(over)]
        )

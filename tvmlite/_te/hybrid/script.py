"""Hybrid scripts: functions of loops that run as Python on arrays, and declare an operation on tensors."""

import builtins
import inspect
from collections.abc import Callable, Iterator
from functools import reduce, wraps
from types import FunctionType
from typing import Any

import numpy

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.protocols import ExprProxy
from tvmlite._te.hybrid.expressions import CASTS, LOOPS, threads_of_block
from tvmlite._te.hybrid.statements import declare_operation
from tvmlite._te.tensor import Tensor


def _zeros(shape: Any, dtype: str = "float32", scope: str = "global") -> numpy.ndarray:
    return numpy.zeros(shape, dtype)


def _extreme(plain: Callable[..., Any], propagating_nan: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def function(*values: Any) -> Any:
        return reduce(propagating_nan, values) if any(value != value for value in values) else plain(*values)

    return function


def _round(x: Any) -> Any:
    """Round halves away from zero, as compiled code does."""
    if not isinstance(x, float | numpy.floating):
        return x
    whole = numpy.trunc(x)
    return whole + numpy.sign(x) if abs(x - whole) >= 0.5 else whole


def _popcount(x: Any) -> Any:
    literal_bits = 32 if -(2**31) <= int(x) < 2**31 else 64
    bits = 8 * x.itemsize if isinstance(x, numpy.generic) else literal_bits
    return type(x)((int(x) % 2**bits).bit_count())


def _cast(dtype: str) -> Callable[[Any], Any]:
    def function(x: Any) -> Any:
        if "int" in dtype and isinstance(x, float | numpy.floating):
            limits = numpy.iinfo(dtype)
            return numpy.dtype(dtype).type(0 if x != x else int(min(max(float(x), limits.min), limits.max)))
        return numpy.asarray(x).astype(dtype)[()]

    return function


# What the built-in names of a script mean when it runs as Python.
PYTHON_NAMES: dict[str, object] = {
    **dict.fromkeys(LOOPS, range),
    "bind": lambda tag, extent: range(extent),
    "max_num_threads": threads_of_block,
    **{dtype: _cast(dtype) for dtype in CASTS},
    **{name: getattr(numpy, name) for name in ("sqrt", "log", "exp", "tanh", "power")},
    "output_tensor": _zeros,
    "allocate": _zeros,
    "len": builtins.len,
    "abs": builtins.abs,
    "min": _extreme(builtins.min, numpy.minimum),
    "max": _extreme(builtins.max, numpy.maximum),
    "rsqrt": lambda x: 1 / numpy.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + numpy.exp(-x)),
    "popcount": _popcount,
    "round": _round,
    "ceil_div": lambda a, b: a // b + (a % b != 0),
    "likely": lambda condition: condition,
}


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def script(pyfunc: Callable[..., object]) -> Callable[..., Any]:
    """Make a function of loops run as Python on NumPy arrays, and declare its result on tensors.

    The function may use these without importing them: `output_tensor(shape, dtype)`, `allocate(shape, dtype)`; the
    loops `range`, `unroll`, `parallel`, `vectorize`, `const_range` and `bind`; `sqrt` and other math; casts such as
    `int64`.
    """
    if not isinstance(pyfunc, FunctionType):
        raise TVMTypeError(f"hybrid.script decorates a function, got {type(pyfunc).__name__}")
    signature = inspect.signature(pyfunc)

    @wraps(pyfunc)
    def hybrid(*args: object, **kwargs: object) -> Any:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TVMTypeError(f"hybrid script {pyfunc.__name__!r}: {error}") from None
        bound.apply_defaults()
        values = list(_leaves([*bound.arguments.values()]))
        if not any(isinstance(value, Tensor | PrimExpr | ExprProxy) for value in values):
            # A copy with other globals, since changing the module's own would show in other threads.
            names = {**pyfunc.__globals__, **PYTHON_NAMES}
            return FunctionType(pyfunc.__code__, names, closure=pyfunc.__closure__)(*bound.args, **bound.kwargs)
        if any(isinstance(value, numpy.ndarray) for value in values):
            raise TVMValueError(f"hybrid script {pyfunc.__name__!r} takes either arrays or tensors, got both")
        return declare_operation(pyfunc, bound.arguments)

    hybrid._hybrid_source = pyfunc  # type: ignore[attr-defined]
    return hybrid

"""The arguments to time a kernel on: the user's samples where they matter, and made-up arrays elsewhere."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.arith.indices import constant
from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._core.ir.expr import IntImm, PrimExpr, ProducerLoad, Var
from tvmlite._core.ir.operators import as_index
from tvmlite._core.ir.walk import collect, substitute
from tvmlite._deploy.vm.interface import TensorInfo, convert
from tvmlite._te.operations import ComputeOp, PlaceholderOp
from tvmlite._te.tensor import Tensor, post_order_ops
from tvmlite._tuning.request import MissingSamples
from tvmlite._tuning.trials import Argument, MadeUp

# The value of each size or scalar that is known.
Sizes = dict[Var, Any]


def ask_for(reasons: Mapping[str, str]) -> TVMValueError:
    """Return the error that names the inputs that need a sample, each with its reason."""
    wanted = "; ".join(f"{name!r}, {reason}" for name, reason in reasons.items())
    example = ", ".join(f"{name!r}: ..." for name in reasons)
    return MissingSamples(f"tuning needs a sample of {wanted}. Pass samples={{{example}}}")


def deciding_inputs(outputs: Sequence[Tensor]) -> set[Tensor]:
    """Return the placeholders whose values become indices or the ranges of reductions."""
    computes = [op for op in post_order_ops([output.op for output in outputs]) if isinstance(op, ComputeOp)]
    places = [index for op in computes for load in collect(op.body, ProducerLoad) for index in load.indices]
    places += [bound for op in computes for axis in op.reduce_axis for bound in (axis.dom.min, axis.dom.extent)]
    sources = post_order_ops([load.producer.op for load in collect(places, ProducerLoad)])
    return {op.output(0) for op in sources if isinstance(op, PlaceholderOp)}


def bind_sizes(shape: Iterable[object], sample_shape: Iterable[int], sizes: Sizes) -> None:
    """Note what a sample says of the variables that are whole dimensions."""
    for size, value in zip(shape, sample_shape):
        if isinstance(size, Var):
            sizes.setdefault(size, value)


def evaluated(shape: Iterable[PrimExpr], sizes: Sizes) -> tuple[int, ...] | None:
    """Return a shape as numbers, if `sizes` decide it."""
    values = {size: as_index(value) for size, value in sizes.items() if isinstance(value, int)}
    numbers = [constant(Analyzer().simplify(substitute(size, values))) for size in shape]
    return None if None in numbers else tuple(number or 0 for number in numbers)


def _by_argument(args: Sequence[Tensor | Var], samples: Mapping[Any, object]) -> dict[Any, Any]:
    inputs = [arg for arg in args if isinstance(arg, Var) or isinstance(arg.op, PlaceholderOp)]
    found = {}
    for key, value in samples.items():
        matches = [arg for arg in inputs if (arg.name == key if isinstance(key, str) else arg is key)]
        if len(matches) != 1:
            name, names = getattr(key, "name", key), [arg.name for arg in inputs]
            if matches:
                raise TVMValueError(f"several inputs are named {name!r}: use each itself as the key of its sample")
            raise TVMValueError(f"samples has {name!r}, which is not among the inputs {names}")
        found[matches[0]] = value
    return found


def _sample_of(tensor: Tensor, value: object) -> Any:
    shape = tuple(size.value if isinstance(size, IntImm) else str(size) for size in tensor.shape)
    try:
        return convert(tensor.name, TensorInfo(tensor.name, shape, tensor.dtype), value)[0]
    except TVMError as error:
        raise TVMValueError(f"samples: {error}") from None


def arguments_for(args: Sequence[Tensor | Var], samples: Mapping[Any, object]) -> list[Argument]:
    """Return a value for each of a kernel's `args`, or ask for the samples that are missing."""
    given, sizes = _by_argument(args, samples), Sizes()
    tensors = [arg for arg in args if isinstance(arg, Tensor)]
    for key, value in given.items():
        if isinstance(key, Tensor):
            given[key] = array = _sample_of(key, value)
            bind_sizes(key.shape, array.shape, sizes)
        elif isinstance(value, Real) and key.type.is_float:
            sizes[key] = float(value)
        elif isinstance(value, Integral):
            sizes[key] = int(value)
        else:
            raise TVMTypeError(f"the sample of {key.name!r} must be a number of type {key.dtype}, got {value!r}")
    shapes, deciding = {tensor: evaluated(tensor.shape, sizes) for tensor in tensors}, deciding_inputs(tensors)
    missing, open_sizes = {}, set[Var]()
    for tensor in (tensor for tensor in tensors if isinstance(tensor.op, PlaceholderOp) and tensor not in given):
        if tensor in deciding:
            missing[tensor.name] = "whose values decide the work"
        elif shapes[tensor] is None:
            missing[tensor.name] = f"whose shape is {tensor.shape}"
        open_sizes.update(size for size in tensor.shape if isinstance(size, Var))
    for variable in (arg for arg in args if isinstance(arg, Var) and arg not in sizes and arg not in open_sizes):
        missing[variable.name] = "which is a variable"
    if missing:
        raise ask_for(missing)
    made_up = {tensor: MadeUp(shape or (), tensor.dtype) for tensor, shape in shapes.items()}
    values: dict[Any, Any] = made_up | given | sizes
    return [values[arg] for arg in args]

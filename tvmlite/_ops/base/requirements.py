"""How a definition states its conditions, and how its errors come to name the operator and the shapes."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, cached_property, wraps
from typing import Any, TypeVar

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.expr import IntImm, PrimExpr, Var
from tvmlite._core.ir.intrinsics import checked, message
from tvmlite._core.ir.node import reads_memory
from tvmlite._core.ir.operators import as_condition
from tvmlite._te.declare import compute
from tvmlite._te.tensor import Tensor, TensorSlice

Decorated = TypeVar("Decorated", bound=Callable[..., Any])
_SHAPES_SHOWN = 6


@dataclass
class _RunningCall:
    """The operator call whose definition is running."""

    name: str
    tensors: list[Tensor]
    # Whether a scalar argument is an element of a tensor, at an index that nobody has checked.
    reads_elements: bool
    requirements: list[tuple[PrimExpr, PrimExpr]] = field(default_factory=list)

    @cached_property
    def analyzer(self) -> Analyzer:
        known = Analyzer()
        for tensor in self.tensors:
            for extent in tensor.shape:
                if type(extent) is Var:
                    known.assume(extent >= 0)
        return known


_current: ContextVar[_RunningCall | None] = ContextVar("the running call of an operator", default=None)


def definition(name: str) -> Callable[[Decorated], Decorated]:
    """Let the decorated function call `require`, and report its errors under `name`, without registering it."""

    def decorate(function: Decorated) -> Decorated:
        # Most definitions are never called, and reading a signature is slow.
        get_parameters = cache(lambda: inspect.signature(function).parameters)

        @wraps(function)
        def apply(*args: object, **kwargs: object) -> object:
            if _current.get() is not None:
                return function(*args, **kwargs)
            parameters = get_parameters()
            given = dict(zip(parameters, args)) | kwargs
            tensors = [t for key in parameters if key in given for t in _tensors_in(name, parameters[key], given[key])]
            call = _RunningCall(name, tensors, _reads_elements(list(given.values())))
            token = _current.set(call)
            try:
                return _finish(function(*args, **kwargs), call)
            except TVMTypeError as error:
                dtypes = _listed(dict.fromkeys(tensor.dtype for tensor in call.tensors))
                raise TVMTypeError(f"{name}: {error}" + (f"; the inputs are {dtypes}" if dtypes else "")) from None
            except TVMValueError as error:
                # An error from a lower layer, such as an unknown dtype, does not name the operator yet.
                raise error if str(error).startswith(f"{name}: ") else refuse("{0}", error) from None
            finally:
                _current.reset(token)

        return apply  # type: ignore[return-value]

    return decorate


def _tensors_in(name: str, parameter: inspect.Parameter, value: object) -> list[Tensor]:
    """Return the tensors that an argument holds, and refuse anything else where only tensors will do."""
    kind, items = parameter.annotation, [value]
    if kind == Sequence[Tensor]:
        if not (isinstance(value, list | tuple) and value):
            raise TVMTypeError(f"{name}: {parameter.name} must be a list of at least one tensor, got {value!r}")
        items = list(value)
    is_required = kind in (Tensor, Sequence[Tensor]) or (kind == Tensor | None and value is not None)
    for item in items:
        if is_required and not isinstance(item, Tensor):
            raise TVMTypeError(f"{name}: {parameter.name} takes a te.Tensor, got {type(item).__name__}")
    return [item for item in items if isinstance(item, Tensor)]


def _reads_elements(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_reads_elements, value))
    return isinstance(value, TensorSlice) or (isinstance(value, PrimExpr) and reads_memory(value))


def _finish(result: object, call: _RunningCall) -> object:
    """Return `result` with the requirements attached, to stages that are the operator's own."""

    def own(tensor: object) -> object:
        if not isinstance(tensor, Tensor):
            return tensor
        if any(tensor is given for given in call.tensors):
            source = tensor
            tensor = compute(source.shape, lambda *index: source[index], name="T_identity")
        tensor.op.requirements = list(call.requirements)
        return tensor

    return [own(item) for item in result] if isinstance(result, list | tuple) else own(result)


def choose(what: str, given: object, options: Iterable[str]) -> None:
    """Refuse an attribute that is none of the `options`."""
    if given not in list(options):
        raise refuse("{0} must be one of {1}, got {2}", what, ", ".join(map(repr, options)), repr(given))


def _listed(texts: Iterable[str]) -> str:
    *most, last = list(texts) or [""]
    return f"{', '.join(most)} and {last}" if most else last


def _explain(template: str, values: Sequence[object], show_size: Callable[[PrimExpr], str], escape: bool) -> str:
    """Return the whole text of an error: the operator, the filled template, and the shapes of the inputs."""

    def show(value: object) -> str:
        if isinstance(value, list | tuple):
            return f"({', '.join(map(show, value))}{',' if len(value) == 1 else ''})"
        if isinstance(value, PrimExpr):
            return str(value.value) if isinstance(value, IntImm) else show_size(value)
        return str(value).replace("{", "{{").replace("}", "}}") if escape else str(value)

    text = template.format(*map(show, values)) if values else show(template)
    call = _current.get()
    if call is None:
        return text
    shapes = [show(tensor.shape) for tensor in call.tensors[:_SHAPES_SHOWN]]
    if len(call.tensors) > _SHAPES_SHOWN:
        shapes.append("others")
    subject = "the input has shape" if len(shapes) == 1 else "the inputs have shapes"
    return f"{show(call.name)}: {text}" + (f"; {subject} {_listed(shapes)}" if shapes else "")


def refuse(template: str, *values: object) -> TVMValueError:
    """Return an error that names the operator being defined and the shapes of its inputs."""
    return TVMValueError(_explain(template, values, str, escape=False))


def analyzer() -> Analyzer:
    """Return an analyzer that knows that the sizes of the operator's inputs are not negative."""
    call = _current.get()
    return Analyzer() if call is None else call.analyzer


def require(condition: PrimExpr | bool, template: str, *values: object) -> None:
    """State a condition on sizes. It is checked now if that is possible, and else before the kernel's loops.

    `template` has {0}, {1} and so on for the `values`: sizes, sequences of sizes, or text.
    """
    test = as_condition(condition)
    if not isinstance(test, IntImm):
        test = analyzer().simplify(test)
    if isinstance(test, IntImm):
        if not test.value:
            raise refuse(template, *values)
        return
    call = _current.get()
    assert call is not None, "require belongs in the definition of an operator"
    if any(test is known for known, _ in call.requirements):
        return
    call.requirements.append((test, _run_time_message(template, values)))


def check(value: PrimExpr | float, condition: PrimExpr | bool, template: str, *values: object) -> PrimExpr:
    """Return `value` under a condition on data, which is checked where the value is computed."""
    return checked(condition, _run_time_message(template, values), value)


def _run_time_message(template: str, values: Sequence[object]) -> PrimExpr:
    symbolic: dict[PrimExpr, int] = {}
    text = _explain(template, values, lambda size: f"{{{symbolic.setdefault(size, len(symbolic))}}}", escape=True)
    return message(text, *symbolic)


def in_bounds_attrs() -> dict[str, bool]:
    """Return the attributes of a stage whose accesses are in bounds once the requirements hold."""
    call = _current.get()
    return {} if call is not None and call.reads_elements else {"in_bounds": True}

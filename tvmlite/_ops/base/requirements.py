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

Definition = TypeVar("Definition", bound=Callable[..., Any])
_SHAPES_SHOWN = 6


@dataclass
class _Application:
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


_current: ContextVar[_Application | None] = ContextVar("operator application", default=None)


def definition(name: str) -> Callable[[Definition], Definition]:
    """Let the decorated function call `require`, and report its errors under `name`, without registering it."""

    def decorate(function: Definition) -> Definition:
        # Most definitions are never called, and reading a signature is slow.
        get_parameters = cache(lambda: inspect.signature(function).parameters)

        @wraps(function)
        def apply(*args: Any, **kwargs: Any) -> Any:
            if _current.get() is not None:
                return function(*args, **kwargs)
            parameters = get_parameters()
            given = dict(zip(parameters, args)) | kwargs
            tensors = [t for key in parameters if key in given for t in _tensors_in(name, parameters[key], given[key])]
            application = _Application(name, tensors, _reads_elements(list(given.values())))
            token = _current.set(application)
            try:
                return _finish(function(*args, **kwargs), application)
            except TVMTypeError as error:
                dtypes = _listed(dict.fromkeys(tensor.dtype for tensor in application.tensors))
                raise TVMTypeError(f"{name}: {error}" + (f"; the inputs are {dtypes}" if dtypes else "")) from None
            except TVMValueError as error:
                # An error from a lower layer, such as an unknown dtype, does not name the operator yet.
                raise error if str(error).startswith(f"{name}: ") else refuse("{0}", error) from None
            finally:
                _current.reset(token)

        return apply  # type: ignore[return-value]

    return decorate


def named(function: Definition, name: str, doc: str) -> Definition:
    """Return a function that another has made, with the name and the docstring that `help` shows."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _tensors_in(name: str, parameter: inspect.Parameter, value: Any) -> list[Tensor]:
    """Return the tensors that an argument holds, and refuse anything else where only tensors will do."""
    kind = parameter.annotation
    is_list = kind == Sequence[Tensor]
    if is_list and not (isinstance(value, list | tuple) and value):
        raise TVMTypeError(f"{name}: {parameter.name} must be a list of at least one tensor, got {value!r}")
    items = value if is_list else [value]
    for item in items:
        if not isinstance(item, Tensor) and (is_list or kind is Tensor or (kind == Tensor | None and item is not None)):
            raise TVMTypeError(f"{name}: {parameter.name} takes a te.Tensor, got {type(item).__name__}")
    return [item for item in items if isinstance(item, Tensor)]


def _reads_elements(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_reads_elements, value))
    return isinstance(value, TensorSlice) or (isinstance(value, PrimExpr) and reads_memory(value))


def _finish(result: Any, application: _Application) -> Any:
    """Return `result` with the requirements attached, to stages that are the operator's own."""

    def own(tensor: Any) -> Any:
        if not isinstance(tensor, Tensor):
            return tensor
        if any(tensor is given for given in application.tensors):
            source = tensor
            tensor = compute(source.shape, lambda *index: source[index], name="T_identity")
        tensor.op.requirements = list(application.requirements)
        return tensor

    return [own(item) for item in result] if isinstance(result, list | tuple) else own(result)


def choose(what: str, given: Any, options: Iterable[Any]) -> None:
    """Refuse an attribute that is none of the `options`."""
    if given not in list(options):
        raise refuse("{0} must be one of {1}, got {2}", what, ", ".join(map(repr, options)), repr(given))


def _listed(texts: Iterable[str]) -> str:
    *most, last = list(texts) or [""]
    return f"{', '.join(most)} and {last}" if most else last


def _explain(template: str, values: Sequence[Any], show_size: Callable[[PrimExpr], str], escape: bool) -> str:
    """Return the whole text of an error: the operator, the filled template, and the shapes of the inputs."""

    def show(value: Any) -> str:
        if isinstance(value, list | tuple):
            return f"({', '.join(map(show, value))}{',' if len(value) == 1 else ''})"
        if isinstance(value, PrimExpr):
            return str(value.value) if isinstance(value, IntImm) else show_size(value)
        return str(value).replace("{", "{{").replace("}", "}}") if escape else str(value)

    text = template.format(*map(show, values)) if values else show(template)
    application = _current.get()
    if application is None:
        return text
    shapes = [show(tensor.shape) for tensor in application.tensors[:_SHAPES_SHOWN]]
    shapes += ["others"] if len(application.tensors) > _SHAPES_SHOWN else []
    subject = "the input has shape" if len(shapes) == 1 else "the inputs have shapes"
    return f"{show(application.name)}: {text}" + (f"; {subject} {_listed(shapes)}" if shapes else "")


def refuse(template: str, *values: Any) -> TVMValueError:
    """Return an error that names the operator being defined and the shapes of its inputs."""
    return TVMValueError(_explain(template, values, str, escape=False))


def analyzer() -> Analyzer:
    """Return an analyzer that knows that the sizes of the operator's inputs are not negative."""
    application = _current.get()
    return Analyzer() if application is None else application.analyzer


def require(condition: Any, template: str, *values: Any) -> None:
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
    application = _current.get()
    assert application is not None, "require belongs in the definition of an operator"
    if any(test is known for known, _ in application.requirements):
        return
    application.requirements.append((test, _run_time_message(template, values)))


def check(value: Any, condition: Any, template: str, *values: Any) -> PrimExpr:
    """Return `value` under a condition on data, which is checked where the value is computed."""
    return checked(condition, _run_time_message(template, values), value)


def _run_time_message(template: str, values: Sequence[Any]) -> PrimExpr:
    symbolic: dict[PrimExpr, int] = {}
    text = _explain(template, values, lambda size: f"{{{symbolic.setdefault(size, len(symbolic))}}}", escape=True)
    return message(text, *symbolic)


def vouched() -> dict[str, bool]:
    """Return the attributes of a stage whose accesses are in bounds once the requirements hold."""
    application = _current.get()
    return {} if application is not None and application.reads_elements else {"in_bounds": True}

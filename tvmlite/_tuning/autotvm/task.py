"""Templates, and the tasks that tune them."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any, overload

from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._targets.target import TargetLike, as_target
from tvmlite._te.schedule import Schedule
from tvmlite._te.tensor import Tensor
from tvmlite._tuning.autotvm.dispatch import ApplyConfig, DispatchContext
from tvmlite._tuning.autotvm.space import ConfigSpace
from tvmlite._tuning.common.workloads import Plain, Registry, count_flop, plain, with_placeholders

Instance = tuple[Schedule, Sequence[Tensor]]
Template = Callable[..., Any]

_TEMPLATES = Registry[Any]("template", "autotvm.template(name)")
_ATTEMPTS = 32


class FlopCalculationError(TVMValueError):
    """The arithmetic of a schedule cannot be counted."""


def compute_flop(sch: Schedule) -> int:
    """Return the arithmetic on data that a schedule's definitions have."""
    if flop := count_flop(sch.outputs):
        return flop
    raise FlopCalculationError("the computation has no arithmetic that can be counted: state it with cfg.add_flop")


def serialize_args(args: Iterable[object]) -> Plain:
    """Return arguments as a task has them. A tensor is ("TENSOR", shape, dtype)."""
    return plain(args)


def deserialize_args(args: Iterable[object]) -> list[object]:
    """Undo `serialize_args`, with a placeholder for each tensor."""
    return with_placeholders(args)


def args_to_workload(args: Iterable[object], task_name: str | None = None) -> Plain:
    """Return the workload of a template with these arguments."""
    return plain(args if task_name is None else [task_name, *args])


@overload
def template(task_name: str, func: None = None) -> Callable[[Template], Template]: ...
@overload
def template(task_name: str | Template, func: Template | None = None) -> Template: ...
def template(task_name: str | Template, func: Template | None = None) -> Template:
    """Mark a function of plain arguments that returns `(schedule, tensors)`, and has its knobs from `get_config()`.

    Without a name it has the function's own.
    """
    if callable(task_name):
        return template(task_name.__name__, task_name)
    if func is None:
        return lambda function: template(task_name, function)
    _TEMPLATES.add(task_name, func)

    @wraps(func)
    def configured(*args: object, **keywords: object) -> object:
        if keywords:
            raise TVMTypeError(f"template {task_name!r} takes its arguments by position, got {', '.join(keywords)}")
        with ApplyConfig(DispatchContext.current.query(None, args_to_workload(args, task_name))):
            return func(*args)

    return configured


class Task:
    """A template with its arguments. `create` makes one that can be tuned: that of a record has no knobs."""

    def __init__(self, name: str, args: Iterable[object], target: TargetLike | None = None) -> None:
        self.name, self.args, self.target = name, plain(args), as_target(target)
        self.kwargs: dict[str, object] = {}
        self.target_host = None
        self.config_space = ConfigSpace()
        self.flop: float = 0

    @property
    def workload(self) -> Plain:
        """The name, and then the arguments."""
        return self.name, *self.args

    def instantiate(self, config: ConfigSpace) -> Instance:
        """Return the schedule and the tensors of a configuration."""
        config.errors, config.flop = [], 0
        with ApplyConfig(config), self.target:
            result = _TEMPLATES[self.name](*with_placeholders(self.args))
        match result:
            case Schedule() as schedule, [*tensors]:
                return schedule, tensors
        raise TVMTypeError(f"template {self.name!r} must return a schedule and a list of tensors, got {result!r}")

    def __repr__(self) -> str:
        return f"Task(func_name={self.name}, args={self.args}, kwargs={self.kwargs}, workload={self.workload})"


def create(
    task_name: str | Template, args: Iterable[object], target: TargetLike, target_host: TargetLike | None = None
) -> Task:
    """Return the task of tuning a template for `args`. The template runs, to define its knobs."""
    task = Task(_TEMPLATES.name_of(task_name), args, target)
    schedule, _ = _run_to_the_end(task)
    task.flop = task.config_space.flop or count_flop(schedule.outputs) or 0
    return task


def _run_to_the_end(task: Task) -> Instance:
    """If the first choices make a schedule that is refused, others take the template to its last knob."""
    space = task.config_space
    try:
        return task.instantiate(space)
    except TVMError:
        for index in space.sample_ints(_ATTEMPTS):
            space._entity_map = space.get(index)._entity_map
            with suppress(TVMError):
                return task.instantiate(space)
        raise

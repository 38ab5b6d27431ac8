"""What a task computes: a function that is registered, with its arguments; or a kernel of a graph."""

import json
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, overload

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._lower.pipeline import check_buildable, lower_to_function
from tvmlite._schedule.auto import Chooser, schedule_by_choices
from tvmlite._targets.target import Target, as_target
from tvmlite._te.operations import ComputeOp, PlaceholderOp
from tvmlite._te.schedule import Schedule, create_schedule
from tvmlite._te.tensor import Operation, Tensor, post_order_ops
from tvmlite._tuning.auto_scheduler.steps import State, apply_steps
from tvmlite._tuning.auto_scheduler.transcript import Transcript
from tvmlite._tuning.common.logs import parsed
from tvmlite._tuning.common.workloads import Registry, count_flop, plain, trial_arguments, with_placeholders
from tvmlite._tuning.samples import deciding_inputs
from tvmlite._tuning.space import Space

Function = TypeVar("Function", bound=Callable[..., Sequence[Tensor]])

logger = logging.getLogger("auto_scheduler")

_WORKLOADS = Registry[Sequence[Tensor]]("workload", "auto_scheduler.register_workload")


@overload
def register_workload(func_name: str, f: None = None, override: bool = False) -> Callable[[Function], Function]: ...
@overload
def register_workload(func_name: str | Function, f: Function | None = None, override: bool = False) -> Function: ...
def register_workload(func_name: Any, f: Any = None, override: bool = False) -> Any:
    """Mark a function of plain arguments that returns its input and output tensors. The name is optional."""
    if callable(func_name):
        return register_workload(getattr(func_name, "__name__", ""), func_name, override)
    if f is None:
        return lambda function: register_workload(func_name, function, override)
    _WORKLOADS.add(func_name, f, override)
    return f


def make_workload_key(func: str | Callable[..., object], args: Iterable[object]) -> str:
    """Return the JSON text of a workload's name and its arguments."""
    return json.dumps([_WORKLOADS.name_of(func), *plain(args)], default=str)


def name_and_arguments(workload_key: str) -> tuple[str, list[object]]:
    match parsed(workload_key):
        case [str(name), *args]:
            return name, args
    raise TVMValueError(f"expected a workload key, which is the JSON of a name and arguments, got {workload_key!r}")


def tensors_of(name: str, args: Iterable[object]) -> Sequence[Tensor]:
    return _WORKLOADS[name](*with_placeholders(args))


def workload_key_to_tensors(workload_key: str) -> Sequence[Tensor]:
    """Return the tensors of a workload that is registered."""
    return tensors_of(*name_and_arguments(workload_key))


class LayoutRewriteOption:
    """TVM's ways to lay out constant inputs anew. Under each, the arguments of a workload keep their layout."""

    NO_REWRITE, INSERT_TRANSFORM_STAGE, REWRITE_FOR_PRE_TRANSFORMED = range(3)


class ComputeDAG:
    """The `tensors` of a workload, or of its key. It prints as their definitions."""

    def __init__(self, compute_or_sche: str | Sequence[Tensor]) -> None:
        tensors = workload_key_to_tensors(compute_or_sche) if isinstance(compute_or_sche, str) else compute_or_sche
        if not isinstance(tensors, list | tuple) or not all(isinstance(tensor, Tensor) for tensor in tensors):
            raise TVMTypeError(f"a workload must be a list of its input and output tensors, got {tensors!r}")
        self.tensors = list(tensors)
        computed = list(dict.fromkeys(tensor.op for tensor in tensors if not isinstance(tensor.op, PlaceholderOp)))
        if not computed:
            raise TVMValueError("a workload must have an output among its tensors")
        # A step numbers the stages as a schedule of the last results does. The others must be stored too.
        read = {tensor.op for op in post_order_ops(computed) for tensor in op.input_tensors}
        self._outputs = sorted(computed, key=read.__contains__)

    @property
    def ops(self) -> list[Operation]:
        """The operations, each after those that it reads."""
        return post_order_ops(self._outputs)

    @property
    def flop_ct(self) -> float:
        """The arithmetic on data, or -1 if a size is unknown."""
        flop = count_flop(self._outputs)
        return -1.0 if flop is None else float(flop)

    def apply_steps_from_state(self, state: State, layout_rewrite: int = 0) -> tuple[Schedule, list[Tensor]]:
        """Return the schedule of a record's state, and the tensors."""
        schedule = apply_steps(create_schedule(self._outputs), state)
        if state.choices is None:
            # Some of what TVM lets pass is refused only here.
            check_buildable(lower_to_function(schedule, self.tensors))
        return schedule, list(self.tensors)

    def print_python_code_from_state(self, state: State) -> str:
        """Return Python that applies a state to `s`, which is `te.create_schedule` of the outputs."""
        apply_steps(transcript := Transcript(self._outputs, state.target), state)
        return "".join(f"{line}\n" for line in transcript.lines)

    def space(self, name: str, target: Target, samples: Mapping[str, object]) -> Space:
        def make(chooser: Chooser) -> tuple[Schedule, Sequence[Tensor]]:
            return schedule_by_choices(create_schedule(self._outputs), target.machine, chooser), self.tensors

        names = [tensor.name for tensor in self.tensors if isinstance(tensor.op, PlaceholderOp)]
        for unknown in samples.keys() - set(names):
            raise TVMValueError(f"task_inputs has {unknown!r}, which is not among the inputs {names}")
        given = {tensor: samples[tensor.name] for tensor in self.tensors if tensor.name in samples}
        if made_up := sorted(tensor.name for tensor in deciding_inputs(self.tensors) if tensor not in given):
            logger.warning("The values of %s decide the work of %s, and are made up: give task_inputs.", made_up, name)
        return Space(name, name, make, trial_arguments(self.tensors, given), target)

    def __str__(self) -> str:
        return "".join(f"{line}\n" for op in self.ops for line in _definition(op))


def _definition(op: Operation) -> list[str]:
    if isinstance(op, PlaceholderOp):
        return [f"{op.name} = PLACEHOLDER {op.shape}"]
    if not isinstance(op, ComputeOp):
        return [f"{op.name} = {type(op).__name__}({', '.join(tensor.name for tensor in op.input_tensors)})"]
    axes = ", ".join(axis.var.name for axis in op.axis)
    return [f"{tensor.name}({axes}) = {value}" for tensor, value in zip(op.all_outputs(), op.body)]


class HardwareParams(NamedTuple):
    """TVM's description of a machine, which a log repeats. The schedules go by the target."""

    num_cores: int | None = None
    vector_unit_bytes: int | None = None
    cache_line_bytes: int | None = None
    max_shared_memory_per_block: int | None = None
    max_local_memory_per_block: int | None = None
    max_threads_per_block: int | None = None
    max_vthread_extent: int | None = None
    warp_size: int | None = None
    target: object = None
    target_host: object = None


class Workload:
    """A task as a record knows it. Its function must be registered before `compute_dag` is first used."""

    def __init__(self, workload_key: str, target: Target | str, hardware_params: HardwareParams | None = None) -> None:
        self.name, args = name_and_arguments(workload_key)
        self.workload_key, self.target = workload_key, target
        self.hardware_params = hardware_params or HardwareParams()
        # Keys are the same whatever their spaces.
        self._identity = plain([self.name, *args]), str(target).partition(" ")[0]
        self._samples: Mapping[str, object] = {}
        self._default_costs: dict[str, float] = {}
        self._is_standby = False

    @cached_property
    def compute_dag(self) -> ComputeDAG:
        """The tensors."""
        return ComputeDAG(self.workload_key)

    def _space(self) -> Space:
        return self.compute_dag.space(self.name, as_target(self.target), self._samples)

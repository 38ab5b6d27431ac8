"""Tunes the schedule of a computation."""

from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any

from tvmlite._core.errors import TVMValueError
from tvmlite._core.insulation import insulated
from tvmlite._core.ir.expr import Var
from tvmlite._core.ir.walk import collect
from tvmlite._deploy.vm.variants import computation_key
from tvmlite._lower.loops import declared_in
from tvmlite._lower.pipeline import lower_to_function
from tvmlite._schedule.auto import Chooser, schedule_by_choices
from tvmlite._targets.target import Target
from tvmlite._te.operations import PlaceholderOp, ScanOp
from tvmlite._te.schedule import Operations, Schedule, create_schedule
from tvmlite._te.tensor import Tensor
from tvmlite._tuning.bench import Bench
from tvmlite._tuning.budget import Budget
from tvmlite._tuning.kernel_tuner import KernelTuner
from tvmlite._tuning.request import Request
from tvmlite._tuning.samples import arguments_for
from tvmlite._tuning.space import Space
from tvmlite._tuning.trials import MadeUp


def _args_of(schedule: Schedule) -> list[Tensor | Var]:
    """Return the placeholders, the outputs and the variables that a kernel for a new schedule needs."""
    ops = [stage.op for stage in schedule.stages]
    states = {state.op for op in ops if isinstance(op, ScanOp) for state in op.state_placeholder}
    tensors = [op.output(0) for op in ops if isinstance(op, PlaceholderOp) and op not in states]
    tensors += [tensor for op in schedule.outputs if not isinstance(op, PlaceholderOp) for tensor in op.all_outputs()]
    body = lower_to_function(schedule, tensors, simple_mode=True).body
    sizes, declared = [size for tensor in tensors for size in tensor.shape], declared_in(body)
    return [*tensors, *(var for var in collect([*sizes, body], Var) if var not in declared and not var.type.is_handle)]


def space_of(outputs: Operations, target: Target, samples: Mapping[Any, object]) -> Space:
    """Return the schedules of a computation, with the arguments to time them on."""
    plain = create_schedule(outputs)
    args = _args_of(plain)

    def make(chooser: Chooser) -> tuple[Schedule, Sequence[Any]]:
        return schedule_by_choices(create_schedule(outputs), target.machine, chooser), args

    key = computation_key([tensor for op in plain.outputs for tensor in op.all_outputs()])
    return Space(plain.outputs[0].name, key, make, arguments_for(args, samples), target)


def cannot_run(space: Space, failure: str) -> TVMValueError:
    """Return the error for a kernel whose default schedule fails in a trial."""
    _, args = space.make(Chooser({}))
    pairs = zip(args, space.arguments)
    made_up = [arg for arg, value in pairs if isinstance(value, MadeUp) and isinstance(arg.op, PlaceholderOp)]
    names = [tensor.name for tensor in [tensor for tensor in made_up if "int" in tensor.dtype] or made_up]
    calls_python = "calls Python" in failure
    hint = (
        f". The values of {', '.join(map(repr, names))} were made up: if they are the cause, pass samples"
        if names and not calls_python
        else ""
    )
    return TVMValueError(f"cannot tune {space.name!r}, since it fails under the default schedule: {failure}{hint}")


@insulated
def tune_schedule(outputs: Operations, target: Target, request: Request) -> Schedule:
    start, space = perf_counter(), space_of(outputs, target, request.samples)
    tuner = KernelTuner(space)
    budget = Budget([tuner], request.seconds, start)
    with Bench(target, request.executor) as bench:
        budget.run(bench)
    if tuner.failure is not None:
        raise cannot_run(space, tuner.failure)
    schedule, _ = space.make(Chooser(tuner.choices))
    schedule.tuning = budget.report([tuner.gain()])
    return schedule

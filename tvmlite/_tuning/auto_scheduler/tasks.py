"""The task of finding a schedule, for a workload or for a kernel of a graph."""

import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor

from tvmlite._core.errors import TVMError, TVMValueError
from tvmlite._schedule.auto import Chooser
from tvmlite._targets.target import Target, TargetLike, as_target
from tvmlite._te.schedule import Schedule
from tvmlite._te.tensor import Tensor
from tvmlite._tuning.auto_scheduler.options import TuningOptions
from tvmlite._tuning.auto_scheduler.policy import SketchPolicy
from tvmlite._tuning.auto_scheduler.records import RecordSource, records_of
from tvmlite._tuning.auto_scheduler.scheduler import TaskScheduler
from tvmlite._tuning.auto_scheduler.steps import State
from tvmlite._tuning.auto_scheduler.workloads import (
    ComputeDAG,
    HardwareParams,
    Workload,
    make_workload_key,
    name_and_arguments,
    tensors_of,
)
from tvmlite._tuning.common.graphs import GraphKernel, graph_kernels
from tvmlite._tuning.common.logs import best_first
from tvmlite._tuning.common.workloads import plain
from tvmlite._tuning.space import Space


class SearchTask(Workload):
    """The search for a schedule of `func(*args)`, where `func` is a workload or its name; or of a `workload_key`.

    `task_inputs` has arrays to time it on, by the names of placeholders. The others are made up.
    """

    target: Target

    def __init__(
        self, func: str | Callable[..., object] | None = None, args: Sequence[object] | None = None,
        compute_dag: ComputeDAG | None = None, workload_key: str | None = None, target: TargetLike | None = None,
        target_host: TargetLike | None = None, hardware_params: HardwareParams | None = None,
        layout_rewrite_option: int | None = None, task_inputs: Mapping[str, object] | None = None,
        task_inputs_overwrite: bool = False, task_inputs_save_to_file: bool = False, desc: str = "",
    ) -> None:  # fmt: skip
        if func is not None:
            args = () if args is None else args
            workload_key = make_workload_key(func, args)
            compute_dag = ComputeDAG(tensors_of(name_and_arguments(workload_key)[0], args))
        if workload_key is None:
            raise TVMValueError("a SearchTask needs func and args, or a workload_key")
        super().__init__(workload_key, as_target(target), hardware_params)
        self.compute_dag = compute_dag or ComputeDAG(workload_key)
        self.target_host, self.desc, self._samples = target_host, desc, dict(task_inputs or {})

    def tune(
        self, tuning_options: TuningOptions, search_policy: SketchPolicy | None = None,
        adaptive_training: bool = False, *, executor: Executor | None = None,
    ) -> None:  # fmt: skip
        """Run the trials of `tuning_options`, or as many as there are. An `executor` may share them among machines."""
        policy = "default" if search_policy is None else [search_policy]
        patience = getattr(tuning_options, "early_stopping", None)
        TaskScheduler([self]).tune(tuning_options, policy, per_task_early_stopping=patience, executor=executor)

    def _dag_for(self, state: State) -> ComputeDAG:
        return self.compute_dag

    def _best(self, log: RecordSource) -> tuple[State, tuple[Schedule, list[Tensor]]]:
        reasons = []
        for inp, _ in best_first(records_of(self, log), self.target):
            state = inp.state._replace(target=self.target)
            try:
                return state, self._dag_for(state).apply_steps_from_state(state)
            except TVMError as error:
                reasons.append(f". The best does not replay: {error}")
        raise TVMError(f"Cannot find any valid schedule for {self.workload_key} in {log}{''.join(reasons[:1])}")

    def apply_best(
        self, log_file: RecordSource, include_compatible: bool = False, layout_rewrite_option: int | None = None
    ) -> tuple[Schedule, list[Tensor]]:
        """Return the schedule of the best record that replays, and the tensors."""
        return self._best(log_file)[1]

    def print_best(self, log_file: RecordSource, print_mode: str = "schedule") -> str:
        """Return that schedule as Python, to run where `s` is `te.create_schedule` of the outputs."""
        if print_mode != "schedule":
            raise TVMValueError(f'tvmlite compiles for CPUs only: expected the mode "schedule", got {print_mode!r}')
        state, _ = self._best(log_file)
        return self._dag_for(state).print_python_code_from_state(state)


class _GraphTask(SearchTask):
    """Its key has that of the computation, and then the shapes."""

    def __init__(self, kernel: GraphKernel, hardware_params: HardwareParams | None) -> None:
        space = self._kernel_space = kernel.space
        _, tensors = space.make(Chooser({}))
        key = json.dumps([space.key, *(plain(tensor.shape) for tensor in tensors)])
        super().__init__(None, None, ComputeDAG(tensors), key, space.target, None, hardware_params, desc=space.name)
        self._is_standby = kernel.is_standby

    def _space(self) -> Space:
        return self._kernel_space

    def _dag_for(self, state: State) -> ComputeDAG:
        """The choices decide the shape of a weight that is stored in panels."""
        return ComputeDAG(self._kernel_space.make(Chooser(state.choices or {}))[1])


def extract_tasks(
    mod: object, params: Mapping[str, object] | None, target: TargetLike, target_host: TargetLike | None = None,
    hardware_params: HardwareParams | None = None, include_simple_tasks: bool = False,
    *, opt_level: int = 3,
) -> tuple[list[SearchTask], list[int]]:  # fmt: skip
    """Return a task for each distinct kernel of a module or a function that has a reduction, and how often each occurs.

    `include_simple_tasks` adds the other kernels. Those of dynamic sizes have no task.
    """
    kernels = [one for one in graph_kernels(mod, params, target, opt_level) if one.is_heavy or include_simple_tasks]
    return [_GraphTask(kernel, hardware_params) for kernel in kernels], [kernel.launches for kernel in kernels]

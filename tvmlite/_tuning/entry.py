"""`te.auto_schedule`, with or without tuning."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tvmlite._schedule import auto
from tvmlite._targets.target import TargetLike, as_target
from tvmlite._te.schedule import Operations, Schedule
from tvmlite._tuning.request import tuning_request

if TYPE_CHECKING:
    from concurrent.futures import Executor


def auto_schedule(
    outputs: Operations,
    target: TargetLike | None = None,
    *,
    tune: float | None = None,
    samples: Mapping[Any, object] | None = None,
    executor: "Executor | None" = None,
) -> Schedule:
    """Return a fast schedule for the tensors or operations `outputs`, for `target` or else the current one.

    `tune` is the seconds to spend on timing other schedules. `samples` has arrays for placeholders and numbers for
    variables, or for their names, where those decide the work. An `executor` may share the trials among machines.
    """
    if (request := tuning_request(tune, samples, executor)) is None:
        return auto.auto_schedule(outputs, target)
    from tvmlite._tuning.kernels import tune_schedule

    return tune_schedule(outputs, as_target(target), request)

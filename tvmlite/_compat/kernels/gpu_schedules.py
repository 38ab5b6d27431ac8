"""What `topi.cuda`'s schedules give: one that scripts can lower and print."""

from tvmlite._targets.target import Target
from tvmlite._te.declare import thread_axis
from tvmlite._te.operations import ComputeOp
from tvmlite._te.schedule import AutoInlineInjective, Operations, Schedule, create_schedule


def schedule_for_gpu(outs: Operations) -> Schedule:
    """Inline what can be, and give each other element a thread. The threads of a block share a reduction to one."""
    schedule, current = create_schedule(outs), Target.current()
    threads = (current if current is not None and current.is_gpu else Target("cuda")).max_num_threads
    AutoInlineInjective(schedule)
    for stage in schedule.stages:
        if type(stage.op) is not ComputeOp or stage.is_inlined:
            continue
        if stage.op.reduce_axis and not stage.op.axis:
            _, thread = stage.split(stage.fuse(*stage.op.reduce_axis), threads)
        else:
            block, thread = stage.split(stage.fuse(*stage.op.axis), threads)
            stage.bind(block, thread_axis("blockIdx.x"))
        stage.bind(thread, thread_axis("threadIdx.x"))
    return schedule

"""The kernels of a graph, as tasks need them."""

from collections.abc import Mapping
from typing import NamedTuple

from tvmlite._core.insulation import insulated
from tvmlite._core.transform.passes import PassContext
from tvmlite._deploy.vm.compile import Draft, as_module
from tvmlite._deploy.vm.variants import KernelSpace
from tvmlite._targets.target import TargetLike
from tvmlite._tuning.models import model_space
from tvmlite._tuning.space import Space

# The kernel that stands by for the rare data that does not suit Winograd's convolution ends in this.
_STANDBY = "nn.winograd_terms"


class GraphKernel(NamedTuple):
    """A distinct kernel of constant sizes, and the number of its `launches`. One that `is_heavy` has a reduction."""

    space: Space
    operators: list[str]
    launches: int
    is_heavy: bool
    is_standby: bool


def _operators(kernel: KernelSpace) -> list[str]:
    return [member.op.name for member in kernel.kernel.members]


@insulated
def graph_kernels(
    mod: object, params: Mapping[str, object] | None, target: TargetLike | None, opt_level: int = 3
) -> list[GraphKernel]:
    """Return the kernels that building a module or a function at `opt_level` makes."""
    with PassContext(opt_level, disabled_pass=PassContext.current().disabled_pass):
        draft = Draft(as_module(mod), params, target, ["main"])
    before_standby = {
        port.node
        for kernel in draft.spaces.values()
        if _STANDBY in _operators(kernel)
        for launch in kernel.launches
        for port in (*launch.inputs, *launch.outputs)
    }
    kernels: dict[str, GraphKernel] = {}
    for kernel in draft.spaces.values():
        if (space := model_space(kernel, draft.target, {}, {})) is not None:
            is_standby = all(launch.outputs[0].node in before_standby for launch in kernel.launches)
            launches = len(kernel.launches) + (kernels[space.key].launches if space.key in kernels else 0)
            kernels[space.key] = GraphKernel(space, _operators(kernel), launches, kernel.is_heavy, is_standby)
    return list(kernels.values())

"""What TVM's executors do and tvmlite's own do not: outputs that are views, and profiles."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy

from tvmlite._deploy.executors import graph_module
from tvmlite._deploy.executors.create import create_executor
from tvmlite._deploy.executors.graph_factory import GraphFactory, instance_of
from tvmlite._deploy.executors.graph_module import GraphInstance, zeros_of
from tvmlite._deploy.executors.virtual_machine import VirtualMachine
from tvmlite._deploy.vm.model import Model, Profile
from tvmlite._runtime.ndarray import array, as_numpy

GraphExecutor, VMExecutor = partial(create_executor, "graph"), partial(create_executor, "vm")


class GraphModule(graph_module.GraphModule):
    """`get_output` gives a view that later runs overwrite, for as long as its shape stays."""

    def _output_at(self, index: int) -> numpy.ndarray:
        module = self.module
        if index not in module.views:
            zeros = zeros_of(module.output_infos[index]) if module.outputs is None else None
            module.views[index] = as_numpy(array(super()._output_at(index) if zeros is None else zeros))
        return module.views[index]


def create(graph_json_str: str, libmod: GraphFactory, device: object = None, *, ctx: object = None) -> GraphModule:
    return GraphModule(instance_of(graph_json_str, libmod, ctx or device))


class GraphModuleDebug(GraphModule):
    """Each `run` also prints the time of each kernel. Nothing is written to `dump_root`."""

    def __init__(self, module: GraphInstance, device: object, graph_json_str: str, dump_root: object) -> None:
        super().__init__(module)

    def profile(self, /, collectors: None = None, **input_dict: object) -> Profile:
        self.set_input(**input_dict)
        return Model(self.module.executable, self.module.entry).profile(*self.module.arguments())

    def run(self, /, **input_dict: object) -> None:
        super().run(**input_dict)
        print(self.profile())

    def exit(self) -> None:
        """There are no files to remove."""


def create_debug(
    graph_json_str: str, libmod: GraphFactory, device: object = None, dump_root: object = None, *, ctx: object = None
) -> GraphModuleDebug:
    return GraphModuleDebug(instance_of(graph_json_str, libmod, ctx or device), device, graph_json_str, dump_root)


class VirtualMachineProfiler(VirtualMachine):
    def profile(self, /, *args: object, func_name: str = "main", collectors: None = None, **kwargs: object) -> Profile:
        if args or kwargs:
            self.set_input(func_name, *args, **kwargs)
        return Model(self._executable, func_name).profile(*self._kept_arguments(func_name))


@dataclass
class Choice:
    """`relay.backend.Executor` and `Runtime`: a name, which `relay.build` checks, and options that change nothing."""

    name: str
    options: Mapping[str, object] | None = None

    def __str__(self) -> str:
        return self.name

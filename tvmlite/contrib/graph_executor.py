"""Running the result of `relay.build`."""

from tvmlite._deploy.executors.graph_module import GraphModule, create

__all__ = ["GraphModule", "create"]

"""Running the result of `relay.build`."""

from tvmlite._deploy.executors.graph_factory import create
from tvmlite._deploy.executors.graph_module import GraphModule

__all__ = ["GraphModule", "create"]

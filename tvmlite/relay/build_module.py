"""Compiling for the graph executor."""

from tvmlite._deploy.executors.create import build, create_executor
from tvmlite._graph.passes.pipeline import bind_params_by_name

__all__ = ["bind_params_by_name", "build", "create_executor"]

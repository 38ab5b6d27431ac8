"""Lets and ifs as Python statements."""

from tvmlite._graph.loops import ScopeBuilder

__all__ = ["ScopeBuilder"]

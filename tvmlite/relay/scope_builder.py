"""Lets and ifs as Python statements."""

from tvmlite._graph.ir.loops import ScopeBuilder

__all__ = ["ScopeBuilder"]

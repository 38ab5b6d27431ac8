"""Loops, as recursive functions."""

from tvmlite._graph.ir.loops import while_loop

__all__ = ["while_loop"]

"""Base classes for passes over graphs."""

from tvmlite._graph.relay.functors import ExprFunctor, ExprMutator, ExprVisitor

__all__ = ["ExprFunctor", "ExprMutator", "ExprVisitor"]

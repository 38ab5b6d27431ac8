"""Simplification of expressions, and proofs about them."""

from tvmlite._core.analyzer import Analyzer, ConstIntBound, ModularSet

__all__ = ["Analyzer", "ConstIntBound", "ModularSet"]

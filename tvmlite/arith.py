"""Simplification of expressions, and proofs about them."""

from tvmlite._core.arith.analyzer import Analyzer, ConstIntBound, ModularSet

__all__ = ["Analyzer", "ConstIntBound", "ModularSet"]

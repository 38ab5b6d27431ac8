"""Writes loop IR with `with` blocks."""

from tvmlite._te.ir_builder import BufferVar, IRBuilder, create

__all__ = ["BufferVar", "IRBuilder", "create"]

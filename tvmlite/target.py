"""What to compile for."""

from tvmlite._codegen.target import Target

__all__ = ["Target"]

"""What to compile for."""

from tvmlite._targets.target import Target

__all__ = ["Target"]

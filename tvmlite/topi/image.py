"""Operators on images."""

from tvmlite._ops.topi.signatures import resize2d

__all__ = [
    "resize2d",
]  # fmt: skip

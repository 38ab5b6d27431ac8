"""Operators on images."""

from tvmlite._ops.topi_signatures import resize2d

__all__ = [
    "resize2d",
]  # fmt: skip

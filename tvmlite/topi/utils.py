"""Helpers for hand-written operators and schedules."""

from tvmlite._ops.topi.helpers import equal_const_int, get_const_int, get_const_tuple, simplify, traverse_inline

__all__ = [
    "equal_const_int", "get_const_int", "get_const_tuple", "simplify", "traverse_inline",
]  # fmt: skip

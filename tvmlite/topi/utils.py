"""Helpers for hand-written operators and schedules."""

from tvmlite._exports import export_only
from tvmlite._ops.topi.helpers import *

__all__ = [
    "const_matrix", "const_vector", "equal_const_int", "get_const_int", "get_const_tuple", "get_shape",
    "is_empty_shape", "nchw_pack_layout", "nchw_xc_layout", "ncw_pack_layout", "ncw_xc_layout", "simplify",
    "traverse_inline",
]  # fmt: skip
export_only(__name__)

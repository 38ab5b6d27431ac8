"""Patterns that match, rewrite and partition graphs."""

from tvmlite._exports import export_only
from tvmlite._graph.relay.patterns import *

__all__ = [
    "DFPattern", "DFPatternCallback", "has_dtype", "has_shape", "has_type", "is_constant", "is_expr", "is_op",
    "is_tuple", "is_tuple_get_item", "is_var", "match", "partition", "rewrite", "wildcard",
]  # fmt: skip
export_only(__name__)

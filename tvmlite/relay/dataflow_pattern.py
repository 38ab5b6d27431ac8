"""Patterns that match, rewrite and partition graphs."""

from tvmlite._exports import export_all
from tvmlite._graph.relay.patterns import DFPattern as DFPattern
from tvmlite._graph.relay.patterns import DFPatternCallback as DFPatternCallback
from tvmlite._graph.relay.patterns import has_dtype as has_dtype
from tvmlite._graph.relay.patterns import has_shape as has_shape
from tvmlite._graph.relay.patterns import has_type as has_type
from tvmlite._graph.relay.patterns import is_constant as is_constant
from tvmlite._graph.relay.patterns import is_expr as is_expr
from tvmlite._graph.relay.patterns import is_op as is_op
from tvmlite._graph.relay.patterns import is_tuple as is_tuple
from tvmlite._graph.relay.patterns import is_tuple_get_item as is_tuple_get_item
from tvmlite._graph.relay.patterns import is_var as is_var
from tvmlite._graph.relay.patterns import match as match
from tvmlite._graph.relay.patterns import partition as partition
from tvmlite._graph.relay.patterns import rewrite as rewrite
from tvmlite._graph.relay.patterns import wildcard as wildcard

export_all(__name__)

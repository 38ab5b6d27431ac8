"""The operators, and the means to add one."""

from tvmlite._graph.relay import operators as _operators
from tvmlite._graph.relay.operators import *  # noqa: F403
from tvmlite._graph.relay.user_operators import (
    OpPattern,
    get,
    register,
    register_compute,
    register_pattern,
    register_schedule,
    register_shape_func,
)
from tvmlite._graph.relay.user_operators import register_schedule as register_injective_schedule
from tvmlite.relay import image, nn
from tvmlite.relay.op import op

__all__ = [
    "OpPattern",
    "get",
    "image",
    "nn",
    "op",
    "register",
    "register_compute",
    "register_injective_schedule",
    "register_pattern",
    "register_schedule",
    "register_shape_func",
]
__all__ += _operators.__all__

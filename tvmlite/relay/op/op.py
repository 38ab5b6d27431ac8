"""Registering operators of one's own."""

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

__all__ = [
    "OpPattern",
    "get",
    "register",
    "register_compute",
    "register_injective_schedule",
    "register_pattern",
    "register_schedule",
    "register_shape_func",
]

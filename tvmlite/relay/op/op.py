"""Registering operators of one's own."""

from tvmlite._exports import export_only
from tvmlite._graph.relay.optional_passes import register_alter_op_layout, register_legalize
from tvmlite._graph.relay.user_operators import *

register_broadcast_schedule = register_injective_schedule = register_reduce_schedule = register_schedule

__all__ = [
    "OpPattern", "get", "register", "register_alter_op_layout", "register_broadcast_schedule", "register_compute",
    "register_injective_schedule", "register_legalize", "register_pattern", "register_reduce_schedule",
    "register_schedule", "register_shape_func",
]  # fmt: skip
export_only(__name__)

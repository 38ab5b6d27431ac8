"""Registering operators of one's own."""

from tvmlite._exports import export_only
from tvmlite._graph.relay.user_operators import *

register_injective_schedule = register_schedule

__all__ = [
    "OpPattern", "get", "register", "register_compute", "register_injective_schedule", "register_pattern",
    "register_schedule", "register_shape_func",
]  # fmt: skip
export_only(__name__)

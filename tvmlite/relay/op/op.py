"""Registering operators of one's own."""

from tvmlite._exports import export_all
from tvmlite._graph.relay.user_operators import OpPattern as OpPattern
from tvmlite._graph.relay.user_operators import get as get
from tvmlite._graph.relay.user_operators import register as register
from tvmlite._graph.relay.user_operators import register_compute as register_compute
from tvmlite._graph.relay.user_operators import register_pattern as register_pattern
from tvmlite._graph.relay.user_operators import register_schedule as register_schedule
from tvmlite._graph.relay.user_operators import register_shape_func as register_shape_func

register_injective_schedule = register_schedule

export_all(__name__)

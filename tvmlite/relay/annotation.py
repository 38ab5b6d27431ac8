"""Operators that leave values as they are, and steer the compiler."""

from tvmlite._exports import export_all
from tvmlite._graph.relay.signatures import publish

stop_fusion = publish("annotation.stop_fusion")

export_all(__name__)

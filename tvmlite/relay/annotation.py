"""Operators that leave values as they are, and steer the compiler."""

from tvmlite._exports import export_all
from tvmlite._graph.relay.signatures import publish

stop_fusion = publish("annotation.stop_fusion")
# It marks what a gradient should compute again, and there are no gradients.
checkpoint = publish("copy")

export_all(__name__)

"""Operators on images."""

from tvmlite._exports import export_all
from tvmlite._graph.relay.signatures import publish

resize1d = publish("image.resize1d")
resize2d = publish("image.resize2d")
resize3d = publish("image.resize3d")

export_all(__name__)

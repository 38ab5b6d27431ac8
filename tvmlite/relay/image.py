"""Operators on images."""

from tvmlite._exports import export_all
from tvmlite._graph.relay.signatures import publish

resize1d = publish("image.resize1d")
resize2d = publish("image.resize2d")
resize3d = publish("image.resize3d")
crop_and_resize = publish("image.crop_and_resize")
grid_sample = publish("image.grid_sample")
affine_grid = publish("image.affine_grid", omit=("align_corners",))
dilation2d = publish("image.dilation2d")

export_all(__name__)

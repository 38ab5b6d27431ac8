"""Operators on images."""

from tvmlite._exports import export_all
from tvmlite._ops.image.boxes import crop_and_resize as crop_and_resize
from tvmlite._ops.image.sampling import affine_grid as affine_grid
from tvmlite._ops.image.sampling import grid_sample as grid_sample
from tvmlite._ops.topi.images import dilation2d_nchw as dilation2d_nchw
from tvmlite._ops.topi.images import dilation2d_nhwc as dilation2d_nhwc
from tvmlite._ops.topi.images import resize1d as resize1d
from tvmlite._ops.topi.images import resize2d as resize2d
from tvmlite._ops.topi.images import resize3d as resize3d

export_all(__name__)

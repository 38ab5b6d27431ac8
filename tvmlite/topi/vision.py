"""Operators of object detectors."""

from tvmlite._exports import export_all
from tvmlite._ops.image.suppression import all_class_non_max_suppression as all_class_non_max_suppression
from tvmlite._ops.image.suppression import non_max_suppression as non_max_suppression
from tvmlite._ops.topi.images import get_valid_counts as get_valid_counts
from tvmlite._ops.topi.images import roi_align_nchw as roi_align_nchw
from tvmlite._ops.topi.images import roi_align_nhwc as roi_align_nhwc
from tvmlite._ops.topi.images import roi_pool_nchw as roi_pool_nchw

export_all(__name__)

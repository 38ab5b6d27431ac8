"""Operators on images."""

from tvmlite._exports import export_all
from tvmlite._ops.topi.signatures import resize2d as resize2d

export_all(__name__)

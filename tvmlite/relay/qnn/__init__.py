"""Operators on quantized tensors, and their passes."""

from tvmlite._exports import export_all
from tvmlite.relay.qnn import op as op
from tvmlite.relay.qnn import transform as transform
from tvmlite.relay.qnn.op import *

export_all(__name__)

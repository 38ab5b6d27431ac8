"""The operators, and the means to add one."""

from tvmlite._exports import export_all
from tvmlite.relay import image as image
from tvmlite.relay import nn as nn
from tvmlite.relay._operators import *
from tvmlite.relay.op import op as op
from tvmlite.relay.op.op import *  # noqa: F403

export_all(__name__)

"""Passes over graphs of quantized operators."""

from tvmlite._exports import export_all
from tvmlite._graph.relay.qnn import CanonicalizeOps as CanonicalizeOps
from tvmlite._graph.relay.qnn import Legalize as Legalize

export_all(__name__)

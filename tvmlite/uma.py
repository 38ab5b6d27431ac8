"""Offload parts of an exported model to an accelerator that has a C driver."""

from tvmlite._deploy.firmware.offload import Accelerator, Match

__all__ = ["Accelerator", "Match"]

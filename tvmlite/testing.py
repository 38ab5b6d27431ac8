"""Helpers for tests of kernels and models."""

from tvmlite._core.phases import record_phases
from tvmlite._exports import export_only
from tvmlite._testing import *

__all__ = [
    "assert_allclose", "device_enabled", "enabled_targets", "main", "parameter", "parametrize_targets", "record_phases",
    "requires_llvm",
]  # fmt: skip
export_only(__name__)

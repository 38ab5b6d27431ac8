"""Helpers for tests of kernels and models."""

from tvmlite._core.phases import record_phases
from tvmlite._testing import (
    assert_allclose,
    device_enabled,
    enabled_targets,
    main,
    parameter,
    parametrize_targets,
    requires_llvm,
)

__all__ = [
    "assert_allclose", "device_enabled", "enabled_targets", "main", "parameter", "parametrize_targets", "record_phases",
    "requires_llvm",
]  # fmt: skip

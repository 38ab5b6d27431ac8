"""The same names as `tvmlite.nd`."""

from tvmlite.nd import Device, NDArray, array, cpu, device, empty, from_dlpack

__all__ = ["Device", "NDArray", "array", "cpu", "device", "empty", "from_dlpack"]

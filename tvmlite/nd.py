"""Arrays, and the devices that hold them."""

from tvmlite._runtime.device import Device, cpu, device
from tvmlite._runtime.ndarray import NDArray, array, empty, from_dlpack

__all__ = ["Device", "NDArray", "array", "cpu", "device", "empty", "from_dlpack"]

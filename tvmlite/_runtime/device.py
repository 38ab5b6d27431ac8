"""Devices. Only the CPU holds arrays; the others can be named, so that a script can see that they do not exist."""

from dataclasses import dataclass
from numbers import Integral

from tvmlite._core.errors import TVMTypeError, TVMValueError

# The numbers are DLPack's.
_CPU = 1
_NAMES = {_CPU: "cpu", 2: "cuda", 4: "opencl", 7: "vulkan", 8: "metal", 9: "vpi", 10: "rocm", 12: "ext_dev"}
_NAMES |= {15: "webgpu", 16: "hexagon"}
# These are TVM 0.6's own. Its scripts try every kind in turn.
_NAMES |= {5: "aocl", 6: "sdaccel", 11: "opengl"}
_ALIASES = {"llvm": _CPU, "c": _CPU, "stackvm": _CPU, "gpu": 2, "nvptx": 2, "cl": 4, "aocl_sw_emu": 5}
_TYPES = {name: number for number, name in _NAMES.items()} | _ALIASES


@dataclass(frozen=True, repr=False)
class Device:
    """Where an array lives."""

    __module__ = "tvmlite.runtime"  # for pickles

    device_type: int
    device_id: int = 0

    @property
    def exist(self) -> bool:
        """Whether tvmlite can use this device."""
        return self.device_type == _CPU

    def sync(self) -> None:
        """Wait for the device. A kernel has finished when its call returns, so there is never anything to wait for."""

    def __reduce__(self) -> tuple[object, ...]:
        from tvmlite._core.pickling.pickles import seal_reduction

        return seal_reduction((Device, (self.device_type, self.device_id)))

    def __repr__(self) -> str:
        return f"{_NAMES.get(self.device_type, self.device_type)}({self.device_id})"


def device(dev_type: object, dev_id: int = 0) -> Device:
    """Return the device with a name such as "cpu", of a target such as "llvm", or with a DLPack type number."""
    if isinstance(dev_type, Device):
        return dev_type
    if not isinstance(dev_id, Integral) or dev_id < 0:
        raise TVMValueError(f"device: expected dev_id to be an integer of 0 or more, got {dev_id!r}")
    number = int(dev_type) if isinstance(dev_type, Integral) else _TYPES.get(kind_of(dev_type))
    if number not in _NAMES:
        raise TVMValueError(f"device: expected 'cpu', 'llvm' or 1, got the unknown device {dev_type!r}")
    return Device(number, int(dev_id))


def cpu(dev_id: int = 0) -> Device:
    """Return the CPU."""
    return device(_CPU, dev_id)


def check_device(dev: object) -> Device:
    """Return `dev` if it is the CPU, and refuse anything else."""
    if not isinstance(dev, Device):
        raise TVMTypeError(f"expected a device such as cpu(0), got {type(dev).__name__} {dev!r}")
    if not dev.exist:
        raise TVMValueError(f"expected the device cpu(0), got {dev}: tvmlite runs on the CPU only")
    return dev


def kind_of(target: object) -> str:
    """Return the first word of a target, or of its text."""
    return str(target).strip().partition(" ")[0]

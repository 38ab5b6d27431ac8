"""Import models as Relay modules."""

from typing import TYPE_CHECKING

from tvmlite._core.lazy import lazy_names
from tvmlite._exports import export_only
from tvmlite._frontends.entry import from_onnx
from tvmlite._frontends.tflite.entry import from_tflite
from tvmlite._frontends.torch.relay_entry import from_pytorch

__all__ = ["from_onnx", "from_pytorch", "from_tflite"]

if not TYPE_CHECKING:
    __getattr__, __dir__ = lazy_names(__name__, {})
export_only(__name__)

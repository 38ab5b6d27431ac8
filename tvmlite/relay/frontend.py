"""Import models as Relay modules."""

from tvmlite._frontends.entry import from_onnx
from tvmlite._frontends.tflite.entry import from_tflite

__all__ = ["from_onnx", "from_tflite"]

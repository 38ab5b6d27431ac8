"""From ONNX, StableHLO and TFLite files to a graph."""

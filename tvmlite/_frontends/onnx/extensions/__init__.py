"""The operators that ONNX Runtime adds to the standard. Each file has a table `EXTENSIONS`, and may have `LIMITS`."""

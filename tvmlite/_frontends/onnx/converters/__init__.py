"""One table of converters for each family of ONNX operators."""

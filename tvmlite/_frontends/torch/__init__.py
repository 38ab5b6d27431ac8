"""PyTorch programs, as graphs of ATen operators."""

"""Operators that make, map, move, index, reduce and multiply tensors."""

"""Operators, by what they compute. Each is one function from tensors to tensors."""

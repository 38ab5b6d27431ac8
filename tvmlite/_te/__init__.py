"""Tensors, operations, schedules and their legality."""

"""Operators and the automatic scheduler."""

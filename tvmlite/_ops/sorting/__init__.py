"""Operators that sort, rank and search."""

"""Operators that select elements by position, to mask, read or write them. They rest on `tensor/indexing.py`."""

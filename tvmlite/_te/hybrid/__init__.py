"""Hybrid scripts: Python functions of loops, parsed into loop IR."""

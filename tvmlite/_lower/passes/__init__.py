"""Rewrites of loop IR. `_lower/pipeline.py` and `_lower/kernel.py` give their order."""

"""Rewrites of loop IR, each from a statement to a statement. `_lower/pipeline.py` gives their order."""

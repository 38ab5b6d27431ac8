"""Rewrites of graphs, fusion, and the kernels that groups become. `pipeline.py` gives their order."""

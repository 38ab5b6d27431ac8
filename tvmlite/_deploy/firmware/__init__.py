"""Exporting a static graph as plain C, and offloading parts of it to accelerators."""

"""Operators that resample or filter images, and those of object detectors."""

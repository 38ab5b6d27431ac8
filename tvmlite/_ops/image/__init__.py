"""Operators that resample images, and those of object detectors."""

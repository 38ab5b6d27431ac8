"""Timing calls, and showing how long work goes and what it gained."""

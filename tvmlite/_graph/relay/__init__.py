"""Relay's API: operators under its names, patterns, visitors, and users' own operators."""

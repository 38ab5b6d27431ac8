"""Automatic schedules. They go by the structure of a computation, and know no operator."""

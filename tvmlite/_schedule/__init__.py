"""Automatic schedules. They go by the structure of a computation, and know no operator.

`auto/` schedules for speed, and `firmware.py` for little memory. `storing.py` has the rules that bind both.
"""

"""TVM's auto_scheduler. A `policy` searches one task's choices, and `scheduler.py` shares the trials among tasks.

A record holds `steps`, which give a schedule again; `transcript.py` writes down the primitives of that as Python.
"""

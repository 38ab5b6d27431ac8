"""Tuning by measurement. One search serves `tune=`, and the two tuners of TVM, which have folders of their own.

`search.py` proposes choices, `bench.py` hands each trial to a process that runs `worker.py`, and `budget.py` spends
a budget on the kernels that cost most.
"""

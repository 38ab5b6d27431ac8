"""Elementary functions of float32 and float64, as straight-line code. LLVM would call libm for each lane.

A scalar takes the same steps as a vector, so a schedule cannot change a result. Both widths share the formulas,
except that log, erf, sin and cos of float32, where networks spend their time, skip a correction.
"""

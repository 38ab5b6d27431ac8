"""The simplifier and the prover, behind `Analyzer`.

That is one object, whose class is built up a file at a time, each on the one before: `linear` (sums of terms),
`bounds` (scopes and intervals), `prover`, `division`, `folding` (each operator), `simplify` (the walk), `analyzer`.
"""

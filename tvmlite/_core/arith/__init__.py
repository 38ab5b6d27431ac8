"""The simplifier and the prover, behind `Analyzer`."""

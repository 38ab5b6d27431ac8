"""StableHLO and MHLO, from parsed text to a graph."""

"""A reader for the text form of MLIR, as far as StableHLO and MHLO files use it."""

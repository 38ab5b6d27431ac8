"""A reader for the text form of MLIR, as far as StableHLO, MHLO and the dialects that they are lowered to use it."""

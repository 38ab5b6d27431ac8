"""Converters of the dialects that StableHLO is lowered to: arith, math, affine, tensor, linalg, cf and scf."""

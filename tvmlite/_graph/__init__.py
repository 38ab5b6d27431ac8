"""Graph IR, type inference, patterns, fusion and the reference interpreter."""

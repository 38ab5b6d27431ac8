"""The inner loops of emitting code. What to emit is decided in `_codegen`."""

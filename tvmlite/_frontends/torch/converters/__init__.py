"""The converters of ATen operators. Each file has a table, CONVERTERS."""

"""What the benchmarks share, and the reports that are made from them."""

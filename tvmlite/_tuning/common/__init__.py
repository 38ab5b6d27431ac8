"""What the faces `autotvm` and `auto_scheduler` share: logs, workloads, a graph's kernels, and ways to measure."""

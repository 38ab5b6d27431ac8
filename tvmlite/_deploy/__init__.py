"""Run a graph, or export it: the memory planner, the virtual machine, firmware, and TVM's executors."""

"""What only TVM's scripts need of kernels: schedules as hybrid scripts or for a GPU, and their own intrinsics."""

"""What only TVM's scripts need of kernels: schedules as hybrid scripts, and intrinsics of their own."""

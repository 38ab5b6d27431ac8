"""TVM's executors, which are faces on the virtual machine."""

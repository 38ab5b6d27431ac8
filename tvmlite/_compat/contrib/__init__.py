"""The parts of `tvm.contrib` that only TVM's scripts need."""

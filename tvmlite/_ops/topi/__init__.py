"""The faces that TVM's `topi` puts on the operators."""

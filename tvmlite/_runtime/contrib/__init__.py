"""The helpers of TVM's `contrib`."""

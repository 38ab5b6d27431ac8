"""Kernels that no library has, as users write them in tvmlite and in its peers."""

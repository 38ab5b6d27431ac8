"""Calling compiled code: arrays, the binder, memory, threads and the virtual machine's loop."""

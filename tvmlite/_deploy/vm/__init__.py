"""Compiling graphs for the virtual machine, and the models that run on it."""

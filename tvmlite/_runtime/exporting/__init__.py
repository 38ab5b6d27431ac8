"""Kernels as libraries for C programs."""

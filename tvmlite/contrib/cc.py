"""Linking with the system's C compiler."""

from tvmlite._runtime.toolchain import create_shared

__all__ = ["create_shared"]

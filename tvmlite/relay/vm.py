"""Compiling for the virtual machine."""

from tvmlite._deploy.executors import compile

__all__ = ["compile"]

"""Compiling for the virtual machine."""

from tvmlite._deploy.executors.create import compile

__all__ = ["compile"]

"""Compiling for the virtual machine."""

from tvmlite._deploy.executors.create import VMCompiler, compile

__all__ = ["VMCompiler", "compile"]

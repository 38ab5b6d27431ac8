"""The virtual machine that runs graphs."""

from tvmlite._deploy.executable import Executable
from tvmlite._deploy.virtual_machine import VirtualMachine

__all__ = ["Executable", "VirtualMachine"]

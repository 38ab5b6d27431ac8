"""The virtual machine that runs graphs."""

from tvmlite._deploy.executors.virtual_machine import VirtualMachine
from tvmlite._deploy.vm.executable import Executable

__all__ = ["Executable", "VirtualMachine"]

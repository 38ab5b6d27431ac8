"""The tuples that graphs return."""

from tvmlite._deploy.executors.virtual_machine import ADT, tuple_object

__all__ = ["ADT", "tuple_object"]

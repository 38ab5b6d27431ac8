"""The whole table of operators, which no program needs at once."""

from tvmlite._ops.base import registry


def library_operators():
    registry.find_operator("a name that no folder has")
    return sorted(registry._OPERATORS)

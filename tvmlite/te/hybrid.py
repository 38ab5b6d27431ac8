"""Operations written as Python loops."""

from tvmlite._te.hybrid.script import script

__all__ = ["script"]

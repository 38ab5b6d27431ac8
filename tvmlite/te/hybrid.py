"""Operations written as Python loops."""

from tvmlite._te.hybrid import script

__all__ = ["script"]

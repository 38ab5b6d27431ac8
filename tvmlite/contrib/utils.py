"""Temporary folders."""

from tvmlite._runtime.temp_directory import TempDirectory, tempdir

__all__ = ["TempDirectory", "tempdir"]

"""Temporary folders."""

from tvmlite._runtime.contrib.temp_directory import TempDirectory, tempdir

__all__ = ["TempDirectory", "tempdir"]

"""Gives `import topi` to tvmlite in a spawned process."""

from tvmlite._compat.importer import take_over

take_over(__name__)

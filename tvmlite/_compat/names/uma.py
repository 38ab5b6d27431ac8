"""UMA, and the helpers that run its C on the host."""

from tvmlite._compat.names.sources import Source

ALIASES: dict[str, str] = {}
ADDITIONS: dict[str, list[Source]] = {}

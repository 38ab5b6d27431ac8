"""The runtime's C files as the text that an export compiles."""

import re
from pathlib import Path

# No library uses all of the runtime.
_PREAMBLE = '#pragma GCC diagnostic ignored "-Wunused-function"\n'


def self_contained(source: Path) -> str:
    """Return a C file with the text of our files that it includes, so that any linker of the user's can take it."""
    included = set()

    def text_of(path: Path) -> str:
        if path in included:
            return ""
        included.add(path)
        text = path.read_text("utf-8").replace("#pragma once\n", "")
        return re.sub(r'(?m)^#include "(.+)"$', lambda line: text_of((path.parent / line[1]).resolve()), text)

    return _PREAMBLE + text_of(source.resolve())

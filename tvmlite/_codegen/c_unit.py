"""One C source file: its headers, imported code, prototypes, helpers and functions."""

import re
from collections.abc import Sequence

from tvmlite._codegen.c_helpers import Helpers
from tvmlite._codegen.c_syntax import IDENTIFIER, KEYWORDS
from tvmlite._codegen.reports import SYMBOL_PREFIX
from tvmlite._core.calls import MATH
from tvmlite._core.errors import TVMTypeError, TVMValueError

_LIBM = [
    *(MATH.keys() - {"rsqrt", "sigmoid", "exp10"}),
    "cbrt",
    "erfc",
    "fmax",
    "fmin",
    "ldexp",
    "lgamma",
    "tgamma",
    "rint",
]
# A prototype of ours could contradict the standard's.
_HEADER_OF = {
    **dict.fromkeys([*_LIBM, *(f"{name}f" for name in _LIBM), "INFINITY", "NAN"], "math.h"),
    **dict.fromkeys(("memcpy", "memmove", "memset", "memcmp", "strlen", "strcmp"), "string.h"),
    **dict.fromkeys(("abs", "labs", "llabs", "atoi", "rand", "malloc", "free"), "stdlib.h"),
    **dict.fromkeys(("printf", "puts", "putchar"), "stdio.h"),
}
# GCC in a strict mode does not contract a * b + c either, and warns of this pragma.
_STRICT_FLOATS = "#ifdef __clang__\n#pragma STDC FP_CONTRACT OFF\n#endif"
_MAY_BE_UNUSED = """\
#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-function"
#endif
{}
#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif"""


class Unit:
    """A source file in the making. `prefix` begins the name of each helper."""

    def __init__(self, prefix: str = "") -> None:
        self.helpers = Helpers(prefix)
        self.definitions: list[str] = []
        self.reserved: set[str] = set()
        self._sources: dict[str, None] = {}
        self._prototypes: dict[str, dict[str, None]] = {}

    def add_source(self, text: str) -> None:
        """Include a user's C, before the kernels that call it are added."""
        # TVM compiles imports as C++, so its scripts mark their functions.
        self._sources[re.sub(r'extern\s+"C"\s+(?=\w)', "", text).strip("\n")] = None

    def add_extern(self, name: str, result: str, parameters: Sequence[str]) -> None:
        if not IDENTIFIER.fullmatch(name) or name in KEYWORDS or name.startswith(SYMBOL_PREFIX):
            raise TVMValueError(f"call_extern needs the name of a C function, got {name!r}")
        self._prototypes.setdefault(name, {})[f"{result} {name}({', '.join(parameters) or 'void'});"] = None

    def returns_nothing(self, name: str) -> bool:
        return any(re.search(rf"\bvoid\s+{name}\s*\(", source) for source in self._sources)

    def imported_names(self) -> set[str]:
        return {name for source in self._sources for name in IDENTIFIER.findall(source)}

    def text(self) -> str:
        """Return the whole file."""
        helpers = "\n".join(self.helpers)
        used = set(IDENTIFIER.findall("\n".join([helpers, *self.definitions])))
        headers = sorted({"stdint.h", *(_HEADER_OF[name] for name in used if name in _HEADER_OF)})
        declared, prototypes = self.imported_names() | _HEADER_OF.keys(), list[str]()
        for name, forms in self._prototypes.items():
            if name not in declared:
                if len(forms) > 1:
                    raise TVMTypeError(
                        f"{name} is called in different ways: {' '.join(forms)} Declare it with import_c."
                    )
                prototypes += forms
        includes = "\n".join(f"#include <{header}>" for header in headers)
        strictness = _STRICT_FLOATS if used & {"float", "double"} else ""
        imported = _MAY_BE_UNUSED.format("\n\n".join(self._sources)) if self._sources else ""
        # The helpers come first, so that no imported macro can change them.
        sections = [includes, strictness, helpers, imported, "\n".join(prototypes), *self.definitions]
        return "\n\n".join(filter(None, sections)) + "\n"

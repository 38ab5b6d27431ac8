"""One C source file: its headers, imported code, prototypes, helpers and functions."""

import re
from collections.abc import Sequence

from tvmlite._codegen.c.helpers import Helpers
from tvmlite._codegen.c.syntax import IDENTIFIER, KEYWORDS
from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.calls import MATH
from tvmlite._core.ir.dtype import FLOAT64, DType
from tvmlite._runtime.abi import KERNEL_PREFIX

_LIBM = MATH.keys() - {"rsqrt", "sigmoid", "exp10"}
_LIBM |= {"cbrt", "erfc", "fmax", "fmin", "ldexp", "lgamma", "tgamma", "rint"}
# A prototype of ours could contradict the standard's.
_HEADER_OF = {
    **dict.fromkeys([*_LIBM, *(f"{name}f" for name in _LIBM), "INFINITY", "NAN"], "math.h"),
    **dict.fromkeys(("memcpy", "memmove", "memset", "memcmp", "strlen", "strcmp"), "string.h"),
    **dict.fromkeys(("abs", "labs", "llabs", "atoi", "rand", "malloc", "free"), "stdlib.h"),
    **dict.fromkeys(("printf", "puts", "putchar"), "stdio.h"),
}
# GCC ignores the standard pragma, and fuses wherever it has the instruction. Before release 12 its own pragma turns
# strict aliasing back on.
_NO_FUSING = """\
/* A product is rounded before it is added. */
#if defined(__clang__) || !defined(__GNUC__)
#  pragma STDC FP_CONTRACT OFF
#elif defined(__FP_FAST_FMAF) || defined(__FP_FAST_FMA)
#  pragma GCC optimize("fp-contract=off", "no-strict-aliasing")
#endif"""
_NO_EXCESS_PRECISION = """\
#if defined(FLT_EVAL_METHOD) && (FLT_EVAL_METHOD < 0 || FLT_EVAL_METHOD == 1 || FLT_EVAL_METHOD == 2)
#  error "Each float operation must round to its own type. On x86, compile with -msse2 -mfpmath=sse."
#endif"""
_WIDE_DOUBLE = """\
#if DBL_MANT_DIG != 53
#  error "This code needs a double of 64 bits."
#endif"""
# avr-libc lacks these. The quotient undoes the rounding of the sum with 1.
_NOT_ON_AVR = {
    "log1pf": """\
static inline float tvmlite_log1pf(float x) {
  const float sum = 1 + x;
  return sum == 1 || x == INFINITY ? x : logf(sum) * (x / (sum - 1));
}""",
    "expm1f": """\
static inline float tvmlite_expm1f(float x) {
  const float power = expf(x);
  return power == 1 ? x : fabsf(x) > 1 ? power - 1 : (power - 1) * (x / logf(power));
}""",
}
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
    """A source file in the making. `prefix` begins the name of each helper. `dtypes` are those of its values."""

    def __init__(self, prefix: str = "", fast_math: bool = False) -> None:
        self.helpers, self._fast_math = Helpers(prefix), fast_math
        self.dtypes: set[DType] = set()
        self.definitions: list[str] = []
        self.reserved: set[str] = set()
        self._sources: dict[str, None] = {}
        self._prototypes: dict[str, dict[str, None]] = {}

    def add_source(self, text: str) -> None:
        """Include a user's C, before the kernels that call it are added."""
        # TVM compiles imports as C++, so its scripts mark their functions.
        self._sources[re.sub(r'extern\s+"C"\s+(?=\w)', "", text).strip("\n")] = None

    def add_extern(self, name: str, result: str, parameters: Sequence[str]) -> None:
        if not IDENTIFIER.fullmatch(name) or name in KEYWORDS or name.startswith(KERNEL_PREFIX):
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
        float_rules = self._float_rules(helpers)
        headers = {"stdint.h", *(_HEADER_OF[name] for name in used if name in _HEADER_OF)}
        if float_rules:
            headers.add("float.h")
        includes = "\n".join(f"#include <{header}>" for header in sorted(headers))
        imported = _MAY_BE_UNUSED.format("\n\n".join(self._sources)) if self._sources else ""
        missing = [f"{text}\n#define {name} tvmlite_{name}" for name, text in _NOT_ON_AVR.items() if name in used]
        for_avr = "\n".join(["#ifdef __AVR__", *missing, "#endif"]) if missing else ""
        # The helpers come first, so that no imported macro can change them.
        sections = [includes, *float_rules, for_avr, helpers, imported, self._undeclared(), *self.definitions]
        return "\n\n".join(filter(None, sections)) + "\n"

    def _undeclared(self) -> str:
        """Return a prototype of each extern that no header or import declares."""
        declared = self.imported_names() | _HEADER_OF.keys()
        needed = {name: forms for name, forms in self._prototypes.items() if name not in declared}
        for name, forms in needed.items():
            if len(forms) > 1:
                raise TVMTypeError(f"{name} is called in different ways: {' '.join(forms)} Declare it with import_c.")
        return "\n".join(form for (form,) in needed.values())

    def _float_rules(self, helpers: str) -> list[str]:
        """Return the directives that make a compiler round as the IR does, or else refuse the file."""
        # The helpers of 16-bit floats round from a double.
        rules = [_WIDE_DOUBLE] if FLOAT64 in self.dtypes or "(double " in helpers else []
        if not self._fast_math and any(dtype.is_float for dtype in self.dtypes):
            rules += [_NO_EXCESS_PRECISION, _NO_FUSING]
        return rules

"""The small C functions that give each operator a defined result for every operand, where C's own has none."""

from collections.abc import Iterator
from string import Template

from tvmlite._codegen.c.syntax import c_type, value_type
from tvmlite._core.ir.dtype import DType

# $T is the type, and $U an unsigned type that C does not promote to int. ${div} and such name other helpers.
_INTEGER = {
    "add": "$T $name($T a, $T b) { return ($T)(($U)a + ($U)b); }",
    "sub": "$T $name($T a, $T b) { return ($T)(($U)a - ($U)b); }",
    "mul": "$T $name($T a, $T b) { return ($T)(($U)a * ($U)b); }",
    "min": "$T $name($T a, $T b) { return b < a ? b : a; }",
    "max": "$T $name($T a, $T b) { return b > a ? b : a; }",
    "shift_left": "$T $name($T a, $T b) { return ($U)b < $bits ? ($T)(($U)a << b) : 0; }",
    "popcount": """$T $name($T a) {
  $U x = (uint${bits}_t)a, ones = ($U)-1;
  x -= (x >> 1) & (ones / 3);
  x = (x & (ones / 5)) + ((x >> 2) & (ones / 5));
  return ($T)((((x + (x >> 4)) & (ones / 17)) * (ones / 255)) >> (8 * sizeof x - 8));
}""",
    "clz": """$T $name($T a) {
  $T count = $bits;
  for ($U x = (uint${bits}_t)a; x; x >>= 1) --count;
  return count;
}""",
}
_SIGNED = {
    "div": "$T $name($T a, $T b) { return b == 0 ? 0 : b == -1 ? ($T)(0 - ($U)a) : ($T)(a / b); }",
    "mod": "$T $name($T a, $T b) { return b == 0 || b == -1 ? 0 : ($T)(a % b); }",
    "floordiv": "$T $name($T a, $T b) { return ($T)(${div}(a, b) - (${mod}(a, b) != 0 && (a < 0) != (b < 0))); }",
    "floormod": """$T $name($T a, $T b) {
  const $T rest = ${mod}(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? ($T)(rest + b) : rest;
}""",
    # The size of an allocation. One that saturates is refused; one that wrapped might be granted.
    "size": "$T $name($T a, $T b) { return b <= 0 ? 0 : a > INT64_MAX / 2 / b ? INT64_MAX / 2 : a * b; }",
    "shift_right": "$T $name($T a, $T b) { return ($T)(a >> (($U)b < $bits ? b : $bits - 1)); }",
    **{
        f"from_{real}": f"""$T $name({real} x) {{
  return x != x ? 0 : x <= -${{half}}{suffix} ? INT${{bits}}_MIN : x >= ${{half}}{suffix} ? INT${{bits}}_MAX : ($T)x;
}}"""
        for real, suffix in (("float", "f"), ("double", ""))
    },
}
_UNSIGNED = {
    **dict.fromkeys(("div", "floordiv"), "$T $name($T a, $T b) { return b ? ($T)(a / b) : 0; }"),
    **dict.fromkeys(("mod", "floormod"), "$T $name($T a, $T b) { return b ? ($T)(a % b) : 0; }"),
    "shift_right": "$T $name($T a, $T b) { return b < $bits ? ($T)(a >> b) : 0; }",
    **{
        f"from_{real}": f"""$T $name({real} x) {{
  return x >= 2 * ${{half}}{suffix} ? UINT${{bits}}_MAX : x > 0 ? ($T)x : 0;
}}"""
        for real, suffix in (("float", "f"), ("double", ""))
    },
}
_FLOAT = {
    "min": "$T $name($T a, $T b) { return b < a || b != b ? b : a; }",
    "max": "$T $name($T a, $T b) { return b > a || b != b ? b : a; }",
    "sigmoid": """$T $name($T x) {
  const $T small = exp$f(-fabs$f(x));
  return (x > 0 ? 1 : small) / (1 + small);
}""",
    "to_bits": """uint${bits}_t $name($T x) {
  const union { $T real; uint${bits}_t bits; } both = {x};
  return both.bits;
}""",
    "from_bits": """$T $name(uint${bits}_t bits) {
  const union { uint${bits}_t bits; $T real; } both = {bits};
  return both.real;
}""",
}
# A 16-bit float has $fraction bits of fraction, and its least normal exponent is $least.
_SHORT_FLOAT = {
    "to_bits": """uint16_t $name(double x) {
  const unsigned sign = signbit(x) ? 0x8000 : 0;
  int exponent = $least;
  if (x != x) return 0x7FC0 | $infinity;
  if (fabs(x) >= ldexp(1, 2 - $least)) return (uint16_t)(sign | $infinity);
  if (fabs(x) >= ldexp(1, $least)) exponent = ilogb(x);
  /* The leading one, and a fraction that rounds up, carry into the exponent. */
  return (uint16_t)(sign + ((unsigned)(exponent - $least) << $fraction) +
                    (unsigned)nearbyint(ldexp(fabs(x), $fraction - exponent)));
}""",
    "from_bits": """float $name(uint16_t bits) {
  const int size = bits & 0x7FFF, scale = size >> $fraction ? (size >> $fraction) - 1 : 0;
  const float x = size > $infinity ? NAN : size == $infinity ? INFINITY
                : ldexpf((float)(size - (scale << $fraction)), scale + $least - $fraction);
  return bits & 0x8000 ? -x : x;
}""",
    "round": "float $name(double x) { return ${from_bits}(${to_bits}(x)); }",
    "nextafter": """float $name(float x, float y) {
  if (!(x < y || x > y)) return x != x ? x : y;
  return ${from_bits}((uint16_t)(x == 0 ? (y < 0 ? 0x8001 : 1) : ${to_bits}(x) + ((x < y) == (x > 0) ? 1 : -1)));
}""",
}
_FORMATS = {
    "float16": {"fraction": "10", "least": "(-14)", "infinity": "0x7C00"},
    "bfloat16": {"fraction": "7", "least": "(-126)", "infinity": "0x7F80"},
}


class Helpers:
    """The helpers that a unit uses, each after those that it calls."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._definitions: dict[str, str] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._definitions.values())

    def name(self, operation: str, dtype: DType) -> str:
        """Define a helper, and return its name."""
        name = f"{self._prefix}{operation}_{dtype.name.replace('float', 'f').replace('int', 'i').replace('ui', 'u')}"
        if name not in self._definitions:
            if dtype.is_float:
                table = _SHORT_FLOAT if dtype.bits == 16 else _FLOAT
            else:
                table = _INTEGER | (_SIGNED if dtype.is_signed else _UNSIGNED)
            template = Template(table[operation])
            others = {key: self.name(key, dtype) for key in template.get_identifiers() if key in table}
            self._definitions[name] = "static inline " + template.substitute(
                others | _FORMATS.get(dtype.name, {}),
                name=name,
                T=value_type(dtype),
                U=c_type(f"uint{max(dtype.bits, 32)}"),
                bits=dtype.bits,
                half=f"0x1p{dtype.bits - 1}",
                f="f" if dtype.bits == 32 else "",
            )
        return name

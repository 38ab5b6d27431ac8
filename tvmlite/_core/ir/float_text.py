"""Floats as text. `str` of a NumPy scalar will not do: it obeys the print options, which can drop digits."""

import numpy


def float32_text(value: float) -> str:
    """Return the fewest digits that tell the float32 nearest to `value` from its neighbours, as Python spells them."""
    return repr(float(numpy.format_float_scientific(numpy.float32(value), unique=True)))

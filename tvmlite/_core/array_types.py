"""The element types that an array may hold, by name, by DLPack code, and as NumPy stores them."""

import numpy as np

from tvmlite._core.errors import TVMTypeError

_INT, _UINT, _FLOAT, _BFLOAT, _COMPLEX, _BOOL, _FIRST_FLOAT8 = 0, 1, 2, 4, 5, 6, 7
_FLOAT8_FORMATS = ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")

_IN_NUMPY = {
    "bool": (_BOOL, 8),
    **{f"int{bits}": (_INT, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (_UINT, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (_FLOAT, bits) for bits in (16, 32, 64)},
    **{f"complex{bits}": (_COMPLEX, bits) for bits in (64, 128)},
}
_BEYOND_NUMPY = {
    "bfloat16": (_BFLOAT, 16),
    "complex32": (_COMPLEX, 32),
    **{f"float8_{layout}": (code, 8) for code, layout in enumerate(_FLOAT8_FORMATS, _FIRST_FLOAT8)},
}

# A key is DLPack's type code in the low byte and the number of bits above it.
KEYS = {name: code | bits << 8 for name, (code, bits) in (_IN_NUMPY | _BEYOND_NUMPY).items()}
# TVM and MXNet describe bool as an unsigned integer of one bit, stored in a byte.
NAMES = {key: name for name, key in KEYS.items()} | {_UINT | 1 << 8: "bool"}
# The types that NumPy lacks are stored as their bits.
STORED_AS = {name: np.dtype(name) for name in _IN_NUMPY} | {
    name: np.dtype(f"uint{bits}") for name, (_, bits) in _BEYOND_NUMPY.items()
}
_NAME_OF_NUMPY = {STORED_AS[name]: name for name in _IN_NUMPY}


def is_in_numpy(name: str) -> bool:
    """Tell whether NumPy has the type itself."""
    return name in _IN_NUMPY


def name_of(dtype: np.dtype) -> str:
    """Return our name for a NumPy type, which may be one of the ml_dtypes package."""
    name = _NAME_OF_NUMPY.get(dtype) or dtype.name
    if name not in KEYS:
        raise TVMTypeError(f"expected elements of a bool, integer or float type, got {dtype}")
    if not dtype.isnative:
        order = "big" if dtype.byteorder == ">" else "little"
        raise TVMTypeError(f"expected this machine's byte order, got {order}-endian {name} ({dtype.str})")
    return name


def split_lanes(dtype: str) -> tuple[str, int]:
    """Split a name such as "float32x4" into its element type and its lanes."""
    if dtype in KEYS:
        return dtype, 1
    element, _, lanes = dtype.rpartition("x")
    if not (element and lanes.isdecimal() and 0 < int(lanes) < 2**16):
        element, lanes = dtype, "1"
    element = "bool" if element == "uint1" else element
    if element not in KEYS:
        raise TVMTypeError(f"expected an array dtype such as 'float32', 'int8' or 'float32x4', got {dtype!r}")
    return element, int(lanes)

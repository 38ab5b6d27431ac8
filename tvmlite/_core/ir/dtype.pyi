from typing import Final, final

MAX_LANES: Final[int]

@final
class DType:
    name: Final[str]
    bits: Final[int]
    lanes: Final[int]
    is_index: Final[bool]
    is_bool: Final[bool]
    is_integer: Final[bool]
    is_signed: Final[bool]
    is_float: Final[bool]
    is_handle: Final[bool]
    element: Final[DType]
    @property
    def itemsize(self) -> int: ...
    @property
    def min_value(self) -> int: ...
    @property
    def max_value(self) -> int: ...
    def with_lanes(self, lanes: int) -> DType: ...
    def as_data(self) -> DType: ...

BOOL: Final[DType]
HANDLE: Final[DType]
INT32: Final[DType]
INT64: Final[DType]
UINT64: Final[DType]
FLOAT32: Final[DType]
FLOAT64: Final[DType]
INDEX: Final[DType]
INDEX64: Final[DType]

def get_dtype(spelling: object) -> DType: ...

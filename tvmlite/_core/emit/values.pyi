from collections.abc import Iterable
from enum import Enum

from tvmlite._core.ir.dtype import DType
from tvmlite._core.ir.expr import Var

class RegionKind(Enum):
    FUNCTION = 0
    LOOP = 1
    BRANCH = 2
    ARM = 3
    FAILURE = 4

class Region:
    kind: RegionKind
    depth: int
    label: str
    lines: list[str]
    is_open: bool
    block: str
    has_check: bool
    writes: dict[Var, None] | None
    initial: list[Value]

class Value:
    type: DType
    name: str
    typed: str
    region: Region
    constant: float | None
    def __init__(self, dtype: DType, name: str, region: Region = ...) -> None: ...

def spell(dtype: DType) -> str: ...
def mangle(dtype: DType) -> str: ...
def machine_type(dtype: DType) -> DType: ...
def like(name: str, dtype: DType) -> DType: ...
def constant(dtype: DType, number: float) -> Value: ...
def constants(dtype: DType, numbers: Iterable[int]) -> Value: ...

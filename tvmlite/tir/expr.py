"""The expression classes."""

from tvmlite._core.ir.expr import *
from tvmlite._core.ir.iteration import CommReducer, IterVar
from tvmlite._exports import export_only

__all__ = [
    "Add", "And", "Broadcast", "BufferLoad", "Call", "Cast", "CommReducer", "Div", "EQ", "FloatImm", "FloorDiv",
    "FloorMod", "GE", "GT", "IntImm", "IterVar", "LE", "LT", "Let", "Max", "Min", "Mod", "Mul", "NE", "Not", "Or",
    "PrimExpr", "ProducerLoad", "Ramp", "Reduce", "Select", "Shuffle", "SizeVar", "StringImm", "Sub", "Var",
]  # fmt: skip
export_only(__name__)

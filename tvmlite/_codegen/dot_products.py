"""Dot products of words, as the machine's instruction or else as plain arithmetic."""

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import Add, Call, PrimExpr, Shuffle
from tvmlite._core.ir.intrinsics import reinterpret
from tvmlite._core.ir.operators import cast, const
from tvmlite._core.ir.walk import collect, rewrite
from tvmlite._lower.kernel import LoweredKernel
from tvmlite._targets.dot_products import WORD_DOTS, is_dot, ways_to_dot
from tvmlite._targets.target import Target


def select_dot_products(kernel: LoweredKernel, target: Target) -> LoweredKernel:
    """Replace each call that `dot_on_words` made, together with the addition to a total that takes it."""
    if not any(map(is_dot, collect(kernel.body, Call))):
        return kernel

    def added(total: PrimExpr, call: Call) -> PrimExpr:
        operands, lanes = WORD_DOTS[call.op.name], call.type.lanes
        fitting = [found for found in ways_to_dot(call.op.name, target.machine) if lanes % found.lanes == 0]
        if not fitting:
            return total + _by_shifts(call.args[0], call.args[1], operands)
        instruction, sums = fitting[0], []
        for start in range(0, lanes, instruction.lanes):
            part, a, b = (Shuffle([value], range(start, start + instruction.lanes)) for value in (total, *call.args))
            fields = (_fields(words, dtype, instruction.group) for words, dtype in zip((a, b), operands))
            sums.append(instruction.accumulate(part, *fields))
        return Shuffle(sums, range(lanes))

    body = rewrite(kernel.body, Add, lambda total: added(total.a, total.b) if is_dot(total.b) else None)
    body = rewrite(body, Call, lambda call: added(const(0, call.type), call) if is_dot(call) else None)
    return kernel._replace(body=body)


def _fields(words: PrimExpr, dtype: str, count: int) -> PrimExpr:
    """Return the `count` lowest fields of each word as one vector. LLVM knows no signs."""
    bits, lanes = get_dtype(dtype).bits, words.type.lanes
    low = words if bits * count == 32 else cast(words, f"int{bits * count}x{lanes}")
    return reinterpret(f"int{bits}x{lanes * count}", low)


def _by_shifts(a: PrimExpr, b: PrimExpr, operands: tuple[str, str]) -> PrimExpr:
    def field(word: PrimExpr, dtype: str, number: int) -> PrimExpr:
        shift = number * get_dtype(dtype).bits
        return cast(cast(word >> shift, get_dtype(dtype).with_lanes(word.type.lanes)), word.type)

    numbers = range(32 // get_dtype(operands[0]).bits)
    first, *others = (field(a, operands[0], number) * field(b, operands[1], number) for number in numbers)
    return sum(others, first)

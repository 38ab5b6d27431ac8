"""The instructions that multiply groups of narrow integers and sum each group into a lane of 32 bits."""

from dataclasses import dataclass

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import Broadcast, Call, PrimExpr
from tvmlite._core.ir.intrinsics import call_llvm_pure_intrin, reinterpret
from tvmlite._core.ir.operators import const
from tvmlite._core.ir.walk import contains
from tvmlite._targets.machine import Machine
from tvmlite._targets.target import Target


@dataclass(frozen=True)
class DotProduct:
    """One instruction, which the target has if it has one of the sets of features in `needs`."""

    intrinsic: str
    operands: tuple[str, str]
    lanes: int
    accumulates: bool
    needs: tuple[str, ...]

    @property
    def group(self) -> int:
        """The number of products in each lane's sum."""
        return 32 // get_dtype(self.operands[0]).bits

    def on_words(self, a: PrimExpr, b: PrimExpr) -> PrimExpr:
        """Return what one lane adds, for two int32 that hold its groups. It means the same on every target."""
        return Call(a.type, f"tir.dot_{'_'.join(self.operands)}", [a, b])

    def accumulate(self, total: PrimExpr, a: PrimExpr, b: PrimExpr) -> PrimExpr:
        """Return `total[lane] + sum(a[lane * group + k] * b[lane * group + k])`, which wraps and never saturates."""
        if self.operands in (_SIGNED_BYTES, _UNSIGNED_BYTES) and contains(a, Broadcast):
            # Only the last operand may be one lane of a register.
            a, b = b, a
        if self.accumulates:
            return call_llvm_pure_intrin(total.dtype, self.intrinsic, 0, total, a, b)
        return total + call_llvm_pure_intrin(total.dtype, self.intrinsic, 0, a, b)


class _Recentred(DotProduct):
    """An instruction for signed bytes, on unsigned ones: a * b is (a - 128) * b + 128 * b. Rows share that last sum."""

    def accumulate(self, total: PrimExpr, a: PrimExpr, b: PrimExpr) -> PrimExpr:
        signed, least = DotProduct(self.intrinsic, _SIGNED_BYTES, self.lanes, True, ()), const(-128, b.type)
        excess = signed.accumulate(const(0, total.type), b, least)
        return signed.accumulate(total, reinterpret(b.type, a) ^ least, b) - excess


_BYTES, _WORDS = ("uint8", "int8"), ("int16", "int16")
_SIGNED_BYTES, _UNSIGNED_BYTES = ("int8", "int8"), ("uint8", "uint8")
WORD_DOTS = {f"tir.dot_{a}_{b}": (a, b) for a, b in (_BYTES, _SIGNED_BYTES, _UNSIGNED_BYTES, _WORDS)}
_VNNI_256 = ("avxvnni", "avx512vnni avx512vl")
# By architecture. The best comes first.
_INSTRUCTIONS = {
    "x86": (
        DotProduct("llvm.x86.avx512.vpdpbusd.512", _BYTES, 16, True, ("avx512vnni",)),
        DotProduct("llvm.x86.avx512.vpdpbusd.256", _BYTES, 8, True, _VNNI_256),
        DotProduct("llvm.x86.avx512.vpdpwssd.512", _WORDS, 16, True, ("avx512vnni",)),
        DotProduct("llvm.x86.avx512.pmaddw.d.512", _WORDS, 16, False, ("avx512bw",)),
        DotProduct("llvm.x86.avx512.vpdpwssd.256", _WORDS, 8, True, _VNNI_256),
        DotProduct("llvm.x86.avx2.pmadd.wd", _WORDS, 8, False, ("avx2",)),
        DotProduct("llvm.x86.sse2.pmadd.wd", _WORDS, 4, False, ("sse2",)),
    ),
    "aarch64": (
        DotProduct("llvm.aarch64.neon.sdot", _SIGNED_BYTES, 4, True, ("dotprod",)),
        DotProduct("llvm.aarch64.neon.udot", _UNSIGNED_BYTES, 4, True, ("dotprod",)),
        DotProduct("llvm.aarch64.neon.usdot", _BYTES, 4, True, ("i8mm",)),
        _Recentred("llvm.aarch64.neon.sdot", _BYTES, 4, True, ("dotprod",)),
    ),
}


def dot_products(machine: Machine) -> list[DotProduct]:
    """Return the instructions that `machine` has."""
    return [
        instruction
        for instruction in _INSTRUCTIONS.get(machine.architecture, ())
        if any(all(map(machine.has, features.split())) for features in instruction.needs)
    ]


def dot_product(target: Target, a_dtype: str, b_dtype: str) -> DotProduct | None:
    """Return the target's widest instruction for operands of these types, if it has one."""
    return next((found for found in dot_products(target.machine) if found.operands == (a_dtype, b_dtype)), None)

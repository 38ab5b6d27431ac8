"""The instructions that multiply groups of narrow integers and sum each group into a lane of 32 bits."""

from collections.abc import Sequence
from dataclasses import dataclass

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import Broadcast, Call, PrimExpr
from tvmlite._core.ir.intrinsics import call_llvm_pure_intrin, reinterpret
from tvmlite._core.ir.operators import cast, const
from tvmlite._core.ir.walk import contains
from tvmlite._targets.machine import Machine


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

    @property
    def cost(self) -> int:
        """The instructions that add to one total."""
        return 1 if self.accumulates else 2

    def on_words(self, a: PrimExpr, b: PrimExpr) -> PrimExpr:
        """Return `dot_on_words` for this instruction's operands."""
        return dot_on_words(a, b, self.operands)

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


class _ByHalves(DotProduct):
    """Bytes on an instruction for 16 bits: the even ones, and then the odd ones. Rows and columns share the shifts."""

    cost = 4

    def accumulate(self, total: PrimExpr, a: PrimExpr, b: PrimExpr) -> PrimExpr:
        halves, lanes = DotProduct(self.intrinsic, _WORDS, self.lanes, False, ()), 2 * self.lanes
        a, b = reinterpret(f"uint16x{lanes}", a), reinterpret(f"int16x{lanes}", b)
        mask, byte = const(0xFF, a.type), const(8, b.type)
        for x, y in (a & mask, b << byte >> byte), (a >> const(8, a.type), b >> byte):
            total = halves.accumulate(total, reinterpret(y.type, x), y)
        return total


class _Widening(DotProduct):
    """An instruction for 16 bits, whose second operand is widened from bytes. The load does that."""

    def accumulate(self, total: PrimExpr, a: PrimExpr, b: PrimExpr) -> PrimExpr:
        return super().accumulate(total, a, cast(b, a.type))


@dataclass(frozen=True)
class _ByPairs(DotProduct):
    """Bytes on an instruction that first sums pairs of products in 16 bits. That saturates unless they are small."""

    pairs_intrinsic: str
    cost = 3

    def accumulate(self, total: PrimExpr, a: PrimExpr, b: PrimExpr) -> PrimExpr:
        pairs = call_llvm_pure_intrin(f"int16x{2 * self.lanes}", self.pairs_intrinsic, 0, a, b)
        return super().accumulate(total, pairs, const(1, pairs.type))


_BYTES, _WORDS = ("uint8", "int8"), ("int16", "int16")
_SIGNED_BYTES, _UNSIGNED_BYTES, _MIXED = ("int8", "int8"), ("uint8", "uint8"), ("int16", "int8")
WORD_DOTS = {f"tir.dot_{a}_{b}": (a, b) for a, b in (_BYTES, _SIGNED_BYTES, _UNSIGNED_BYTES, _WORDS, _MIXED)}
_SMALL_BYTES = "tir.dot_small_uint8_int8"
WORD_DOTS[_SMALL_BYTES] = _BYTES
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
# What x86 does with bytes if it lacks VNNI.
_BY_PAIRS = (
    _ByPairs("llvm.x86.avx512.pmaddw.d.512", _BYTES, 16, False, ("avx512bw",), "llvm.x86.avx512.pmaddubs.w.512"),
    _ByPairs("llvm.x86.avx2.pmadd.wd", _BYTES, 8, False, ("avx2",), "llvm.x86.avx2.pmadd.ub.sw"),
    _ByPairs("llvm.x86.sse2.pmadd.wd", _BYTES, 4, False, ("ssse3",), "llvm.x86.ssse3.pmadd.ub.sw.128"),
)
_BY_PMADDWD = tuple(
    kind(row.intrinsic, operands, row.lanes, False, row.needs)
    for kind, operands in ((_ByHalves, _BYTES), (_Widening, _MIXED))
    for row in _INSTRUCTIONS["x86"]
    if not row.accumulates
)


def dot_name(fields: Sequence[str], is_small: bool = False) -> str:
    """Return the name of the dot product of words with these `fields`. `is_small`: any two products fit in int16."""
    return _SMALL_BYTES if is_small and tuple(fields) == _BYTES else f"tir.dot_{'_'.join(fields)}"


def dot_on_words(a: PrimExpr, b: PrimExpr, fields: Sequence[str], is_small: bool = False) -> PrimExpr:
    """Return what one lane adds, for two int32 that hold its groups. It means the same on every target."""
    return Call(a.type, dot_name(fields, is_small), [a, b])


def is_dot(node: PrimExpr) -> bool:
    """Return whether `node` is what `dot_on_words` gives."""
    return isinstance(node, Call) and node.op.name in WORD_DOTS


def _available(rows: Sequence[DotProduct], machine: Machine) -> list[DotProduct]:
    return [row for row in rows if any(all(map(machine.has, features.split())) for features in row.needs)]


def dot_products(machine: Machine) -> list[DotProduct]:
    """Return the instructions that `machine` has."""
    return _available(_INSTRUCTIONS.get(machine.architecture, ()), machine)


def ways_to_dot(name: str, machine: Machine) -> list[DotProduct]:
    """Return the instructions, and the exact sequences of them, for the dot product `name`. The best comes first."""
    rows = dot_products(machine) + _available([*(_BY_PAIRS if name == _SMALL_BYTES else ()), *_BY_PMADDWD], machine)
    return [row for row in rows if row.operands == WORD_DOTS.get(name)]

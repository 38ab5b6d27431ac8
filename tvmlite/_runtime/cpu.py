"""The processor that some machine code needs, and whether this one will do."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

from tvmlite._runtime import arm_features
from tvmlite._runtime.platform import PLATFORM

# Generated code has no need of these. Most manage the system, or are for cryptography.
_OPTIONAL = frozenset(
    """
    adx aes amx-avx512 amx-bf16 amx-complex amx-fp16 amx-fp8 amx-int8 amx-movrs amx-tf32 amx-tile amx-transpose
    avx512vp2intersect cldemote clflushopt clwb clzero cmpccxadd crypto enqcmd fsgsbase hreset invpcid kl lwp movdir64b
    movdiri movrs mwaitx pclmul pconfig pku prefetchi prefetchwt1 prfchw ptwrite raoint rdpid rdpru rdrnd rdseed rtm
    serialize sgx sha sha2 sha512 shstk sm3 sm4 sse4a tsxldtrk uintr usermsr vaes vpclmulqdq waitpkg wbnoinvd widekl
    xsavec xsaveopt xsaves
    """.split()  # noqa: SIM905
)
# Those that an intrinsic needs, by the start of its name. The first match counts. Any other may need them all.
_NEEDED_BY_INTRINSICS = {
    r"x86\.(s?sse\d*\.|avx(?!512\.vp2)|bmi|fma|vcvtp|vgf2p8)|aarch64\.neon\.(?!pmull64)": (),
    r"x86\.aesni\.\w+\.(256|512)": ("aes", "vaes"),
    r"x86\.aesni": ("aes",),
    r"x86\.pclmulqdq\.(256|512)": ("pclmul", "vpclmulqdq"),
    r"x86\.pclmulqdq": ("pclmul",),
    r"x86\.sha(1|256)": ("sha",),
    r"x86\.sse4a": ("sse4a",),
}
# Features that many CPUs with the same vectors lack, by what LLVM text holds if it can gain from them.
_FOR_SOME_CODE = {
    "vpdp": "avx512vnni avxvnni avxvnniint8 avxvnniint16",
    "x i8>": "avx512vbmi avx512vbmi2 gfni",
    "ctpop": "avx512bitalg avx512vpopcntdq",
    "half": "avx512fp16",
    "bfloat": "avx512bf16 avxneconvert",
    "vpmadd52": "avx512ifma avxifma",
}


def _vex_256(opcode_map: int) -> bytes:
    """Return a pattern for the prefix of an integer instruction on 256 bits, whatever its registers are."""
    return rb"\xc4[%b][%b]" % (re.escape(bytes(range(opcode_map, 256, 32))), re.escape(bytes(range(5, 256, 8))))


# Those that compute, each with bytes that x86 code holds if it uses them. Given sse4a, LLVM uses it for shuffles.
_OPCODES = {
    "sse4a": rb"[\x66\xf2][\x40-\x4f]?\x0f[\x78\x79]|[\xf2\xf3][\x40-\x4f]?\x0f\x2b",
    "sha": rb"\x0f\x38[\xc8-\xcd]|\x0f\x3a\xcc",
    "rdseed": rb"\x0f\xc7[\xf8-\xff]",
    # Their forms of 512 bits go unseen, but a CPU without these two lacks some of the AVX-512 of one that has them.
    "vaes": _vex_256(2) + rb"[\xdc-\xdf]",
    "vpclmulqdq": _vex_256(3) + rb"\x44",
    # Nearly all CPUs have these, or nearly none. They count as used.
    **dict.fromkeys(("aes", "pclmul", "rdrnd", "avx512vp2intersect", "sha512", "sm3", "sm4"), b""),
}


@dataclass(frozen=True)
class Cpu:
    """`features` are the instruction sets that code may use, under LLVM's names."""

    triple: str
    name: str
    features: frozenset[str]

    @property
    def architecture(self) -> str:
        return self.triple.partition("-")[0]

    def obstacle(self) -> str | None:
        """Say why this process cannot run code made for this CPU, or return None if it can."""
        host = host_cpu()
        if self.architecture != host.architecture or PLATFORM.name not in self.triple:
            return f"the code is for {self.triple}, but this CPU is {host.triple}"
        if missing := self.features - host.features:
            return f"the code is for the CPU {self.name}, but this CPU ({host.name}) lacks {', '.join(sorted(missing))}"
        return None

    def for_llvm_text(self, text: str, wanted: Iterable[str] = ()) -> "Cpu":
        """Return this CPU without the optional features, but for those that `text` needs or that are `wanted`."""
        if " asm " in text:
            return self
        kept = set(wanted)
        for name in set(re.findall(r"llvm\.((?:x86|aarch64)\.[\w.]+)", text)):
            rows = (needed for start, needed in _NEEDED_BY_INTRINSICS.items() if re.match(start, name))
            kept.update(next(rows, self.features))
        return self._keeping(kept)

    def for_own_text(self, text: str, wanted: Iterable[str] = ()) -> "Cpu":
        """Do as `for_llvm_text` for text with no part that a user wrote. Its types tell what else it can spare."""
        cpu = self._keeping(wanted)
        # AVX10 stands for all of these together.
        if any(name.startswith("avx10") for name in cpu.features):
            return cpu
        spared = {name for mark, names in _FOR_SOME_CODE.items() if mark not in text for name in names.split()}
        return replace(cpu, features=cpu.features - spared.difference(wanted))

    def for_old_code(self, code: bytes) -> "Cpu":
        """Return what `code` needs of this CPU, if LLVM was given all its features. It is machine code, or text."""
        if not code or self.architecture != "x86_64":
            return self
        if not PLATFORM.object_format.is_machine_code(code):
            return self.for_llvm_text(code.decode(errors="replace"))
        return self._keeping(name for name in self.features & _OPCODES.keys() if re.search(_OPCODES[name], code))

    def _keeping(self, optional: Iterable[str]) -> "Cpu":
        return replace(self, features=self.features - _OPTIONAL.difference(optional))


@cache
def host_cpu() -> Cpu:
    """Return the CPU that runs this process."""
    from tvmlite._runtime.llvm import binding

    features = frozenset(name for name, present in binding.get_host_cpu_features().items() if present)
    triple = binding.get_process_triple()
    return Cpu(triple, binding.get_host_cpu_name(), features | arm_features.host_features(triple))

"""x86-64, and the features of each CPU. llvmlite cannot list them, and LLVM aborts on a name that it does not know."""

from functools import partial

from tvmlite._core.errors import TVMValueError
from tvmlite._runtime.cpu import Cpu
from tvmlite._targets.architecture import Architecture, Features, plus
from tvmlite._targets.machine import Machine

BASELINE = frozenset(("64bit", "cmov", "cx8", "fxsr", "mmx", "sse", "sse2"))

# Only what a compiler may use unasked, or a kernel may want, is listed.
_CORE2 = plus(BASELINE, "sse3 ssse3 cx16 sahf")
_NEHALEM = plus(_CORE2, "sse4.1 sse4.2 popcnt crc32")
_SANDY_BRIDGE = plus(_NEHALEM, "avx xsave")
_HASWELL = plus(_SANDY_BRIDGE, "avx2 fma f16c bmi bmi2 lzcnt movbe")
_SKYLAKE_SERVER = plus(_HASWELL, "avx512f avx512bw avx512cd avx512dq avx512vl")
_CASCADE_LAKE = plus(_SKYLAKE_SERVER, "avx512vnni")
_ICE_LAKE = plus(_CASCADE_LAKE, "avx512vbmi avx512vbmi2 avx512ifma avx512bitalg avx512vpopcntdq gfni")

CPUS: dict[str, Features] = {
    name: features
    for names, features in (
        ("x86-64 generic k8 opteron nocona", BASELINE),
        ("core2 atom bonnell", _CORE2),
        ("penryn", plus(_CORE2, "sse4.1")),
        ("x86-64-v2 nehalem corei7 westmere silvermont goldmont goldmont-plus tremont", _NEHALEM),
        ("sandybridge corei7-avx bdver1", _SANDY_BRIDGE),
        ("ivybridge core-avx-i btver2", plus(_SANDY_BRIDGE, "f16c")),
        ("bdver2 bdver3", plus(_SANDY_BRIDGE, "f16c fma")),
        ("x86-64-v3 haswell core-avx2 broadwell skylake bdver4 znver1 znver2 znver3", _HASWELL),
        ("alderlake raptorlake meteorlake arrowlake lunarlake sierraforest", plus(_HASWELL, "avxvnni gfni")),
        ("x86-64-v4 skylake-avx512 skx", _SKYLAKE_SERVER),
        ("cannonlake", plus(_SKYLAKE_SERVER, "avx512vbmi avx512ifma")),
        ("cascadelake", _CASCADE_LAKE),
        ("cooperlake", plus(_CASCADE_LAKE, "avx512bf16")),
        ("icelake-client icelake-server tigerlake rocketlake", _ICE_LAKE),
        ("znver4", plus(_ICE_LAKE, "avx512bf16")),
        ("znver5", plus(_ICE_LAKE, "avx512bf16 avxvnni")),
        ("sapphirerapids emeraldrapids graniterapids", plus(_ICE_LAKE, "avx512bf16 avx512fp16 avxvnni")),
    )
    for name in names.split()
}

_NEEDS: dict[str, tuple[str, ...]] = {
    "ssse3": ("sse3",),
    "sse4.1": ("ssse3",),
    "sse4.2": ("sse4.1",),
    "avx": ("sse4.2",),
    "sse4a": ("sse3",),
    **dict.fromkeys(("avx2", "fma", "f16c", "fma4", "xop", "vpclmulqdq", "sm3"), ("avx",)),
    **dict.fromkeys(("avxvnni", "avxifma", "avxneconvert", "avxvnniint8", "avxvnniint16"), ("avx2",)),
    **dict.fromkeys(("vaes", "sha512", "sm4"), ("avx2",)),
    "avx512f": ("avx2", "fma", "f16c"),
    **dict.fromkeys(("avx512bw", "avx512cd", "avx512dq", "avx512vl", "avx512vnni", "avx512ifma"), ("avx512f",)),
    **dict.fromkeys(("avx512vpopcntdq", "avx512vp2intersect"), ("avx512f",)),
    **dict.fromkeys(("avx512vbmi", "avx512vbmi2", "avx512bitalg", "avx512bf16", "avx512fp16"), ("avx512bw",)),
    "avx10.1": tuple(sorted(CPUS["znver4"] - _HASWELL)) + ("avx512fp16",),
    "avx10.2": ("avx10.1",),
}


class X86(Architecture):
    baseline, prerequisites = BASELINE, _NEEDS

    def named_cpu(self, name: str, is_native: bool) -> tuple[str, Features]:
        name = "x86-64" if name in ("", "generic") else name
        if name not in CPUS:
            raise TVMValueError(f"unknown -mcpu={name}: expected one of {', '.join(sorted(CPUS))}")
        return name, CPUS[name]

    def machine(self, cpu: Cpu) -> Machine:
        x86 = partial(Machine, cpu, "x86", has_fma="fma" in cpu.features)
        if "avx512f" in cpu.features:
            return x86(vector_bytes=64, vector_registers=32, masked_bits=1 if "avx512bw" in cpu.features else 32)
        if "avx" in cpu.features:
            return x86(vector_bytes=32, vector_registers=16, masked_bits=32)
        return x86(vector_bytes=16, vector_registers=16)

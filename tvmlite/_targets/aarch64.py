"""64-bit Arm, and the features of each CPU. llvmlite cannot list them."""

from tvmlite._core.errors import TVMValueError
from tvmlite._runtime.arm_features import CAPABILITIES
from tvmlite._runtime.cpu import Cpu
from tvmlite._targets.architecture import Architecture, Features, plus
from tvmlite._targets.machine import Machine

BASELINE = frozenset(("fp-armv8", "neon"))

# Only what a kernel may want is listed. Boards often lack the instructions for cryptography, and phones turn SVE off.
_V8_1 = plus(BASELINE, "rdm")
_V8_4 = plus(_V8_1, "dotprod")
_V8_6 = plus(_V8_4, "bf16 i8mm")
_CORTEX_A55 = plus(_V8_4, "fullfp16")
_APPLE_M1 = plus(_CORTEX_A55, "fp16fml")
_APPLE_M2 = _APPLE_M1 | _V8_6

CPUS: dict[str, Features] = {
    name: features
    for names, features in (
        ("generic cortex-a34 cortex-a35 cortex-a53 cortex-a57 cortex-a72 cortex-a73", BASELINE),
        ("apple-a7 apple-a8 apple-a9 exynos-m3 kryo thunderx", BASELINE),
        ("apple-a10 falkor thunderx2t99", _V8_1),
        ("apple-a11 apple-a12 carmel", plus(_V8_1, "fullfp16")),
        ("a64fx", plus(_V8_1, "fullfp16 sve")),
        ("cortex-a55 cortex-a65 cortex-a75 cortex-a76 cortex-a76ae cortex-a77 cortex-x1 cortex-x1c", _CORTEX_A55),
        ("cortex-a78 cortex-a78ae cortex-a78c exynos-m4 exynos-m5 neoverse-e1 neoverse-n1", _CORTEX_A55),
        ("apple-a13 apple-a14 apple-m1 tsv110", _APPLE_M1),
        ("ampere1 ampere1a ampere1b", plus(_V8_6, "fullfp16")),
        ("apple-a15 apple-a16 apple-a17 apple-a18 apple-m2 apple-m3 apple-m4 apple-m5 oryon-1", _APPLE_M2),
        ("cortex-a510 cortex-a520 cortex-a710 cortex-a715 cortex-a720 cortex-a725", _APPLE_M2),
        ("cortex-x2 cortex-x3 cortex-x4 cortex-x925", _APPLE_M2),
        ("neoverse-v1", plus(_APPLE_M2, "sve")),
        ("cobalt-100 grace neoverse-n2 neoverse-n3 neoverse-v2 neoverse-v3", plus(_APPLE_M2, "sve sve2")),
    )
    for name in names.split()
}

# Names in -mattr that stand for several features.
_GROUPS: dict[str, Features] = {
    name: features
    for names, features in (
        ("crypto", frozenset(("aes", "sha2"))),
        ("v8a", BASELINE),
        ("v8.1a v8.2a v8.3a", _V8_1),
        ("v8.4a v8.5a v9a", _V8_4),
        ("v8.6a v8.7a v8.8a v8.9a v9.1a v9.2a v9.3a v9.4a", _V8_6),
    )
    for name in names.split()
}


class AArch64(Architecture):
    baseline = BASELINE
    prerequisites = {
        **dict.fromkeys(("fp16fml", "sve"), ("fullfp16",)),
        "sha3": ("sha2",),
        "sve2": ("sve",),
        "sme": ("bf16", "fullfp16"),
    }

    def named_cpu(self, name: str, is_native: bool) -> tuple[str, Features]:
        name = name or "generic"
        if name not in CPUS:
            raise TVMValueError(f"unknown -mcpu={name} for AArch64: expected one of {', '.join(sorted(CPUS))}")
        return name, CPUS[name]

    def feature_names(self, is_native: bool) -> list[str]:
        own = (name for bits in CAPABILITIES.values() for name in bits)
        return sorted({*own, *_GROUPS, *(super().feature_names(is_native) or ())})

    def turn_on(self, features: Features, feature: str) -> Features:
        return features | _GROUPS[feature] if feature in _GROUPS else super().turn_on(features, feature)

    def turn_off(self, features: Features, feature: str) -> Features:
        if feature in _GROUPS:
            raise TVMValueError(f"-mattr cannot turn off {feature}, which is a group: name its features instead")
        return super().turn_off(features, feature)

    def machine(self, cpu: Cpu) -> Machine:
        return Machine(cpu, "aarch64", has_fma=True, multiplies_by_lane=True)


def tuned_as(name: str) -> str:
    """Return the CPU for which LLVM is to order instructions. It aborts on gaps in its models of rarer ones."""
    return name if name.startswith(("apple-", "cortex-", "neoverse-")) else "generic"

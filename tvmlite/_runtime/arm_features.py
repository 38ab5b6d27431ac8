"""The features of an AArch64 CPU, as Linux tells them to a process. llvmlite reports only a few."""

import ctypes

# The bit of each feature, in the word that `getauxval` gives for a constant of C.
CAPABILITIES: dict[str, dict[str, int]] = {
    "AT_HWCAP": {
        **{"fp-armv8": 0, "neon": 1, "aes": 3, "sha2": 6, "crc": 7, "lse": 8, "fullfp16": 9, "rdm": 12, "jsconv": 13},
        **{"complxnum": 14, "rcpc": 15, "sha3": 17, "sm4": 19, "dotprod": 20, "sve": 22, "fp16fml": 23},
    },
    "AT_HWCAP2": {"sve2": 1, "i8mm": 13, "bf16": 14, "sme": 23},
}
_CONSTANTS = {"AT_HWCAP": 16, "AT_HWCAP2": 26}


def host_features(triple: str) -> frozenset[str]:
    """Return those of this CPU, given the triple of this process. Other systems and architectures have none."""
    if not triple.startswith("aarch64") or "linux" not in triple:
        return frozenset()
    read = ctypes.CFUNCTYPE(ctypes.c_ulong, ctypes.c_ulong)(("getauxval", ctypes.CDLL(None)))
    return frozenset(
        name for word, bits in CAPABILITIES.items() for name, bit in bits.items() if read(_CONSTANTS[word]) >> bit & 1
    )

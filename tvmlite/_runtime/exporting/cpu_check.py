"""C text that tells whether the CPU that runs it has the instructions of some code."""

from typing import NamedTuple

from tvmlite._runtime.arm_features import CAPABILITIES
from tvmlite._runtime.cpu import Cpu

_EAX, _EBX, _ECX, _EDX = range(4)
# The bits of XCR0 by which the system promises to save a kind of register.
_YMM, _ZMM, _TILES, _APX = 0x6, 0xE6, 0x60000, 0x80000


class _Word(NamedTuple):
    """A result of cpuid, and the register state that some of its features need too."""

    leaf: int
    subleaf: int
    register: int
    state: int = 0


# The bit of each feature that computes. Those that only manage the system are left out: no kernel uses them, and a
# library would refuse good CPUs for them.
_X86: dict[_Word, dict[str, int]] = {
    _Word(1, 0, _ECX): {
        **{"sse3": 0, "pclmul": 1, "ssse3": 9, "cx16": 13, "sse4.1": 19, "sse4.2": 20, "crc32": 20, "movbe": 22},
        **{"popcnt": 23, "aes": 25},
    },
    _Word(1, 0, _ECX, _YMM): {"fma": 12, "avx": 28, "f16c": 29},
    _Word(7, 0, _EBX): {"bmi": 3, "bmi2": 8, "adx": 19, "sha": 29},
    _Word(7, 0, _EBX, _YMM): {"avx2": 5},
    _Word(7, 0, _EBX, _ZMM): {
        **{"avx512f": 16, "avx512dq": 17, "avx512ifma": 21, "avx512cd": 28, "avx512bw": 30, "avx512vl": 31},
    },
    _Word(7, 0, _ECX): {"gfni": 8},
    _Word(7, 0, _ECX, _YMM): {"vaes": 9, "vpclmulqdq": 10},
    _Word(7, 0, _ECX, _ZMM): {
        **{"avx512vbmi": 1, "avx512vbmi2": 6, "avx512vnni": 11, "avx512bitalg": 12, "avx512vpopcntdq": 14},
    },
    _Word(7, 0, _EDX, _ZMM): {"avx512vp2intersect": 8, "avx512fp16": 23},
    _Word(7, 0, _EDX, _TILES): {"amx-bf16": 22, "amx-tile": 24, "amx-int8": 25},
    _Word(7, 1, _EAX, _YMM): {"sha512": 0, "sm3": 1, "sm4": 2, "avxvnni": 4, "avxifma": 23},
    _Word(7, 1, _EAX, _ZMM): {"avx512bf16": 5},
    _Word(7, 1, _EAX, _TILES): {"amx-fp16": 21},
    _Word(7, 1, _EDX, _YMM): {"avxvnniint8": 4, "avxneconvert": 5, "avxvnniint16": 10},
    _Word(7, 1, _EDX, _ZMM): {"avx10.1": 19},
    _Word(7, 1, _EDX, _APX): dict.fromkeys(("egpr", "push2pop2", "ppx", "ndd", "ccmp", "nf", "cf", "zu"), 21),
    # The low byte is the version of AVX10, in which this bit is set from 2 on.
    _Word(0x24, 0, _EBX, _ZMM): {"avx10.2": 1},
    _Word(0x80000001, 0, _ECX): {"sahf": 0, "lzcnt": 5, "sse4a": 6, "tbm": 21},
    _Word(0x80000001, 0, _ECX, _YMM): {"xop": 11, "fma4": 16},
}

# PORTABLE marks a function that runs before the verdict, whatever options the compiler is given.
_PROBES = """\
#include <stdint.h>

#ifdef __x86_64__
#define PORTABLE __attribute__((target("no-sse3,no-bmi,no-bmi2,no-lzcnt,no-movbe,no-popcnt,no-tbm")))

PORTABLE static uint32_t cpuid(uint32_t leaf, uint32_t subleaf, int word) {
  uint32_t words[4];
  __asm__("cpuid" : "=a"(words[0]), "=b"(words[1]), "=c"(words[2]), "=d"(words[3]) : "0"(leaf), "2"(subleaf));
  return words[word];
}

PORTABLE __attribute__((unused)) static int has(uint32_t leaf, uint32_t subleaf, int word, uint32_t state, int bit) {
  uint32_t saved = 0;
  if (leaf > cpuid(leaf & 0x80000000, 0, 0)) return 0;
  if (cpuid(1, 0, 2) >> 27 & 1) __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  return (saved & state) == state && cpuid(leaf, subleaf, word) >> bit & 1;
}
#else
#define PORTABLE
#endif

#ifdef __linux__
#include <sys/auxv.h>
#endif
"""
_VERDICT = """
PORTABLE static const char *test_features(void) {{
#ifdef __x86_64__
{x86_tests}#endif
#ifdef __linux__
{aarch64_tests}#endif
  return "";
}}

PORTABLE static const char *cpu_obstacle(void) {{
  static const char *known;
  const char *verdict = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (!verdict) __atomic_store_n(&known, verdict = test_features(), __ATOMIC_RELAXED);
  return *verdict ? verdict : 0;
}}
"""


def cpu_check(cpu: Cpu) -> str:
    """Define `PORTABLE`, and `cpu_obstacle()`, which says what this CPU lacks, or gives null."""
    aarch64_tests = _aarch64_tests(cpu) if cpu.triple.startswith(("aarch64", "arm64")) else ""
    return _PROBES + _VERDICT.format(x86_tests=_x86_tests(cpu), aarch64_tests=aarch64_tests)


def _test(condition: str, feature: str) -> str:
    return f'  if (!({condition})) return "the code needs {feature}, which this CPU lacks";\n'


def _x86_tests(cpu: Cpu) -> str:
    """The library's C also needs whatever the options of its compiler turn on."""
    tests = []
    for word, bits in _X86.items():
        for feature, bit in bits.items():
            test = _test(f"has({', '.join(map(hex, word))}, {bit})", feature)
            macro = feature.upper().replace(".", "_").replace("-", "_")
            tests.append(test if feature in cpu.features else f"#ifdef __{macro}__\n{test}#endif\n")
    return "".join(tests)


def _aarch64_tests(cpu: Cpu) -> str:
    return "".join(
        _test(f"getauxval({word}) >> {bit} & 1", feature)
        for word, bits in CAPABILITIES.items()
        for feature, bit in bits.items()
        if feature in cpu.features
    )

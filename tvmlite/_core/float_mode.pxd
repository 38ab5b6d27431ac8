# A thread's floating-point mode: how it rounds, and whether it takes subnormal operands and results for zero.

from libc.stdint cimport uint64_t


cdef extern from * nogil:
    """
    #if defined(__x86_64__)
    /* MXCSR less its exception flags, and above it the x87 control word, from which libm reads the rounding. */
    #define TVMLITE_STANDARD_FLOAT_MODE 0x037F00001F80ULL
    #define TVMLITE_EXCEPTION_FLAGS 0x3Fu

    static inline uint64_t tvmlite_float_mode(void) {
        uint16_t x87;
        __asm__ volatile("fnstcw %0" : "=m"(x87));
        return (uint64_t)x87 << 32 | (__builtin_ia32_stmxcsr() & ~TVMLITE_EXCEPTION_FLAGS);
    }

    static inline void tvmlite_write_float_mode(uint64_t mode) {
        uint16_t x87 = mode >> 32;
        uint32_t sse = (uint32_t)mode | (__builtin_ia32_stmxcsr() & TVMLITE_EXCEPTION_FLAGS);
        __asm__ volatile("fldcw %0; ldmxcsr %1" : : "m"(x87), "m"(sse) : "memory");
    }
    #elif defined(__aarch64__)
    #define TVMLITE_STANDARD_FLOAT_MODE 0

    static inline uint64_t tvmlite_float_mode(void) {
        uint64_t mode;
        __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
        return mode;
    }

    #define tvmlite_write_float_mode(mode) __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory")
    #else
    #include <fenv.h>
    #define TVMLITE_STANDARD_FLOAT_MODE FE_TONEAREST
    #define tvmlite_float_mode fegetround
    #define tvmlite_write_float_mode fesetround
    #endif

    /* Returns the previous mode. Reading it is cheap, and writing it stalls the pipeline. */
    static inline uint64_t tvmlite_set_float_mode(uint64_t mode) {
        uint64_t previous = tvmlite_float_mode();
        if (mode != previous) tvmlite_write_float_mode(mode);
        return previous;
    }
    """
    const uint64_t STANDARD_FLOAT_MODE "TVMLITE_STANDARD_FLOAT_MODE"
    uint64_t float_mode "tvmlite_float_mode"()
    uint64_t set_float_mode "tvmlite_set_float_mode"(uint64_t mode)

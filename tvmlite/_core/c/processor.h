/* All that the runtime asks of an instruction set.

   A float mode says how a thread rounds, and whether it takes subnormal operands and results for zero. */
#pragma once

#include <stdint.h>

#if defined(__x86_64__)
/* MXCSR less its exception flags, and above it the x87 control word, from which libm reads the rounding. */
#define STANDARD_FLOAT_MODE 0x037F00001F80ULL
#define EXCEPTION_FLAGS 0x3Fu

static inline uint64_t float_mode(void) {
  uint16_t x87;
  __asm__ volatile("fnstcw %0" : "=m"(x87));
  return (uint64_t)x87 << 32 | (__builtin_ia32_stmxcsr() & ~EXCEPTION_FLAGS);
}

static inline void write_float_mode(uint64_t mode) {
  const uint16_t x87 = mode >> 32;
  const uint32_t sse = (uint32_t)mode | (__builtin_ia32_stmxcsr() & EXCEPTION_FLAGS);
  __asm__ volatile("fldcw %0; ldmxcsr %1" : : "m"(x87), "m"(sse) : "memory");
}

static inline void spin_gently(void) { __builtin_ia32_pause(); }

static inline void see_new_code(void) {}
#elif defined(__aarch64__)
#define STANDARD_FLOAT_MODE 0

static inline uint64_t float_mode(void) {
  uint64_t mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}

static inline void write_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }

static inline void spin_gently(void) { __asm__ volatile("yield"); }

/* Acquiring orders loads, but not the fetching of instructions that another core has just written. */
static inline void see_new_code(void) { __asm__ volatile("isb" : : : "memory"); }
#else
#include <fenv.h>
#define STANDARD_FLOAT_MODE FE_TONEAREST

static inline uint64_t float_mode(void) { return fegetround(); }

static inline void write_float_mode(uint64_t mode) { fesetround(mode); }

static inline void spin_gently(void) {}

static inline void see_new_code(void) {}
#endif

/* Returns the previous mode. Reading it is cheap, and writing it stalls the pipeline. */
static inline uint64_t set_float_mode(uint64_t mode) {
  const uint64_t previous = float_mode();
  if (mode != previous) write_float_mode(mode);
  return previous;
}

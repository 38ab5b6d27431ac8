/* All that the runtime asks of a system beyond POSIX, with what stands in for it elsewhere.
   `_runtime/platform.py` does the same for Python. Include this before any header of the system. */
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifdef __linux__
#define COARSE_CLOCK CLOCK_MONOTONIC_COARSE /* It takes a few nanoseconds to read. */
#define MAP_FOR_A_STACK MAP_STACK

static inline void ask_for_huge_pages(void *start, size_t size) {
  const size_t skipped = -(uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
  madvise((char *)start + skipped, size - skipped, MADV_HUGEPAGE);
}

static inline int64_t allowed_cpus(void) {
  cpu_set_t cpus;
  return sched_getaffinity(getpid(), sizeof cpus, &cpus) ? sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&cpus);
}
#else
#define COARSE_CLOCK CLOCK_MONOTONIC
#define MAP_FOR_A_STACK 0

static inline void ask_for_huge_pages(void *start, size_t size) { (void)start, (void)size; }

static inline int64_t allowed_cpus(void) { return sysconf(_SC_NPROCESSORS_ONLN); }
#endif

static inline int64_t nanoseconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

#if defined(__linux__) && defined(__GLIBC__)
#include <ucontext.h>

typedef struct {
  ucontext_t caller, callee;
} StackSwitch;

/* Returns 0 if the extent of this thread's stack is unknown. */
static inline uintptr_t lowest_stack_address(void) {
  pthread_attr_t attributes;
  void *lowest;
  size_t size;
  if (pthread_getattr_np(pthread_self(), &attributes)) return 0;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  return (uintptr_t)lowest;
}

static inline void call_on_stack(void (*function)(void), void *lowest, size_t size, StackSwitch *state) {
  getcontext(&state->callee);
  state->callee.uc_link = &state->caller;
  state->callee.uc_stack.ss_sp = lowest;
  state->callee.uc_stack.ss_size = size;
  makecontext(&state->callee, function, 0);
  swapcontext(&state->caller, &state->callee);
}
#else
/* A stack of unknown extent is trusted, so none is switched. */
typedef char StackSwitch;

static inline uintptr_t lowest_stack_address(void) { return 0; }

static inline void call_on_stack(void (*function)(void), void *lowest, size_t size, StackSwitch *state) {
  (void)lowest, (void)size, (void)state;
  function();
}
#endif

/* In a program that has the thread sanitizer, a library that was built without it shows its calls of malloc and
   memset, but not the atomics that order them. These two report that order. */
#if defined(__linux__) && !defined(__SANITIZE_THREAD__)
__attribute__((weak)) void __tsan_acquire(void *);
__attribute__((weak)) void __tsan_release(void *);

static inline void note_acquire(void *place) {
  if (__tsan_acquire) __tsan_acquire(place);
}

static inline void note_release(void *place) {
  if (__tsan_release) __tsan_release(place);
}
#else
static inline void note_acquire(void *place) { (void)place; }

static inline void note_release(void *place) { (void)place; }
#endif

"""The C that every exported library holds beside its kernels: their runtime, a stack, and the test for overlaps."""

from tvmlite._runtime.abi import C_DECLARATIONS, NO_STACK, PYTHON_RAISED

# The kernel ABI, served without threads and without Python.
_SERIAL_RUNTIME = f"""\
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdint.h>
#include <stdlib.h>

{C_DECLARATIONS}
typedef int32_t Task(void *closure, Runtime *runtime, int64_t begin, int64_t end);
typedef int32_t Kernel(Slot *args, Runtime *runtime);
/* Each allocation starts with the address of the one before. */
typedef struct {{ Runtime table; void **newest; }} Context;

static int32_t parallel(Runtime *runtime, Task *task, void *closure, int64_t count) {{
  return count > 0 ? task(closure, runtime, 0, count) : 0;
}}

static void *allocate(Runtime *runtime, int64_t bytes) {{
  void **block = bytes < 0 ? NULL : malloc((size_t)bytes + 64 + sizeof(void *));
  if (!block) return NULL;
  *block = ((Context *)runtime)->newest;
  ((Context *)runtime)->newest = block;
  return (char *)(block + 1) + (-(uintptr_t)(block + 1) & 63);
}}

static void release(Runtime *runtime, void *memory) {{
  void **block = ((Context *)runtime)->newest;
  ((Context *)runtime)->newest = *block;
  free(block);
}}

static int32_t fail(Runtime *runtime, int32_t check, const int64_t *values, int32_t count) {{ return check; }}

static int32_t callback(Runtime *runtime, int32_t site, Slot *slots) {{ return {PYTHON_RAISED}; }}

static int32_t run(Kernel *kernel, Slot *args) {{
  Context context = {{{{parallel, allocate, release, fail, callback}}, NULL}};
  int32_t status = kernel(args, &context.table);
  while (context.newest) release(&context.table, NULL);
  return status;
}}
"""

# A kernel's frame holds buffers, and that of a parallel loop lies on top of it. A thread's stack can be far smaller.
_WITH_ENOUGH_STACK = f"""\
#ifdef __GLIBC__
#include <pthread.h>
#include <ucontext.h>
/* Before glibc 2.34, a program without threads lacks these. */
#pragma weak pthread_getattr_np
#pragma weak pthread_attr_getstack

enum {{ ENOUGH_BYTES = 192 << 10, SPARE_BYTES = 1 << 20 }};
typedef struct {{ ucontext_t caller, callee; Kernel *kernel; Slot *args; int32_t status; char stack[]; }} Spare;
static __thread Spare *starting;
static __thread uintptr_t stack_limit;

static void start_on_spare(void) {{
  Spare *spare = starting;
  spare->status = run(spare->kernel, spare->args);
}}

static int32_t run_on_spare(Kernel *kernel, Slot *args) {{
  Spare *volatile spare = starting = malloc(sizeof(Spare) + SPARE_BYTES);
  if (!spare) return {NO_STACK};
  spare->kernel = kernel, spare->args = args;
  getcontext(&spare->callee);
  spare->callee.uc_link = &spare->caller;
  spare->callee.uc_stack.ss_sp = spare->stack, spare->callee.uc_stack.ss_size = SPARE_BYTES;
  makecontext(&spare->callee, start_on_spare, 0);
  swapcontext(&spare->caller, &spare->callee);
  const int32_t status = spare->status;
  free(spare);
  return status;
}}

static int32_t run_with_enough_stack(Kernel *kernel, Slot *args) {{
  if (!stack_limit) {{
    pthread_attr_t attributes;
    void *lowest = (void *)1;
    size_t size;
    if (pthread_getattr_np && pthread_getattr_np(pthread_self(), &attributes) == 0) {{
      pthread_attr_getstack(&attributes, &lowest, &size);
      pthread_attr_destroy(&attributes);
    }}
    stack_limit = (uintptr_t)lowest;
  }}
  const uintptr_t room = (uintptr_t)__builtin_frame_address(0) - stack_limit;
  return room < ENOUGH_BYTES ? run_on_spare(kernel, args) : run(kernel, args);
}}
#else
#define run_with_enough_stack run
#endif
"""

# Strided arrays may interleave, so where two ranges meet, the one with the longest axis is halved until all is clear.
_OVERLAP = """\
typedef struct { int64_t size, step; } Axis;
typedef struct { uintptr_t start, block_bytes; int is_written, rank; Axis *axes; } Array;

static uintptr_t reach(const Axis *axis) { return (uintptr_t)(axis->size - 1) * (uintptr_t)llabs(axis->step); }

static int overlap(Array *a, Array *b) {
  Array *both[] = {a, b}, *halved = NULL;
  Axis *longest = NULL;
  uintptr_t first[2], end[2];
  for (int n = 0; n < 2; ++n) {
    first[n] = both[n]->start, end[n] = first[n] + both[n]->block_bytes;
    if (first[n] == end[n]) return 0;
    for (int k = 0; k < both[n]->rank; ++k) {
      Axis *axis = &both[n]->axes[k];
      if (axis->size == 0) return 0;
      if (axis->step < 0) first[n] -= reach(axis); else end[n] += reach(axis);
      if (reach(axis) > (longest ? reach(longest) : 0)) halved = both[n], longest = axis;
    }
  }
  if (end[0] <= first[1] || end[1] <= first[0]) return 0;
  if (!longest) return 1;
  const int64_t size = longest->size, half = size / 2;
  const uintptr_t start = halved->start;
  longest->size = half;
  int found = overlap(a, b);
  longest->size = size - half, halved->start += (uintptr_t)half * (uintptr_t)longest->step;
  found = found || overlap(a, b);
  longest->size = size, halved->start = start;
  return found;
}

__attribute__((unused)) static int any_overlap(Array *arrays, int count) {
  for (int i = 0; i < count; ++i)
    for (int j = 0; j < i; ++j)
      if ((arrays[i].is_written || arrays[j].is_written) && overlap(&arrays[i], &arrays[j])) return 1;
  return 0;
}
"""

C_RUNTIME = "\n".join([_SERIAL_RUNTIME, _WITH_ENOUGH_STACK, _OVERLAP])

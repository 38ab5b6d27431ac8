/* Spare stacks, for work that might overflow that of its thread, which can be as small as 32 KB.

   The work stays on its thread, and so keeps the GIL, the locks and the thread-local state that it had. */
#pragma once

#include "runtime.h"
#include "shelf.c"

/* It lies right above its stack, and a guard lies below that. */
typedef struct {
  StackSwitch state;
  Work work;
  void *data;
} Spare;

enum { GUARD_BYTES = 1 << 20, SPARE_BYTES = 8 << 20, MAPPED_BYTES = GUARD_BYTES + SPARE_BYTES + sizeof(Spare) };

static Shelf idle_stacks;
/* The lowest address of the stack that this thread is on, or 0 before anything has asked. */
static _Thread_local uintptr_t stack_limit;

/* A stack of unknown extent, such as a coroutine's, is trusted. */
static inline bool has_room(size_t size) {
  if (!stack_limit) {
    const uintptr_t lowest = lowest_stack_address();
    stack_limit = lowest ? lowest : 1;
  }
  return (uintptr_t)__builtin_frame_address(0) - stack_limit >= size;
}

static Spare *map_spare(void) {
  char *memory = mmap(NULL, MAPPED_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FOR_A_STACK, -1, 0);
  if (memory == MAP_FAILED) return NULL;
  mprotect(memory, GUARD_BYTES, PROT_NONE);
  return (Spare *)(memory + GUARD_BYTES + SPARE_BYTES);
}

static void unmap_spare(Spare *spare) { munmap((char *)spare - SPARE_BYTES - GUARD_BYTES, MAPPED_BYTES); }

static void start_work(void) {
  const Spare *spare = (Spare *)(stack_limit + SPARE_BYTES);
  spare->work(spare->data);
}

/* Calls `work(data)`, or returns false if there is no memory for a stack. */
static bool call_on_spare_stack(Work work, void *data) {
  Spare *spare = shelf_take(&idle_stacks);
  if (!spare) spare = map_spare();
  if (!spare) return false;
  spare->work = work;
  spare->data = data;
  const uintptr_t outer_limit = stack_limit;
  stack_limit = (uintptr_t)spare - SPARE_BYTES;
  call_on_stack(start_work, (void *)stack_limit, SPARE_BYTES, &spare->state);
  stack_limit = outer_limit;
  if (!shelf_put(&idle_stacks, spare)) unmap_spare(spare);
  return true;
}

/* The same, but on the thread's own stack if that has `size` bytes left. */
static inline bool call_with_room(size_t size, Work work, void *data) {
  if (!has_room(size)) return call_on_spare_stack(work, data);
  work(data);
  return true;
}

/* A C program as the host of the runtime.

   A library may be unloaded while the threads that called it live on, so nothing that it keeps belongs to one. */
#pragma once

#include "../../_core/c/launch.c"
#include "../../_core/c/shelf.c"

/* A kernel's frame holds buffers, and that of a parallel loop lies on top of it. */
enum { NEEDED_STACK_BYTES = 192 << 10 };

static Shelf idle_arenas;

static Arena *borrow_arena(void) {
  Arena *arena = shelf_take(&idle_arenas);
  return arena ? arena : arena_new();
}

static void give_back_arena(const Launch *launch) {
  if (launch->arena && !shelf_put(&idle_arenas, launch->arena)) arena_delete(launch->arena);
}

static const Host c_program = {.find_arena = borrow_arena, .stack_bytes = NEEDED_STACK_BYTES};

/* This also runs as the process exits, when other threads may still call. So it takes only what is idle. */
__attribute__((destructor)) static void unload_runtime(void) {
  thread_pool_stop(NULL);
  for (Arena *arena; (arena = shelf_take(&idle_arenas));) arena_delete(arena);
  for (Spare *spare; (spare = shelf_take(&idle_stacks));) unmap_spare(spare);
}

/* Runs a kernel, and serves the table of the kernel ABI for it. */
#pragma once

#include "runtime.h"

#include "arena.c"
#include "stacks.c"
#include "thread_pool.c"

/* What one thread sees of one launch. A kernel gets the address of `table`, which is that of the whole. */
typedef struct {
  Runtime table;
  Launch *launch;
  struct Loop *loop;    /* The parallel loop that this is a chunk of, or null. */
  Arena *workers_arena; /* Null on the thread that launched. */
  Arena *scratch;       /* Null until the first allocation. */
  Mark start;
} Context;

/* Workers read it, so it lies apart from all that the caller writes on its stack. */
typedef struct Loop {
  _Alignas(APART) Task task;
  void *closure;
  Launch *launch;
  const Context *caller;
  Region *callers_scratch;
  _Atomic int32_t status;
} Loop;

static inline void begin_context(Context *context, Launch *launch, Loop *loop, Arena *workers_arena);

static inline void end_context(Context *context) {
  /* Code that fails returns without releasing anything. */
  if (context->scratch) arena_rewind(context->scratch, context->start);
}

static inline Region *newest_scratch(const Context *context) {
  return context->scratch ? context->scratch->current : NULL;
}

/* Returns the region of scratch memory in which code that got `runtime` has these addresses, or null. */
static Region *scratch_holding(Runtime *runtime, uintptr_t start, uintptr_t end) {
  const Context *context = (Context *)runtime;
  Region *region = region_holding(newest_scratch(context), start, end);
  for (; !region && context->loop; context = context->loop->caller)
    region = region_holding(context->loop->callers_scratch, start, end);
  return region;
}

/* Returns whether this is the first failure of the launch, and so the one that is reported. */
static bool report_failure(Launch *launch, int32_t status, const int64_t *values, int32_t count) {
  int32_t none = 0;
  if (!atomic_compare_exchange_strong(&launch->failure, &none, status)) return false;
  for (int32_t i = 0; i < MAX_MESSAGE_VALUES; ++i) launch->values[i] = i < count ? values[i] : 0;
  return true;
}

static bool run_chunk(void *data, Arena *workers_arena, int64_t begin, int64_t end) {
  Loop *loop = data;
  if (loop->status) return false;
  Context context;
  begin_context(&context, loop->launch, loop, workers_arena ? workers_arena : loop->caller->workers_arena);
  const int32_t status = loop->task(loop->closure, &context.table, begin, end);
  end_context(&context);
  if (status) loop->status = status;
  return status == 0;
}

static int32_t serve_parallel(Runtime *runtime, Task task, void *closure, int64_t count) {
  const Context *context = (Context *)runtime;
  Loop loop = {task, closure, context->launch, context, newest_scratch(context), 0};
  parallel_for(context->launch->threads, run_chunk, &loop, count);
  return loop.status;
}

static Arena *arena_of(const Context *context) {
  Launch *launch = context->launch;
  if (context->workers_arena) return context->workers_arena;
  if (!launch->arena) launch->arena = launch->host->find_arena();
  return launch->arena;
}

static void *serve_allocate(Runtime *runtime, int64_t size) {
  Context *context = (Context *)runtime;
  if (!context->scratch && (context->scratch = arena_of(context))) context->start = arena_mark(context->scratch);
  void *memory = context->scratch ? arena_allocate(context->scratch, size) : NULL;
  if (!memory) context->launch->lacked_memory = true;
  return memory;
}

static void serve_release(Runtime *runtime, void *memory) { arena_release(((Context *)runtime)->scratch, memory); }

static int32_t serve_fail(Runtime *runtime, int32_t check, const int64_t *values, int32_t count) {
  report_failure(((Context *)runtime)->launch, check, values, count);
  return check;
}

static int32_t serve_callback(Runtime *runtime, int32_t site, Slot *slots) {
  Launch *launch = ((Context *)runtime)->launch;
  return launch->host->callback ? launch->host->callback(launch, runtime, site, slots) : PYTHON_RAISED;
}

static inline void begin_context(Context *context, Launch *launch, Loop *loop, Arena *workers_arena) {
  context->table = (Runtime){serve_parallel, serve_allocate, serve_release, serve_fail, serve_callback};
  context->launch = launch;
  context->loop = loop;
  context->workers_arena = workers_arena;
  context->scratch = NULL;
}

/* The caller has seen to the stack. */
static inline void call_kernel(void *data) {
  Launch *launch = data;
  Context context;
  begin_context(&context, launch, NULL, NULL);
  const int32_t status = launch->kernel(launch->args, &context.table);
  end_context(&context);
  if (status) report_failure(launch, status, NULL, 0);
}

/* Runs `launch->kernel`, which may change its arguments, and returns the status. */
static int32_t launch_kernel(Launch *launch) {
  if (!call_with_room(launch->host->stack_bytes, call_kernel, launch)) report_failure(launch, NO_MEMORY, NULL, 0);
  return launch->failure;
}

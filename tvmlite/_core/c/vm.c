/* The virtual machine.

   Code is a sequence of 64-bit words. An operand is two of them, a base and an offset, and stands for their sum: the
   base is a register, or, if it is negative, the address of a constant. Register 0 holds 0 and register 1 the address
   of the registers, so one form covers numbers, tensors, places in a workspace, and the outputs of shape functions.

   A tensor enters and leaves a routine as its address followed by its extents. A host calls `vm_begin`, then
   `vm_continue` until the outcome is not PAUSED, and in any case `vm_end`. */
#pragma once

#include "runtime.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "block_pool.c"
#include "joins.c"
#include "launch.c"
#include "stacks.c"

enum {
  MAX_CALL_DEPTH = 1000000,
  LEAST_ROOM = 32, /* A cache that moves gets room for this many more positions, and for a quarter of its length. */
};

typedef struct Frame {
  struct Frame *caller;
  int64_t resume; /* The last word of the caller's CALL. */
  int64_t count;
  Block **owners; /* For each register, the memory that it keeps alive. */
  Slot registers[];
} Frame;

/* What a loop has computed once for all its trips. */
typedef struct Memo {
  struct Memo *next;
  int64_t address, loop;
  Frame *values;
} Memo;

/* Most instructions have a count in their third word, and then so many operands. */
static inline const int64_t *operand(const int64_t *word, int64_t position) { return word + 3 + 2 * position; }

static inline const int64_t *after_operands(const int64_t *word) { return operand(word, word[2]); }

static inline int64_t value_of(const Run *run, const Frame *frame, const int64_t *operand) {
  const int64_t base = operand[0];
  return (base >= 0 ? frame->registers[base].i : (intptr_t)run->code->constants[~base]) + operand[1];
}

static inline Block *owner_of(const Frame *frame, const int64_t *operand) {
  return operand[0] >= 0 ? frame->owners[operand[0]] : NULL;
}

static inline void assign(const Run *run, Frame *target, int64_t place, const Frame *source, const int64_t *operand) {
  Block *owner = owner_of(source, operand);
  if (owner) ++owner->references;
  target->registers[place].i = value_of(run, source, operand);
  target->owners[place] = owner;
}

static inline void clear_register(Run *run, Frame *frame, int64_t place) {
  if (!frame->owners[place]) return;
  drop_block(run->memory, frame->owners[place]);
  frame->owners[place] = NULL;
}

static Frame *open_frame(Run *run, int64_t count) {
  Block *block = take_block(run->memory, sizeof(Frame) + count * (sizeof(Slot) + sizeof(Block *)));
  if (!block) return NULL;
  Frame *frame = data_of(block);
  *frame = (Frame){.count = count, .owners = (Block **)(frame->registers + count)};
  memset(frame->owners, 0, count * sizeof(Block *));
  frame->registers[ZERO_REGISTER].i = 0;
  frame->registers[ADDRESS_REGISTER].p = frame->registers;
  return frame;
}

/* Releases a frame and all that it keeps alive, and returns its caller. */
static Frame *close_frame(Run *run, Frame *frame) {
  Frame *caller = frame->caller;
  for (int64_t place = 0, count = frame->count; place < count; ++place) clear_register(run, frame, place);
  drop_block(run->memory, block_of(frame));
  return caller;
}

static inline int64_t start_timing(const Run *run) { return run->timings ? nanoseconds(CLOCK_MONOTONIC) : 0; }

static inline void end_timing(Run *run, int64_t row, int64_t start) {
  if (!run->timings) return;
  run->timings[2 * row] += 1;
  run->timings[2 * row + 1] += nanoseconds(CLOCK_MONOTONIC) - start;
}

/* -1 stands for what can be no size. */
static inline int64_t times(int64_t a, int64_t b) {
  int64_t product;
  return a < 0 || b < 0 || __builtin_mul_overflow(a, b, &product) ? -1 : product;
}

static inline int64_t product_of(const Run *run, const int64_t *word, int64_t first, int64_t end) {
  int64_t product = 1;
  for (int64_t position = first; position < end; ++position)
    product = times(product, value_of(run, run->frame, operand(word, position)));
  return product;
}

static inline int64_t size_wanted(const Run *run, const int64_t *word) { return product_of(run, word, 0, word[2]); }

/* Gives a register new memory. Returns its size, or -1 if there is none. */
static inline int64_t give_memory(Run *run, Frame *frame, const int64_t *word, int64_t size) {
  Block *block = size < 0 ? NULL : take_block(run->memory, size);
  if (!block) return -1;
  frame->registers[word[1]].p = data_of(block);
  frame->owners[word[1]] = block;
  return size;
}

/* Gives a register the bytes of a tensor, in memory that a kernel may change. Inputs and constants have no owner. */
static bool make_private(Run *run, Frame *frame, const int64_t *word) {
  const int64_t *source = after_operands(word);
  const Block *owner = owner_of(frame, source);
  if (word[0] == OP_REUSE && owner && owner->references == 1) {
    assign(run, frame, word[1], frame, source);
    return true;
  }
  const int64_t size = give_memory(run, frame, word, size_wanted(run, word)), start = start_timing(run);
  if (size > 0) {
    memcpy(frame->registers[word[1]].p, (void *)(intptr_t)value_of(run, frame, source), size);
    end_timing(run, run->code->kernel_count, start);
  }
  return size >= 0;
}

/* Gives a register the memory for a cache's result of `size` bytes. Returns its capacity, or -1. */
static int64_t give_room(Run *run, Frame *frame, const int64_t *word, const Cache *cache, int64_t size) {
  if (size > 0 && cache->wants_room && size < PTRDIFF_MAX / 4) {
    const int64_t roomy = cache->length + cache->length / 4 + LEAST_ROOM;
    if (give_memory(run, frame, word, times(size / cache->length, roomy)) >= 0) return roomy;
  }
  return give_memory(run, frame, word, size) < 0 ? -1 : cache->length;
}

/* Gives a register two tensors joined along an axis, and the next register its capacity there. */
static bool extend_cache(Run *run, Frame *frame, const int64_t *word) {
  const int64_t *rest = after_operands(word), place = 1 + rest[0], began = start_timing(run);
  const int64_t size = size_wanted(run, word), length = value_of(run, frame, operand(word, place));
  Cache plain = {0}, *cache = run->caches ? &run->caches[rest[1]] : &plain;
  Join join = {
    .old = (char *)(intptr_t)value_of(run, frame, rest + 2),
    .new = (char *)(intptr_t)value_of(run, frame, rest + 6),
    .held = value_of(run, frame, rest + 4),
    .length = length,
    .groups = 1,
    .rows = product_of(run, word, 1, place),
    .step = times(product_of(run, word, 0, 1), product_of(run, word, place + 1, word[2])),
  };
  join.old_capacity = greatest(cache->capacity, join.held);
  join.added = length - join.held;
  if (word[0] == OP_INSERT) {
    join.added = value_of(run, frame, rest + 8);
    join.starts = (int64_t *)(intptr_t)value_of(run, frame, rest + 10);
    join.groups = product_of(run, word, 1, 2);
  }
  cache->length = length;
  cache->may_extend &= size > 0 && length <= join.old_capacity && keeps_all_held(&join);
  if (cache->may_extend) frame->registers[word[1]].p = join.old;
  const int64_t capacity = cache->may_extend ? join.old_capacity : give_room(run, frame, word, cache, size);
  frame->registers[word[1] + 1].i = capacity;
  if (capacity > 0 && size > 0) {
    write_join(run->launch.threads, &join, frame->registers[word[1]].p, capacity);
    end_timing(run, run->code->kernel_count, began);
  }
  return capacity >= 0;
}

static inline bool run_kernel(Run *run, const Frame *frame, const int64_t *word) {
  const LinkedKernel *kernel = &run->code->kernels[word[1]];
  Launch *launch = &run->launch;
  for (int64_t position = 0, count = word[2]; position < count; ++position)
    launch->args[position].i = value_of(run, frame, operand(word, position));
  launch->kernel = kernel->function;
  const int64_t start = start_timing(run);
  if (kernel->launch_by_host)
    kernel->launch_by_host(launch, kernel->hosts_entry);
  else
    call_kernel(launch);
  end_timing(run, word[1], start);
  return launch->failure == 0;
}

static inline bool passes_check(Run *run, const Frame *frame, const int64_t *word) {
  run->launch.values[0] = value_of(run, frame, word + 2);
  run->launch.values[1] = value_of(run, frame, word + 4);
  return run->launch.values[0] == run->launch.values[1];
}

/* Goes to the start of a routine, in a new frame. That of a tail call replaces the current one. */
static bool enter_routine(Run *run, const int64_t *word) {
  const int64_t *routine = run->code->routines + 2 * word[1];
  Frame *callee = open_frame(run, routine[1]);
  if (!callee) return false;
  for (int64_t position = 0; position < word[2]; ++position)
    assign(run, callee, FIRST_ARGUMENT + position, run->frame, operand(word, position));
  if (word[0] == OP_CALL) {
    callee->caller = run->frame;
    callee->resume = after_operands(word) - run->code->words;
    ++run->depth;
    /* What the caller would free on its return goes at once, so that the callee can update it in place. */
    for (const int64_t *next = after_operands(word) + 1; next[0] == OP_FREE; next += 2)
      clear_register(run, run->frame, next[1]);
  } else {
    callee->resume = run->frame->resume;
    callee->caller = close_frame(run, run->frame);
  }
  run->frame = callee;
  run->pc = routine[0];
  return true;
}

/* Hands the results to the caller. The host's frame takes them where a routine takes its arguments. */
static void leave_routine(Run *run, const int64_t *word) {
  Frame *frame = run->frame;
  const int64_t first = run->depth ? run->code->words[frame->resume] : FIRST_ARGUMENT;
  for (int64_t position = 0; position < word[1]; ++position)
    assign(run, frame->caller, first + position, frame, word + 2 + 2 * position);
  run->pc = frame->resume + 1;
  --run->depth;
  run->frame = close_frame(run, frame);
}

static bool remember(Run *run, const int64_t *word) {
  Block *block = take_block(run->memory, sizeof(Memo));
  if (!block) return false;
  Frame *values = open_frame(run, FIRST_ARGUMENT + word[2]);
  if (!values) {
    drop_block(run->memory, block);
    return false;
  }
  for (int64_t position = 0; position < word[2]; ++position)
    assign(run, values, FIRST_ARGUMENT + position, run->frame, operand(word, position));
  Memo *memo = data_of(block);
  *memo = (Memo){run->memos, word[1], *after_operands(word), values};
  run->memos = memo;
  return true;
}

/* Fills registers as they were at the REMEMBER, and returns whether that has run. */
static bool recall(Run *run, const int64_t *word) {
  const Memo *memo = run->memos;
  while (memo && memo->address != word[1]) memo = memo->next;
  if (!memo) return false;
  for (int64_t position = 0; position < word[2]; ++position) {
    const int64_t remembered[] = {FIRST_ARGUMENT + position, 0};
    assign(run, run->frame, operand(word, position)[0], memo->values, remembered);
  }
  return true;
}

static void drop_memo(Run *run, Memo **link) {
  Memo *memo = *link;
  *link = memo->next;
  close_frame(run, memo->values);
  drop_block(run->memory, block_of(memo));
}

static void forget(Run *run, int64_t loop) {
  for (Memo **link = &run->memos; *link;) {
    if ((*link)->loop == loop)
      drop_memo(run, link);
    else
      link = &(*link)->next;
  }
}

/* Any kernel may be a long one, so this is asked after each. */
static inline bool is_time_to_pause(const Run *run) {
  return run->next_pause && nanoseconds(COARSE_CLOCK) >= run->next_pause;
}

/* A failure leaves `pc` at its cause. */
static Outcome dispatch(Run *run) {
  const int64_t *const words = run->code->words;
  for (;;) {
    const int64_t *word = words + run->pc;
    Frame *frame = run->frame;
    switch ((enum Opcode)word[0]) {
      case OP_KERNEL:
        if (!run_kernel(run, frame, word)) return KERNEL_FAILED;
        run->pc = after_operands(word) - words;
        if (is_time_to_pause(run)) return PAUSED;
        break;
      case OP_ALLOCATE:
        if (give_memory(run, frame, word, size_wanted(run, word)) < 0) return OUT_OF_MEMORY;
        run->pc = after_operands(word) - words;
        break;
      case OP_COPY:
      case OP_REUSE:
        if (!make_private(run, frame, word)) return OUT_OF_MEMORY;
        run->pc = after_operands(word) + 2 - words;
        break;
      case OP_APPEND:
      case OP_INSERT:
        if (!extend_cache(run, frame, word)) return OUT_OF_MEMORY;
        run->pc = after_operands(word) + (word[0] == OP_APPEND ? 8 : 12) - words;
        break;
      case OP_FREE:
        clear_register(run, frame, word[1]);
        run->pc += 2;
        break;
      case OP_MOVE:
        assign(run, frame, word[1], frame, word + 2);
        run->pc += 4;
        break;
      case OP_CHECK:
        if (!passes_check(run, frame, word)) return CHECK_FAILED;
        run->pc += 6;
        break;
      case OP_BRANCH:
        run->pc = *(uint8_t *)(intptr_t)value_of(run, frame, word + 2) ? run->pc + 4 : word[1];
        break;
      case OP_JUMP:
        run->pc = word[1];
        break;
      case OP_REMEMBER:
        if (!remember(run, word)) return OUT_OF_MEMORY;
        run->pc = after_operands(word) + 1 - words;
        break;
      case OP_RECALL:
        run->pc = recall(run, word) ? word[1] : after_operands(word) - words;
        break;
      case OP_FORGET:
        forget(run, word[1]);
        run->pc += 2;
        break;
      case OP_CALL:
      case OP_TAIL_CALL:
        if (word[0] == OP_CALL && run->depth >= MAX_CALL_DEPTH) return TOO_DEEP;
        if (!enter_routine(run, word)) return OUT_OF_MEMORY;
        if (is_time_to_pause(run)) return PAUSED;
        break;
      case OP_RETURN:
        leave_routine(run, word);
        if (run->depth < 0) return FINISHED;
        break;
    }
  }
}

static void dispatch_as_work(void *run) { ((Run *)run)->outcome = dispatch(run); }

/* Returns the registers in which the routine takes its arguments, or null if there is no memory. */
static Slot *vm_begin(Run *run, int64_t routine, int64_t result_registers) {
  const Code *code = run->code;
  run->memos = NULL;
  run->pc = code->routines[2 * routine];
  run->depth = 0;
  /* The host's frame takes the results, and after them holds the arguments of each kernel. */
  run->frame = open_frame(run, FIRST_ARGUMENT + result_registers + code->most_slots);
  Frame *callee = run->frame ? open_frame(run, code->routines[2 * routine + 1]) : NULL;
  if (!callee) return NULL;
  run->launch.args = run->frame->registers + FIRST_ARGUMENT + result_registers;
  callee->caller = run->frame;
  run->frame = callee;
  return callee->registers + FIRST_ARGUMENT;
}

/* Runs until the end, a failure, or a pause in which Python can see Ctrl-C. */
static Outcome vm_continue(Run *run) {
  const Host *host = run->launch.host;
  run->next_pause = host->pause_nanoseconds ? nanoseconds(COARSE_CLOCK) + host->pause_nanoseconds : 0;
  if (!call_with_room(host->stack_bytes, dispatch_as_work, run)) run->outcome = OUT_OF_STACK;
  if (run->outcome == KERNEL_FAILED || run->outcome == CHECK_FAILED) run->culprit = run->code->words[run->pc + 1];
  return run->outcome;
}

/* Describes a failure that has no culprit. */
static void vm_explain(const Run *run, char *text, size_t size) {
  const int64_t *word = run->code->words + run->pc;
  if (run->outcome == TOO_DEEP) {
    snprintf(text, size, "calls nest more than %d deep: does a recursion never end?", MAX_CALL_DEPTH);
  } else if (run->outcome == OUT_OF_STACK) {
    snprintf(text, size, "the thread's stack is too small, and no other fits in memory");
  } else if (word[0] == OP_CALL || word[0] == OP_TAIL_CALL || word[0] == OP_REMEMBER) {
    snprintf(text, size, "out of memory for a call that is nested %" PRId64 " deep", run->depth);
  } else {
    size_t used = snprintf(text, size, "cannot allocate a tensor of shape (");
    for (int64_t position = 1; position < word[2] && used < size; ++position) {
      const int64_t extent = value_of(run, run->frame, operand(word, position));
      used += snprintf(text + used, size - used, "%s%" PRId64, position > 1 ? ", " : "", extent);
    }
    const int64_t item_bytes = value_of(run, run->frame, operand(word, 0));
    if (used < size) snprintf(text + used, size - used, ") with elements of %" PRId64 " bytes", item_bytes);
  }
}

/* Returns the registers that hold the results of a finished run. */
static Slot *vm_results(Run *run) { return run->frame->registers + FIRST_ARGUMENT; }

/* Puts a result of `size` bytes in a block of its own, and returns that, or null. The host gives it to the depot. */
static Block *vm_take_result(Run *run, Slot *result, int64_t size) {
  Block **owner = &run->frame->owners[result - run->frame->registers], *block = *owner;
  if (block && block->references == 1 && result->p == data_of(block)) {
    *owner = NULL;
  } else {
    block = take_block(run->memory, size);
    if (!block) return NULL;
    if (size) memcpy(data_of(block), result->p, size);
    result->p = data_of(block);
  }
  run->memory->lent += block->capacity;
  return block;
}

static void vm_end(Run *run) {
  while (run->frame) run->frame = close_frame(run, run->frame);
  while (run->memos) drop_memo(run, &run->memos);
  count_finished(run->memory);
}

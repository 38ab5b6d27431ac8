/* The memory of the virtual machine: counted blocks that are used again, so that a warm run faults in no pages.

   One thread uses a pool at a time. Sizes round up, so that a block also serves a tensor that has grown a little. When
   memory is short they do not, and idle blocks go back to the system. */
#pragma once

#include "runtime.h"

#include <stdlib.h>

enum {
  CLASS_COUNT = 29, /* Class k holds up to 2**k bytes. */
  /* A block that this many runs did not need goes back to the system. */
  RUNS_KEPT = 64,
  /* Beyond this a size rounds up by a sixteenth at most, since address space may be limited. */
  LARGEST_POWER_OF_TWO = 1 << 20,
  /* A large result is new memory in each call, and huge pages spare it most of its faults. */
  SMALLEST_HUGE_BLOCK = 8 << 20,
};

/* The start of some memory from malloc. One that has left its pool is freed with `free`. */
struct Block {
  Block *next;
  int64_t references;
  int64_t size_class; /* 0 if the block is too large to keep. */
  int64_t capacity;
  int64_t last_run;
};

struct BlockPool {
  Block *idle[CLASS_COUNT];
  int64_t runs;
};

static inline void *data_of(Block *block) { return (char *)block + MEMORY_ALIGNMENT; }

static inline Block *block_of(void *data) { return (Block *)((char *)data - MEMORY_ALIGNMENT); }

/* Returns a block that is in no pool, or null. */
static Block *block_new(int64_t capacity) {
  void *memory;
  if (posix_memalign(&memory, MEMORY_ALIGNMENT, (size_t)capacity + MEMORY_ALIGNMENT)) return NULL;
  Block *block = memory;
  if (capacity >= SMALLEST_HUGE_BLOCK) ask_for_huge_pages(data_of(block), capacity);
  block->capacity = capacity;
  return block;
}

static void drop_idle(BlockPool *pool, int64_t first_run_kept) {
  for (int size_class = 0; size_class < CLASS_COUNT; ++size_class) {
    for (Block **link = &pool->idle[size_class]; *link;) {
      Block *block = *link;
      if (block->last_run < first_run_kept) {
        *link = block->next;
        free(block);
      } else {
        link = &block->next;
      }
    }
  }
}

/* Unlinks a block that holds `size` bytes. If all are too small, frees one, which a larger one is to replace. */
static inline Block *take_idle(Block **idle, int64_t size) {
  Block **link = idle;
  while (*link && (*link)->capacity < size) link = &(*link)->next;
  Block *block = *link;
  if (block) {
    *link = block->next;
  } else if (*idle) {
    Block *too_small = *idle;
    *idle = too_small->next;
    free(too_small);
  }
  return block;
}

static inline int64_t capacity_for(int64_t size, int size_class) {
  if (size_class == 0) return size;
  const int64_t largest = (int64_t)1 << size_class;
  return round_up(size, largest <= LARGEST_POWER_OF_TWO ? largest : largest >> 5);
}

/* Returns a block of `size` bytes with one reference, or null. */
static Block *take_block(BlockPool *pool, int64_t size) {
  size = greatest(size, MEMORY_ALIGNMENT);
  int size_class = 64 - __builtin_clzll(size - 1);
  if (size_class >= CLASS_COUNT) size_class = 0;
  Block *block = take_idle(&pool->idle[size_class], size);
  if (!block) block = block_new(capacity_for(size, size_class));
  if (!block) {
    drop_idle(pool, INT64_MAX);
    block = block_new(size);
  }
  if (!block) return NULL;
  block->references = 1;
  block->size_class = size_class;
  block->last_run = pool->runs;
  return block;
}

static inline void drop_block(BlockPool *pool, Block *block) {
  if (--block->references) return;
  if (block->size_class) {
    block->next = pool->idle[block->size_class];
    pool->idle[block->size_class] = block;
  } else {
    free(block);
  }
}

static void count_finished(BlockPool *pool) {
  if (++pool->runs % RUNS_KEPT == 0) drop_idle(pool, pool->runs - RUNS_KEPT);
}

static BlockPool *block_pool_new(void) { return calloc(1, sizeof(BlockPool)); }

static void block_pool_delete(BlockPool *pool) {
  drop_idle(pool, INT64_MAX);
  free(pool);
}

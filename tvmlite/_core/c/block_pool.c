/* The memory of the virtual machine: counted blocks that are used again, so that a warm run faults in no pages.

   One thread uses a pool at a time. A new block has room to spare, so that it also serves a tensor that has grown. When
   memory is short it has none, and idle blocks go back to the system. A result's block leaves the pool, and comes back
   through the model's depot when the host has finished with it. */
#pragma once

#include "runtime.h"

#include <stdlib.h>

enum {
  CLASS_COUNT = 29, /* Class k holds up to 2**k bytes. */
  LARGEST_KEPT = 1 << (CLASS_COUNT - 1),
  /* A block that this many runs did not need goes back to the system. */
  RUNS_KEPT = 64,
  /* Beyond this a block has just its quarter to spare, since address space may be limited. */
  LARGEST_POWER_OF_TWO = 1 << 20,
  /* Huge pages spare a new block most of its faults. */
  SMALLEST_HUGE_BLOCK = 8 << 20,
};

/* The start of some memory from malloc. */
struct Block {
  Block *next;
  int64_t references;
  int64_t capacity;
  int64_t last_run;
};

struct BlockPool {
  Block *idle[CLASS_COUNT];
  Depot *depot;
  int64_t runs;
  int64_t lent; /* The bytes that have left as results of this run. */
};

static inline void *data_of(Block *block) { return (char *)block + MEMORY_ALIGNMENT; }

static inline Block *block_of(void *data) { return (Block *)((char *)data - MEMORY_ALIGNMENT); }

static inline int class_of(int64_t size) { return 64 - __builtin_clzll(size - 1); }

static Block *block_new(int64_t capacity) {
  void *memory;
  if (posix_memalign(&memory, MEMORY_ALIGNMENT, (size_t)capacity + MEMORY_ALIGNMENT)) return NULL;
  Block *block = memory;
  if (capacity >= SMALLEST_HUGE_BLOCK) ask_for_huge_pages(data_of(block), capacity);
  block->capacity = capacity;
  return block;
}

/* Takes back the block of a result. Any thread may, at any time. */
static void depot_put(Depot *depot, Block *block) {
  const int64_t capacity = block->capacity;
  if (capacity > LARGEST_KEPT || depot->bytes + capacity > depot->limit) {
    free(block);
    return;
  }
  depot->bytes += capacity;
  block->next = depot->blocks;
  note_release(depot);
  while (!atomic_compare_exchange_weak(&depot->blocks, &block->next, block)) note_release(depot);
}

/* Returns all its blocks, as a list. */
static Block *depot_take(Depot *depot) {
  Block *first = depot->blocks ? atomic_exchange(&depot->blocks, NULL) : NULL;
  note_acquire(depot);
  for (const Block *block = first; block; block = block->next) depot->bytes -= block->capacity;
  return first;
}

/* Frees its blocks, and any that come later. */
static void depot_close(Depot *depot) {
  depot->limit = 0;
  for (Block *block = depot_take(depot), *next; block; block = next) {
    next = block->next;
    free(block);
  }
}

static inline void keep_idle(BlockPool *pool, Block *block) {
  Block **idle = &pool->idle[class_of(block->capacity)];
  block->next = *idle;
  *idle = block;
}

static void collect_results(BlockPool *pool) {
  for (Block *block = depot_take(pool->depot), *next; block; block = next) {
    next = block->next;
    block->last_run = pool->runs;
    keep_idle(pool, block);
  }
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

static inline int64_t capacity_for(int64_t size) {
  const int64_t roomy = size + size / 4;
  return roomy <= LARGEST_POWER_OF_TWO ? (int64_t)1 << class_of(roomy) : least(roomy, LARGEST_KEPT);
}

/* Unlinks a block that holds `size` bytes, and is of no higher class than a new one would be. */
static inline Block *take_idle(BlockPool *pool, int64_t size) {
  for (int size_class = class_of(size), last = class_of(capacity_for(size)); size_class <= last; ++size_class) {
    for (Block **link = &pool->idle[size_class]; *link; link = &(*link)->next) {
      Block *block = *link;
      if (block->capacity >= size) {
        *link = block->next;
        return block;
      }
    }
  }
  return NULL;
}

/* Serves what no idle block can: by one that has come back, or by a new one in place of one that is too small. */
static Block *take_another(BlockPool *pool, int64_t size) {
  collect_results(pool);
  Block *block = take_idle(pool, size), **idle = &pool->idle[class_of(size)], *too_small = *idle;
  if (block) return block;
  if (too_small) {
    *idle = too_small->next;
    free(too_small);
  }
  return block_new(capacity_for(size));
}

/* Returns a block of `size` bytes with one reference, or null. */
static Block *take_block(BlockPool *pool, int64_t size) {
  size = greatest(size, MEMORY_ALIGNMENT);
  Block *block = size > LARGEST_KEPT ? block_new(size) : take_idle(pool, size);
  if (!block && size <= LARGEST_KEPT) block = take_another(pool, size);
  if (!block) {
    collect_results(pool);
    drop_idle(pool, INT64_MAX);
    block = block_new(size);
  }
  if (!block) return NULL;
  block->references = 1;
  block->last_run = pool->runs;
  return block;
}

static inline void drop_block(BlockPool *pool, Block *block) {
  if (--block->references) return;
  if (block->capacity <= LARGEST_KEPT)
    keep_idle(pool, block);
  else
    free(block);
}

static void count_finished(BlockPool *pool) {
  /* The depot has room for the results of two recent runs. The rest of what a host has hoarded is freed. */
  const int64_t limit = pool->depot->limit;
  pool->depot->limit = greatest(2 * pool->lent, limit - limit / 16);
  pool->lent = 0;
  if (++pool->runs % RUNS_KEPT) return;
  collect_results(pool);
  drop_idle(pool, pool->runs - RUNS_KEPT);
}

static BlockPool *block_pool_new(Depot *depot) {
  BlockPool *pool = calloc(1, sizeof(BlockPool));
  if (pool) pool->depot = depot;
  return pool;
}

static void block_pool_delete(BlockPool *pool) {
  drop_idle(pool, INT64_MAX);
  free(pool);
}

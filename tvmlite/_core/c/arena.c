/* Scratch memory for kernels: a stack of regions, kept between calls so that its pages stay mapped.

   One thread uses an arena at a time. Any thread may pin memory that a callback sees, and unpin it later. */
#pragma once

#include "runtime.h"

#include <stdlib.h>

enum {
  SMALLEST_REGION = 1 << 20,
  SMALLEST_HUGE_REGION = 2 << 20,
  KEPT_SCRATCH_BYTES = 128 << 20, /* An idle arena keeps at most this much. */
};

/* The start of a mapping. */
struct Region {
  Region *below, *above;
  char *start, *top, *end;
  _Atomic int64_t references; /* The arena's, and one for each pin. */
  /* The GIL guards changes to these two, but the arena's thread reads the second without it. */
  int64_t pins;
  char *_Atomic pinned_end; /* Nothing below it is handed out again. */
};

_Static_assert(sizeof(Region) <= MEMORY_ALIGNMENT, "memory starts after its region");

struct Arena {
  Region *current;
  Region floor; /* Holds no memory. It spares `current` from ever being null. */
  int64_t reserved;
};

typedef struct {
  Region *region;
  char *top;
} Mark;

static void drop_region(Region *region) {
  if (atomic_fetch_sub(&region->references, 1) == 1) munmap(region, region->end - (char *)region);
}

static void drop_regions_above(Arena *arena, Region *kept) {
  while (kept->above) {
    Region *region = kept->above;
    kept->above = region->above;
    arena->reserved -= region->end - (char *)region;
    drop_region(region);
  }
}

static Region *map_region(int64_t size) {
  size = round_up(size, SMALLEST_REGION);
  char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return NULL;
  if (size >= SMALLEST_HUGE_REGION) ask_for_huge_pages(memory, size);
  Region *region = (Region *)memory;
  region->start = memory + MEMORY_ALIGNMENT;
  region->end = memory + size;
  atomic_init(&region->references, 1);
  return region;
}

static Region *add_region(Arena *arena, int64_t size) {
  drop_regions_above(arena, arena->current);
  const int64_t needed = size + MEMORY_ALIGNMENT;
  /* If memory allows, each region at least doubles a small arena, so there are few of them. */
  Region *region = map_region(greatest(needed, least(arena->reserved, KEPT_SCRATCH_BYTES / 4)));
  if (!region) region = map_region(needed);
  if (!region) return NULL;
  region->below = arena->current;
  arena->current->above = region;
  arena->reserved += region->end - (char *)region;
  return region;
}

/* Acquiring puts what was done to memory under a pin before its next use. */
static inline char *past_pins(Region *region, char *place) {
  char *pinned_end = atomic_load_explicit(&region->pinned_end, memory_order_acquire);
  return (uintptr_t)pinned_end > (uintptr_t)place ? pinned_end : place;
}

static Arena *arena_new(void) {
  Arena *arena = calloc(1, sizeof(Arena));
  if (arena) arena->current = &arena->floor;
  return arena;
}

static void arena_delete(Arena *arena) {
  drop_regions_above(arena, &arena->floor);
  free(arena);
}

static int64_t arena_reserved(Arena *arena) { return arena->reserved; }

/* Returns `size` aligned bytes, or null. */
static void *arena_allocate(Arena *arena, int64_t size) {
  if (size < 0 || size > PTRDIFF_MAX - 2 * SMALLEST_REGION) return NULL;
  size = round_up(greatest(size, 1), MEMORY_ALIGNMENT);
  Region *region = arena->current;
  char *memory = past_pins(region, region->top);
  if (region->end - memory < size) {
    region = region->above;
    if (!region || region->end - past_pins(region, region->start) < size) region = add_region(arena, size);
    if (!region) return NULL;
    arena->current = region;
    memory = past_pins(region, region->start);
  }
  region->top = memory + size;
  return memory;
}

/* Returns the first of `newest` and the regions below it that has these addresses, or null. */
static Region *region_holding(Region *newest, uintptr_t start, uintptr_t end) {
  Region *region = newest;
  while (region && !((uintptr_t)region->start <= start && end <= (uintptr_t)region->end)) region = region->below;
  return region;
}

/* Gives back `memory`, and all that was allocated after it. */
static void arena_release(Arena *arena, void *memory) {
  arena->current = region_holding(arena->current, (uintptr_t)memory, (uintptr_t)memory + 1);
  arena->current->top = memory;
}

static Mark arena_mark(const Arena *arena) { return (Mark){arena->current, arena->current->top}; }

/* Gives back all that was allocated since `mark`. */
static void arena_rewind(Arena *arena, Mark mark) {
  arena->current = mark.region;
  arena->current->top = mark.top;
  if (arena->reserved > KEPT_SCRATCH_BYTES && mark.region == &arena->floor) drop_regions_above(arena, &arena->floor);
}

/* Keeps a region mapped, even beyond the life of its arena, and its memory below `end` out of later allocations. */
static void region_pin(Region *region, uintptr_t end) {
  atomic_fetch_add(&region->references, 1);
  ++region->pins;
  atomic_store(&region->pinned_end, past_pins(region, (char *)(end + -end % MEMORY_ALIGNMENT)));
}

static void region_unpin(Region *region) {
  if (--region->pins == 0) atomic_store(&region->pinned_end, NULL);
  drop_region(region);
}

/* Joins a cache and what is added to it, in tensors that may have room to spare. */
#pragma once

#include "runtime.h"

#include <string.h>

#include "thread_pool.c"

enum { PIECE_BYTES = 64 << 10 };

/* Rows of `width` bytes that follow one another by a pitch, and have `total` bytes together. */
typedef struct {
  char *to;
  const char *from;
  int64_t to_pitch, from_pitch, width, total;
} Rows;

static bool copy_pieces(void *data, Arena *unused, int64_t begin, int64_t end) {
  (void)unused;
  const Rows rows = *(Rows *)data;
  int64_t row = begin * PIECE_BYTES / rows.width, column = begin * PIECE_BYTES % rows.width;
  for (int64_t left = least(end * PIECE_BYTES, rows.total) - begin * PIECE_BYTES; left; ++row, column = 0) {
    const int64_t count = least(left, rows.width - column);
    memcpy(rows.to + row * rows.to_pitch + column, rows.from + row * rows.from_pitch + column, count);
    left -= count;
  }
  return true;
}

/* Several threads share a long copy. */
static void copy_rows(ThreadPool *threads, Rows rows) {
  parallel_for(threads, copy_pieces, &rows, (rows.total + PIECE_BYTES - 1) / PIECE_BYTES);
}

/* The operator `cache.write`. There is a row for each index of the axes before the cache's own, in which a position
   takes `step` bytes. The rows fall into groups, each with its start. Without `starts`, `new` follows all of `old`. */
typedef struct {
  char *old;
  const char *new;
  const int64_t *starts;
  int64_t held, old_capacity, added, length, groups, rows, step;
} Join;

static inline int64_t start_of(const Join *join, int64_t group) {
  return join->starts ? least(greatest(join->starts[group], 0), join->held) : join->held;
}

/* Returns whether the result begins with the whole of `old`. */
static bool keeps_all_held(const Join *join) {
  for (int64_t group = 0; group < join->groups; ++group)
    if (start_of(join, group) != join->held) return false;
  return join->length >= join->held;
}

/* `result` is not empty. It may be `old`, if that `keeps_all_held`. */
static void write_join(ThreadPool *threads, const Join *join, char *result, int64_t capacity) {
  const int64_t rows = join->rows / join->groups, step = join->step, width = join->length * step;
  const int64_t pitch = capacity * step, old_pitch = join->old_capacity * step, new_pitch = join->added * step;
  for (int64_t group = 0; group < join->groups; ++group) {
    const int64_t first = group * rows, kept = least(start_of(join, group) * step, width);
    const int64_t added = least(new_pitch, width - kept);
    char *to = result + first * pitch;
    if (result != join->old)
      copy_rows(threads, (Rows){to, join->old + first * old_pitch, pitch, old_pitch, kept, rows * kept});
    copy_rows(threads, (Rows){to + kept, join->new + first * new_pitch, pitch, new_pitch, added, rows * added});
    for (int64_t row = 0; row < rows && kept + added < width; ++row)
      memset(to + row * pitch + kept + added, 0, width - kept - added);
  }
}

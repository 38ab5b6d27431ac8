/* Copies rows of bytes between tensors of different pitch, on several threads if that pays. */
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

static void copy_rows(ThreadPool *threads, Rows rows) {
  parallel_for(threads, copy_pieces, &rows, (rows.total + PIECE_BYTES - 1) / PIECE_BYTES);
}

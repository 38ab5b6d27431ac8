/* What the functions of an exported module share: the test for overlaps, and the launch. */
#include "without_python.c"

#include <stdlib.h>

typedef struct { int64_t size, step; } Axis;
typedef struct { uintptr_t start, block_bytes; int is_written, rank; Axis *axes; } Array;

static uintptr_t reach(const Axis *axis) { return (uintptr_t)(axis->size - 1) * (uintptr_t)llabs(axis->step); }

/* Strided arrays may interleave. Where two ranges meet, the one with the longest axis is halved until all is clear. */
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

static int any_overlap(Array *arrays, int count) {
  for (int i = 0; i < count; ++i)
    for (int j = 0; j < i; ++j)
      if ((arrays[i].is_written || arrays[j].is_written) && overlap(&arrays[i], &arrays[j])) return 1;
  return 0;
}

static int32_t launch_from_c(Kernel kernel, Slot *args) {
  Launch launch;
  prepare_launch(&launch, &c_program, NULL, NULL);
  launch.kernel = kernel;
  launch.args = args;
  const int32_t status = launch_kernel(&launch);
  give_back_arena(&launch);
  return status;
}

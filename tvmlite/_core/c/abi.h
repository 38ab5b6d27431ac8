/* How a kernel is called, as `_runtime/abi.py` describes it. tests/runtime/test_abi.py holds the two together. */
#pragma once

#include <stdint.h>

typedef union { void *p; int64_t i; double f; } Slot;
typedef struct Runtime Runtime;
struct Runtime {
  int32_t (*parallel)(Runtime *, int32_t (*task)(void *, Runtime *, int64_t, int64_t), void *closure, int64_t count);
  void *(*allocate)(Runtime *, int64_t bytes);
  void (*release)(Runtime *, void *);
  int32_t (*fail)(Runtime *, int32_t check, const int64_t *values, int32_t count);
  int32_t (*callback)(Runtime *, int32_t site, Slot *slots);
};

typedef int32_t (*Kernel)(Slot *args, Runtime *runtime);
typedef int32_t (*Task)(void *closure, Runtime *runtime, int64_t begin, int64_t end);

enum { MAX_MESSAGE_VALUES = 16 };
enum { PYTHON_RAISED = -1, LACKS_INSTRUCTIONS = -2, OVERLAPS = -3, OUT_OF_RANGE = -4, NO_MEMORY = -5 };

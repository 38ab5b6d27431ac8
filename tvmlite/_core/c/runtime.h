/* What the runtime shares with its host, which is Python or an exported library.

   The runtime is the .c files of this folder. All their functions are static: a host includes them, and so has a
   runtime of its own that no other can see. For Python, `_core/native.pyx` does. */
#pragma once

#include "platform.h"

#include <stdatomic.h>
#include <stdbool.h>

#include "abi.h"

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

static inline int64_t greatest(int64_t a, int64_t b) { return a > b ? a : b; }

/* `step` is a power of two. */
static inline int64_t round_up(int64_t size, int64_t step) { return (size + step - 1) & -step; }

enum { MEMORY_ALIGNMENT = 64, MAX_THREADS = 1024 };

typedef struct Arena Arena;
typedef struct Region Region;
typedef struct Block Block;
typedef struct BlockPool BlockPool;
typedef struct ThreadPool ThreadPool;
typedef struct Launch Launch;
typedef void (*Work)(void *data);

typedef struct {
  /* Returns an arena that only the calling thread uses until its launch is over, or null. */
  Arena *(*find_arena)(void);
  int32_t (*callback)(Launch *, Runtime *, int32_t site, Slot *slots);
  size_t stack_bytes;        /* A thread with less room left gets a spare stack. */
  int64_t pause_nanoseconds; /* How often the virtual machine hands control back. 0 is never. */
} Host;

/* A call of one kernel, or of several in turn until one fails. */
struct Launch {
  Kernel kernel;
  Slot *args;
  const Host *host;
  void *hosts_data;
  ThreadPool *threads; /* Null for the shared pool. */
  Arena *arena;        /* Null until the first allocation, so that most kernels never look for it. */
  /* The status of the first failure, whichever thread met it, and the values for its message. */
  _Atomic int32_t failure;
  _Atomic bool lacked_memory;
  int64_t values[MAX_MESSAGE_VALUES];
};

static inline void prepare_launch(Launch *launch, const Host *host, void *hosts_data, ThreadPool *threads) {
  launch->host = host;
  launch->hosts_data = hosts_data;
  launch->threads = threads;
  launch->arena = NULL;
  atomic_init(&launch->failure, 0);
  atomic_init(&launch->lacked_memory, false);
}

/* Saved models hold these numbers. */
enum Opcode {
  OP_ALLOCATE = 0,  /* register, count, operands whose product is the size in bytes */
  OP_FREE = 1,      /* register */
  OP_MOVE = 2,      /* register, operand */
  OP_KERNEL = 3,    /* kernel, count, operands */
  OP_CHECK = 4,     /* message, operand, operand that must equal it */
  OP_BRANCH = 5,    /* where to go if it is false, address of a bool */
  OP_JUMP = 6,      /* where to go */
  OP_CALL = 7,      /* routine, count, operands, first register of the results */
  OP_TAIL_CALL = 8, /* routine, count, operands */
  OP_RETURN = 9,    /* count, operands */
  OP_COPY = 10,     /* as ALLOCATE, then the operand whose bytes fill the memory */
  OP_REUSE = 11,    /* as COPY, of a tensor that dies here: its memory is taken over if nothing else holds it */
  OP_REMEMBER = 12, /* where its RECALL goes, count, registers, the routine that is the loop */
  OP_RECALL = 13,   /* where to go if they are remembered, count, registers */
  OP_FORGET = 14,   /* routine */
  OP_APPEND = 15,   /* as ALLOCATE, then axis, cache, and operands: the old tensor, its extent there, the new one */
  OP_INSERT = 16,   /* as APPEND, then operands: the new one's extent, and its start for each index of the first axis */
};

enum { ZERO_REGISTER = 0, ADDRESS_REGISTER = 1, FIRST_ARGUMENT = 2 };

typedef struct {
  Kernel function;
  /* If the host must launch this kernel itself: the function that does, and its second argument. */
  int32_t (*launch_by_host)(Launch *, void *);
  void *hosts_entry;
} LinkedKernel;

/* A program of the virtual machine. Any number of threads can run it at once. */
typedef struct {
  const int64_t *words;
  const int64_t *routines; /* For each, where it starts and how many registers it has. */
  const void *const *constants;
  const LinkedKernel *kernels;
  int64_t kernel_count;
  int64_t most_slots; /* That any kernel takes. */
} Code;

/* Where the blocks of a model's results wait for a pool to need them again. It starts as zeros. */
typedef struct {
  Block *_Atomic blocks;
  _Atomic int64_t bytes, limit;
} Depot;

/* An input that the model extends along one axis, and gives back. Zeros stand for one that is contiguous, as its
   result will be. APPEND sets `length`, and clears `may_extend` unless it did. */
typedef struct {
  int64_t capacity; /* The input is the leading part of a tensor with this extent on the axis. */
  int64_t length;   /* How much of the result is filled. */
  bool may_extend;  /* The rest of that tensor may be written. */
  bool wants_room;  /* New memory is to have a capacity beyond the length. */
} Cache;

typedef enum { FINISHED, PAUSED, KERNEL_FAILED, CHECK_FAILED, OUT_OF_MEMORY, OUT_OF_STACK, TOO_DEEP } Outcome;

/* One call of a routine. The host sets the first five members, and may read `culprit` and `pc`. */
typedef struct {
  const Code *code;
  BlockPool *memory;
  int64_t *timings; /* For each kernel and then for the copies, the calls and the nanoseconds. It may be null. */
  Cache *caches;    /* Null for all zeros. */
  Launch launch;
  int64_t culprit; /* The kernel or the message of a failure. The values are in `launch`. */
  struct Frame *frame;
  struct Memo *memos;
  int64_t pc, depth, next_pause;
  Outcome outcome;
} Run;

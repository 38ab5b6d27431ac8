/* The threads that run parallel loops.

   Each thread owns an equal share of the iterations, the same in every loop, so that data stays in its cache. It works
   through its share in shrinking chunks and then helps with the others. The caller takes part and waits only for
   workers that have joined, so one that sleeps or is descheduled delays nothing. A pool serves one loop at a time: a
   nested loop, or a second caller's, runs on its own thread. Workers compute in the float mode of the loop's caller.

   Nothing here counts on x86's order of memory. Plain data changes hands in three places:

     from                                        to                                    hands over
     a caller, as it frees `holder`              the next, as it takes it              the crew
     the caller, as it makes `turn` odd          a worker, as it reads that turn       the loop and its inputs
     a worker, as it leaves `joined`             the caller, as it reads 0 there       the results

   And in two places each side writes one number and then reads the other's, so that at least one sees the other. That
   takes sequential consistency, which every access to a Counter has; acquiring and releasing would not do.

     a worker adds to `joined`, reads `turn`     the caller closes `turn`, reads `joined`
     a waiter adds to `sleepers`, reads `value`  a waker changes `value`, reads `sleepers` */
#pragma once

#include "runtime.h"

#include <signal.h>
#include <stdlib.h>

#include "arena.c"
#include "processor.h"

enum {
  WORKER_STACK_BYTES = 16 << 20,
  /* Data that different threads write lies this far apart. CPUs fetch cache lines in pairs. */
  APART = 128,
  /* A waiting thread spins, then offers its core to others, then sleeps. The loops of a model follow each other
     within these times, and a wake-up costs tens of microseconds. */
  SPIN_NANOSECONDS = 20000,
  YIELD_NANOSECONDS = 500000,
};

/* Runs the iterations from `begin` up to `end`, and says whether the loop should go on. The arena is null on the
   thread that started the loop. */
typedef bool (*LoopBody)(void *data, Arena *workers_arena, int64_t begin, int64_t end);

/* A number whose change threads can wait for. */
typedef struct {
  _Atomic int64_t value, sleepers;
  pthread_mutex_t mutex;
  pthread_cond_t changed;
} Counter;

/* A worker, or if it is the first of its crew, the caller. */
typedef struct {
  _Alignas(APART) _Atomic int64_t next; /* Its share of the loop is from here up to `end`. */
  int64_t end;
  struct Crew *crew;
  Arena *arena;
  pthread_t thread;
} Member;

typedef struct Crew {
  int64_t generation;
  int32_t wanted, size; /* They differ if the system refused some threads. */
  /* A worker gets the loop in the cache line that tells it of the turn. */
  _Alignas(APART) LoopBody body;
  void *data;
  uint64_t float_mode;
  int64_t grain;
  Counter turn; /* Odd while a loop is open for workers to join, and negative once they are dismissed. */
  _Alignas(APART) Counter joined;
  Member members[];
} Crew;

struct ThreadPool {
  _Atomic int64_t size;   /* 0 for the default. */
  _Atomic int64_t holder; /* The generation of the process, while one of its threads uses `crew`. */
  Crew *crew;
};

static ThreadPool shared_pool;
static _Atomic int64_t known_default_size; /* 0 until the first loop. */
/* The child of a fork inherits the memory of each pool and none of its threads. A crew or a holder of an earlier
   generation is therefore gone. */
static int64_t generation = 1;

static void start_generation(void) {
  ++generation;
  known_default_size = 0;
}

__attribute__((constructor)) static void watch_for_forks(void) { pthread_atfork(NULL, NULL, start_generation); }

static void counter_init(Counter *counter) {
  atomic_init(&counter->value, 0);
  atomic_init(&counter->sleepers, 0);
  pthread_mutex_init(&counter->mutex, NULL);
  pthread_cond_init(&counter->changed, NULL);
}

static void counter_destroy(Counter *counter) {
  pthread_mutex_destroy(&counter->mutex);
  pthread_cond_destroy(&counter->changed);
}

static inline int64_t counter_read(Counter *counter) {
  const int64_t value = atomic_load(&counter->value);
  note_acquire(counter);
  return value;
}

static inline int64_t counter_add(Counter *counter, int64_t amount) {
  note_release(counter);
  return atomic_fetch_add(&counter->value, amount) + amount;
}

static inline void counter_wake(Counter *counter) {
  if (!atomic_load(&counter->sleepers)) return;
  pthread_mutex_lock(&counter->mutex);
  pthread_cond_broadcast(&counter->changed);
  pthread_mutex_unlock(&counter->mutex);
}

static int64_t wait_for_change(Counter *counter, int64_t seen) {
  int64_t value;
  for (int64_t start = 0, waited = 0; waited < YIELD_NANOSECONDS;) {
    for (int spin = 0; spin < 32; ++spin) {
      if ((value = counter_read(counter)) != seen) return value;
      spin_gently();
    }
    if (waited > SPIN_NANOSECONDS) sched_yield();
    const int64_t now = nanoseconds(CLOCK_MONOTONIC);
    if (!start) start = now;
    waited = now - start;
  }
  pthread_mutex_lock(&counter->mutex);
  atomic_fetch_add(&counter->sleepers, 1);
  while ((value = counter_read(counter)) == seen) pthread_cond_wait(&counter->changed, &counter->mutex);
  atomic_fetch_sub(&counter->sleepers, 1);
  pthread_mutex_unlock(&counter->mutex);
  return value;
}

/* Takes the next chunk of a share. The count only deals out numbers, so it needs no order. */
static inline bool claim_chunk(Member *owner, int64_t grain, int64_t *begin, int64_t *end) {
  const memory_order relaxed = memory_order_relaxed;
  *begin = atomic_load_explicit(&owner->next, relaxed);
  do {
    const int64_t left = owner->end - *begin;
    if (left <= 0) return false;
    /* Large chunks first keep the overhead low, and small ones last let the threads finish together. */
    *end = *begin + least(greatest((left / 3) & -grain, grain), left);
  } while (!atomic_compare_exchange_weak_explicit(&owner->next, begin, *end, relaxed, relaxed));
  return true;
}

static void take_part(Crew *crew, int32_t number, Arena *arena) {
  const LoopBody body = crew->body;
  void *const data = crew->data;
  const int64_t grain = crew->grain;
  __builtin_prefetch(data);
  for (int32_t step = 0, size = crew->size; step < size; ++step) {
    Member *owner = &crew->members[(number + step) % size];
    for (int64_t begin, end; claim_chunk(owner, grain, &begin, &end);)
      if (!body(data, arena, begin, end)) return;
  }
}

static void *serve_loops(void *member) {
  Crew *const crew = ((Member *)member)->crew;
  Arena *const arena = ((Member *)member)->arena;
  for (int64_t turn = 0; (turn = wait_for_change(&crew->turn, turn)) >= 0;) {
    if (turn % 2 == 0) continue;
    counter_add(&crew->joined, 1);
    /* If the loop closed meanwhile, its caller may be gone. */
    if (counter_read(&crew->turn) == turn) {
      see_new_code();
      set_float_mode(crew->float_mode);
      take_part(crew, (Member *)member - crew->members, arena);
    }
    if (counter_add(&crew->joined, -1) == 0) counter_wake(&crew->joined);
  }
  return NULL;
}

static bool start_worker(Crew *crew, Member *member, const pthread_attr_t *attributes) {
  member->crew = crew;
  member->arena = arena_new();
  if (!member->arena) return false;
  if (pthread_create(&member->thread, attributes, serve_loops, member) == 0) return true;
  arena_delete(member->arena);
  return false;
}

/* Returns null if there is no memory. */
static Crew *hire_crew(int32_t size) {
  void *memory;
  if (posix_memalign(&memory, APART, sizeof(Crew) + size * sizeof(Member))) return NULL;
  Crew *crew = memory;
  crew->generation = generation;
  crew->wanted = size;
  crew->size = 1;
  counter_init(&crew->turn);
  counter_init(&crew->joined);

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
  /* A signal to the process must reach one of the program's own threads. Memory faults stay visible to a handler. */
  sigset_t blocked, before;
  sigfillset(&blocked);
  sigdelset(&blocked, SIGSEGV);
  sigdelset(&blocked, SIGBUS);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  while (crew->size < size && start_worker(crew, &crew->members[crew->size], &attributes)) ++crew->size;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  return crew;
}

static void dismiss_crew(ThreadPool *pool) {
  Crew *crew = pool->crew;
  pool->crew = NULL;
  if (crew && crew->generation == generation) {
    counter_add(&crew->turn, INT64_MIN);
    counter_wake(&crew->turn);
    for (Member *worker = crew->members + 1; worker < crew->members + crew->size; ++worker) {
      pthread_join(worker->thread, NULL);
      arena_delete(worker->arena);
    }
    counter_destroy(&crew->turn);
    counter_destroy(&crew->joined);
  }
  free(crew);
}

static inline bool try_to_hold(ThreadPool *pool) {
  int64_t holder = atomic_load_explicit(&pool->holder, memory_order_relaxed);
  if (holder == generation || !atomic_compare_exchange_strong(&pool->holder, &holder, generation)) return false;
  note_acquire(pool);
  return true;
}

static inline void stop_holding(ThreadPool *pool) {
  note_release(pool);
  atomic_store_explicit(&pool->holder, 0, memory_order_release);
}

static void deal_shares(Crew *crew, int64_t count) {
  const int64_t even = count / crew->size, extra = count % crew->size;
  for (int64_t number = 0, begin = 0; number < crew->size; ++number) {
    atomic_store_explicit(&crew->members[number].next, begin, memory_order_relaxed);
    begin += even + (number < extra);
    crew->members[number].end = begin;
  }
  /* A power of two, so that chunks of a long loop hold whole vectors. */
  int64_t grain = 1;
  while (grain <= even / 64) grain *= 2;
  crew->grain = grain;
}

static void share_loop(Crew *crew, LoopBody body, void *data, int64_t count) {
  const uint64_t mode = float_mode();
  deal_shares(crew, count);
  crew->body = body;
  crew->data = data;
  crew->float_mode = mode;
  counter_add(&crew->turn, 1);
  counter_wake(&crew->turn);
  take_part(crew, 0, NULL);
  counter_add(&crew->turn, 1);
  for (int64_t joined = counter_read(&crew->joined); joined;) joined = wait_for_change(&crew->joined, joined);
}

/* Returns TVMLITE_NUM_THREADS: 0 if it is not set, and -1 if it is no valid count. */
static int64_t threads_in_environment(void) {
  const char *text = getenv("TVMLITE_NUM_THREADS");
  if (!text) return 0;
  char *rest;
  const long size = strtol(text, &rest, 10);
  return !*rest && 0 <= size && size <= MAX_THREADS ? size : -1;
}

static int64_t default_size(void) {
  int64_t size = known_default_size;
  if (!size) size = threads_in_environment();
  return size > 0 ? size : least(allowed_cpus(), MAX_THREADS);
}

/* Returns the number of threads that a loop would get. Null stands for the shared pool, here and below. */
static int64_t thread_pool_size(ThreadPool *pool) {
  const int64_t size = (pool ? pool : &shared_pool)->size;
  return size ? size : default_size();
}

/* It takes effect at the next loop. With 0, the environment or else the number of CPUs decides anew. */
static void thread_pool_resize(ThreadPool *pool, int64_t size) {
  if (!size) known_default_size = 0;
  (pool ? pool : &shared_pool)->size = size;
}

static ThreadPool *thread_pool_new(void) { return calloc(1, sizeof(ThreadPool)); }

/* Ends the workers, unless they are in a loop. A later loop would start others. */
static void thread_pool_stop(ThreadPool *pool) {
  if (!pool) pool = &shared_pool;
  if (!try_to_hold(pool)) return;
  dismiss_crew(pool);
  stop_holding(pool);
}

/* No loop may be running on it. */
static void thread_pool_delete(ThreadPool *pool) {
  thread_pool_stop(pool);
  free(pool);
}

static void parallel_for(ThreadPool *pool, LoopBody body, void *data, int64_t count) {
  if (count <= 0) return;
  if (!pool) pool = &shared_pool;
  if (!known_default_size) known_default_size = default_size();
  const int64_t size = thread_pool_size(pool);
  if (count == 1 || size == 1 || !try_to_hold(pool)) {
    body(data, NULL, 0, count);
    return;
  }
  if (!pool->crew || pool->crew->generation != generation || pool->crew->wanted != size) {
    dismiss_crew(pool);
    pool->crew = hire_crew(size);
  }
  if (pool->crew)
    share_loop(pool->crew, body, data, count);
  else
    body(data, NULL, 0, count);
  stop_holding(pool);
}

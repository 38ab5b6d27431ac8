/* Loads the library of test_library.py's model, puts it through the scenarios that are named, and unloads it. */
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "net.h"

enum { ROWS = 2000, COLUMNS = 24, WIDTH = 40, CALLERS = 4 };

static const char *path;
static void *library;
static __typeof__(net_run) *run;
static __typeof__(net_free) *release;
static __typeof__(net_error) *error;
static __typeof__(net_set_num_threads) *set_num_threads;
static float features[ROWS * COLUMNS], expected[ROWS * WIDTH];

static void load(void) {
  assert((library = dlopen(path, RTLD_NOW)));
  run = dlsym(library, "net_run"), release = dlsym(library, "net_free"), error = dlsym(library, "net_error");
  set_num_threads = dlsym(library, "net_set_num_threads");
}

static void unload(void) { assert(dlclose(library) == 0 && !dlopen(path, RTLD_NOW | RTLD_NOLOAD)); }

/* Keeps the first output if `kept` is given, and otherwise compares it. */
static int32_t call(int64_t columns, int64_t pick, float *kept) {
  int64_t picks[] = {0, pick}, rounds = 3;
  net_tensor inputs[] = {{features, {ROWS, columns}}, {picks, {2}}, {&rounds, {0}}}, outputs[NET_OUTPUT_COUNT];
  const int32_t status = run(inputs, outputs);
  if (kept) memcpy(kept, outputs[0].data, sizeof expected);
  assert(status || memcmp(outputs[0].data, expected, sizeof expected) == 0);
  for (int i = 0; i < NET_OUTPUT_COUNT; ++i) release(outputs[i].data);
  return status;
}

/* Each caller fails in a way of its own, before the work and after it. */
static void *call_and_fail(void *number) {
  const int64_t own = 2 * ROWS + (intptr_t)number;
  char text[32];
  sprintf(text, "%d", (int)own);
  for (int round = 0; round < 8; ++round) {
    assert(set_num_threads(2 + round / 3) == 0 && call(COLUMNS, 1, NULL) == 0);
    assert(call(own, 1, NULL) == 1 && strstr(error(), "features") && strstr(error(), text));
    assert(call(COLUMNS, own, NULL) == 1 && strstr(error(), "out of range") && strstr(error(), text));
  }
  return NULL;
}

static void on_threads(void *(*work)(void *), const pthread_attr_t *attributes) {
  pthread_t threads[CALLERS];
  for (intptr_t i = 0; i < CALLERS; ++i) assert(pthread_create(&threads[i], attributes, work, (void *)i) == 0);
  for (int i = 0; i < CALLERS; ++i) pthread_join(threads[i], NULL);
}

static void on_small_stacks(void) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN + (16 << 10));
  on_threads(call_and_fail, &attributes);
}

static long status_of_process(const char *field) {
  char text[8192] = "";
  FILE *file = fopen("/proc/self/status", "r");
  assert(fread(text, 1, sizeof text - 1, file) && fclose(file) == 0);
  return atol(strstr(text, field) + strlen(field));
}

static pthread_barrier_t unloading;

static void *outlive_the_library(void *unused) {
  assert(call(COLUMNS, 1, NULL) == 0 && call(1, 1, NULL) == 1);
  pthread_barrier_wait(&unloading);
  pthread_barrier_wait(&unloading);
  return unused;
}

static void reload(void) {
  pthread_t thread;
  pthread_barrier_init(&unloading, NULL, 2);
  assert(set_num_threads(3) == 0 && pthread_create(&thread, NULL, outlive_the_library, NULL) == 0);
  pthread_barrier_wait(&unloading);
  unload();
  pthread_barrier_wait(&unloading);
  pthread_join(thread, NULL);
  pthread_barrier_destroy(&unloading);
  load();
}

static void reload_without_growing(void) {
  for (int i = 0; i < 10; ++i) reload();
  const long kilobytes = status_of_process("VmData:");
  for (int i = 0; i < 40; ++i) reload();
  assert(status_of_process("VmData:") < kilobytes + 20000);
}

static void *call_for_ever(void *unused) {
  while (call(COLUMNS, 1, NULL) == 0) {
  }
  abort();
  return unused;
}

/* The process then also exits in the middle of a call. */
static void fork_and_exit_while_busy(void) {
  pthread_t thread;
  assert(set_num_threads(3) == 0 && call(COLUMNS, 1, NULL) == 0);
  assert(pthread_create(&thread, NULL, call_for_ever, NULL) == 0);
  for (int child = 0, status; child < 6; ++child) {
    if (fork() == 0) {
      if (child % 2) assert(call(COLUMNS, 1, NULL) == 0 && status_of_process("Threads:") >= 3);
      unload();
      exit(fork() < 0);
    }
    assert(wait(&status) > 0 && status == 0);
  }
  exit(0);
}

int main(int argc, char **argv) {
  path = argv[1];
  for (int i = 0; i < ROWS * COLUMNS; ++i) features[i] = i % 7 - 3;
  load();
  assert(set_num_threads(1) == 0 && call(COLUMNS, 1, expected) == 0);
  fwrite(expected, sizeof expected, 1, stdout);
  fflush(stdout);
  for (int i = 2; i < argc; ++i) {
    if (!strcmp(argv[i], "threads")) on_threads(call_and_fail, NULL);
    if (!strcmp(argv[i], "stacks")) on_small_stacks();
    if (!strcmp(argv[i], "reload")) reload();
    if (!strcmp(argv[i], "growth")) reload_without_growing();
    if (!strcmp(argv[i], "fork")) fork_and_exit_while_busy();
  }
  unload();
}

/* The functions of an exported model, which its header describes. */
#include "../../../_core/c/vm.c"
#include "../../../_runtime/exporting/without_python.c"

#include <stdarg.h>
#include <sys/random.h>

/* An input or an output. */
typedef struct {
  const char *name; /* In quotes. */
  int rank, item_bytes;
} Port;

/* A tensor that each call passes to the next. A table of them ends with one that has no initial value. */
typedef struct {
  const void *initial;
  int rank;
  const int64_t *shape;
  int64_t bytes;
  Block *current, *next; /* Without a current one it has its initial value. */
} State;

/* The nodes to blame if the launch at an address fails with a status. */
typedef struct {
  int64_t address, status;
  const char *nodes;
} Culprit;

typedef struct {
  Code code;
  int64_t entry, result_registers;
  const Port *inputs, *outputs;
  int input_count, output_count;
  bool takes_seeds; /* As one more input: fresh bits, and the number of calls before. */
  /* Templates for Python's `str.format`: those of the code's own checks, and then those of each kernel. */
  const char *const *messages;
  const int *first_messages; /* For each kernel. */
  const Culprit *culprits;   /* The last has no nodes. */
} Model;

/* `tables.py` puts here the header, `cpu_obstacle`, the `model`, its `states`, and PUBLIC, which gives a name its prefix. */
#include <tables.h>

typedef PUBLIC(tensor) Tensor;

enum { A_CHECK_FAILED = 1 };

static Shelf idle_block_pools;
static Depot depot;
static pthread_mutex_t state_mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local char written_message[1024];
static _Thread_local const char *last_message;

__attribute__((format(printf, 2, 3))) static int32_t refuse(int32_t status, const char *format, ...) {
  va_list values;
  va_start(values, format);
  vsnprintf(written_message, sizeof written_message, format, values);
  va_end(values);
  last_message = written_message;
  return status;
}

/* Writes a template, in which {0} stands for the first value, and {{ and }} for braces. */
static void fill_in(const char *template, const int64_t *values, char *text, size_t size) {
  size_t used = 0;
  for (const char *next = template; *next && used + 1 < size; ++next) {
    if (next[0] == '{' && next[1] != '{') {
      used += snprintf(text + used, size - used, "%" PRId64, values[atoi(next + 1)]);
      next = strchr(next, '}');
    } else {
      text[used++] = *next;
      next += *next == '{' || *next == '}';
    }
  }
  text[least(used, size - 1)] = 0;
}

static int32_t report_outcome(const Run *run, Outcome outcome) {
  last_message = written_message;
  if (outcome != KERNEL_FAILED && outcome != CHECK_FAILED) {
    vm_explain(run, written_message, sizeof written_message);
    return outcome == TOO_DEEP ? A_CHECK_FAILED : NO_MEMORY;
  }
  int64_t message = run->culprit;
  if (outcome == KERNEL_FAILED) message = model.first_messages[run->culprit] + run->launch.failure - 1;
  const Culprit *culprit = model.culprits;
  while (culprit->nodes && (culprit->address != run->pc || culprit->status != run->launch.failure)) ++culprit;
  /* Long names leave room for the cause. */
  const int used = culprit->nodes ? snprintf(written_message, sizeof written_message, "%.500s: ", culprit->nodes) : 0;
  fill_in(model.messages[message], run->launch.values, written_message + used, sizeof written_message - used);
  return run->launch.lacked_memory ? NO_MEMORY : A_CHECK_FAILED;
}

static int32_t check_environment(void) {
  static _Atomic bool is_checked;
  if (is_checked) return 0;
  if (threads_in_environment() < 0)
    return refuse(OUT_OF_RANGE,
                  "TVMLITE_NUM_THREADS: expected a number from 1 to %d, or 0 for one thread on each CPU, got '%s'",
                  MAX_THREADS, getenv("TVMLITE_NUM_THREADS"));
  is_checked = true;
  return 0;
}

/* Refuses what could be no array. The model's own code checks that the sizes suit it. */
static int32_t check_input(const Port *port, const Tensor *input) {
  int64_t bytes = port->item_bytes;
  bool is_empty = false;
  for (int axis = 0; axis < port->rank; ++axis) {
    const int64_t size = input->shape[axis];
    if (size < 0 || __builtin_mul_overflow(bytes, greatest(size, 1), &bytes))
      return refuse(OUT_OF_RANGE, "the input %s cannot have the size %" PRId64 " on axis %d", port->name, size, axis);
    is_empty |= size == 0;
  }
  if (is_empty) return 0;
  if (!input->data) return refuse(OUT_OF_RANGE, "the input %s needs data, got NULL", port->name);
  if ((uintptr_t)input->data % port->item_bytes)
    return refuse(OUT_OF_RANGE, "the data of the input %s must be aligned to %d bytes", port->name, port->item_bytes);
  return 0;
}

static int32_t check_arguments(const Tensor *inputs, const Tensor *outputs) {
  if (!inputs && model.input_count)
    return refuse(OUT_OF_RANGE, "expected inputs, of which the first is %s, got NULL", model.inputs[0].name);
  if (!outputs && model.output_count)
    return refuse(OUT_OF_RANGE, "expected room for outputs, of which the first is %s, got NULL", model.outputs[0].name);
  int32_t status = check_environment();
  for (int i = 0; i < model.input_count && !status; ++i) status = check_input(&model.inputs[i], &inputs[i]);
  return status;
}

static void pass_inputs(const Tensor *inputs, uint64_t *seeds, Slot *slot) {
  for (int i = 0; i < model.input_count; ++i) {
    slot++->p = inputs[i].data;
    for (int axis = 0; axis < model.inputs[i].rank; ++axis) slot++->i = inputs[i].shape[axis];
  }
  for (const State *state = states; state->initial; ++state) {
    slot++->p = state->current ? data_of(state->current) : (void *)state->initial;
    for (int axis = 0; axis < state->rank; ++axis) slot++->i = state->shape[axis];
  }
  if (model.takes_seeds) slot[0].p = seeds, slot[1].i = 2;
}

/* Gives an output a block of its own, or returns false if there is no memory. */
static bool take_output(Run *run, const Port *port, Slot *result, Tensor *output) {
  uint64_t bytes = port->item_bytes;
  *output = (Tensor){0};
  for (int axis = 0; axis < port->rank; ++axis) {
    output->shape[axis] = result[1 + axis].i;
    bytes *= output->shape[axis];
  }
  if (!vm_take_result(run, result, bytes)) return false;
  output->data = result->p;
  return true;
}

static void replace_state(State *state, Block *block) {
  if (state->current) depot_put(&depot, state->current);
  state->current = block;
}

/* Replaces all of the state, or returns false and replaces none if there is no memory. */
static bool take_state(Run *run, Slot *result) {
  for (State *state = states; state->initial; result += 1 + state->rank, ++state) {
    state->next = vm_take_result(run, result, state->bytes);
    if (state->next) continue;
    for (State *taken = states; taken < state; ++taken) free(taken->next);
    return false;
  }
  for (State *state = states; state->initial; ++state) replace_state(state, state->next);
  return true;
}

static int32_t take_outputs(Run *run, Tensor *outputs) {
  Slot *result = vm_results(run);
  for (int i = 0; i < model.output_count; ++i) {
    if (!take_output(run, &model.outputs[i], result, &outputs[i])) {
      for (int taken = 0; taken < i; ++taken) free(block_of(outputs[taken].data));
      return refuse(NO_MEMORY, "out of memory for the output %s", model.outputs[i].name);
    }
    result += 1 + model.outputs[i].rank;
  }
  if (take_state(run, result)) return 0;
  for (int i = 0; i < model.output_count; ++i) free(block_of(outputs[i].data));
  return refuse(NO_MEMORY, "out of memory for the state");
}

static int32_t run_to_the_end(Run *run, const Tensor *inputs, Tensor *outputs) {
  static _Atomic uint64_t calls;
  uint64_t seeds[2] = {0, model.takes_seeds ? calls++ : 0};
  if (model.takes_seeds && getentropy(seeds, sizeof *seeds))
    return refuse(A_CHECK_FAILED, "the system gives no random bits");
  Slot *arguments = vm_begin(run, model.entry, model.result_registers);
  if (!arguments) return refuse(NO_MEMORY, "out of memory");
  pass_inputs(inputs, seeds, arguments);
  const Outcome outcome = vm_continue(run);
  return outcome == FINISHED ? take_outputs(run, outputs) : report_outcome(run, outcome);
}

__attribute__((noinline)) static int32_t call_model(const Tensor *inputs, Tensor *outputs) {
  int32_t status = check_arguments(inputs, outputs);
  if (status) return status;
  Run run = {.code = &model.code, .memory = shelf_take(&idle_block_pools)};
  if (!run.memory) run.memory = block_pool_new(&depot);
  if (!run.memory) return refuse(NO_MEMORY, "out of memory");
  prepare_launch(&run.launch, &c_program, NULL, NULL);
  if (states->initial) pthread_mutex_lock(&state_mutex);
  status = run_to_the_end(&run, inputs, outputs);
  if (states->initial) pthread_mutex_unlock(&state_mutex);
  vm_end(&run);
  give_back_arena(&run.launch);
  if (!shelf_put(&idle_block_pools, run.memory)) block_pool_delete(run.memory);
  return status;
}

PORTABLE int32_t PUBLIC(run)(const Tensor *inputs, Tensor *outputs) {
  const char *obstacle = cpu_obstacle();
  if (obstacle) last_message = obstacle;
  const int32_t status = obstacle ? LACKS_INSTRUCTIONS : call_model(inputs, outputs);
  if (status && outputs)
    for (int i = 0; i < model.output_count; ++i) outputs[i].data = NULL;
  return status;
}

PORTABLE void PUBLIC(reset)(void) {
  pthread_mutex_lock(&state_mutex);
  for (State *state = states; state->initial; ++state) replace_state(state, NULL);
  pthread_mutex_unlock(&state_mutex);
}

PORTABLE void PUBLIC(free)(void *data) {
  if (data) depot_put(&depot, block_of(data));
}

PORTABLE const char *PUBLIC(error)(void) { return last_message ? last_message : ""; }

PORTABLE int32_t PUBLIC(set_num_threads)(int32_t count) {
  if (count < 0 || count > MAX_THREADS)
    return refuse(OUT_OF_RANGE, "expected from 1 to %d threads, or 0 for the default, got %d", MAX_THREADS, count);
  thread_pool_resize(NULL, count);
  return 0;
}

__attribute__((destructor)) static void unload_model(void) {
  for (State *state = states; state->initial; ++state) replace_state(state, NULL);
  for (BlockPool *pool; (pool = shelf_take(&idle_block_pools));) block_pool_delete(pool);
  depot_close(&depot);
}

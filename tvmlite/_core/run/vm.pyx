"""The dispatch loop of the virtual machine. A whole run happens without the GIL and builds no Python object.

Code is a sequence of 64-bit words. An operand is two of them, a base and an offset, and stands for their sum: the base
is a register, or, if it is negative, the address of a constant. Register 0 holds 0 and register 1 the address of the
registers, so one form covers numbers, tensors, places in a workspace, and the outputs of shape functions.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset
from posix.time cimport CLOCK_MONOTONIC

from tvmlite._core.native cimport nanoseconds
from tvmlite._core.platform cimport COARSE_CLOCK
from tvmlite._core.run.block_pool cimport Block, BlockPool, Pool, data_of, give_away, let_go, take
from tvmlite._core.run.kernel_abi cimport KernelFunction, Slot
from tvmlite._core.run.launch cimport Entry, Report, launch

import numpy

from tvmlite._core.errors import TVMError, TVMValueError

cnp.import_array()

cdef extern from * nogil:
    bint multiply_overflows "__builtin_mul_overflow"(int64_t a, int64_t b, int64_t* product)


# Saved models hold these numbers.
cpdef enum Opcode:
    ALLOCATE = 0  # register, count, operands whose product is the size in bytes
    FREE = 1  # register
    MOVE = 2  # register, operand
    KERNEL = 3  # kernel, count, operands
    CHECK = 4  # message, operand, operand that must equal it
    BRANCH = 5  # where to go if it is false, address of a bool
    JUMP = 6  # where to go
    CALL = 7  # function, count, operands, first register of the results
    TAIL_CALL = 8  # function, count, operands
    RETURN = 9  # count, operands
    COPY = 10  # as ALLOCATE, then the operand whose bytes fill the memory
    REUSE = 11  # as COPY, of a tensor that dies here: its memory is taken over if nothing else holds it
    REMEMBER = 12  # where its RECALL goes, count, registers, the function that is the loop
    RECALL = 13  # where to go if they are remembered, count, registers
    FORGET = 14  # function

cpdef enum:
    ZERO_REGISTER = 0
    ADDRESS_REGISTER = 1
    FIRST_ARGUMENT = 2
    MAX_CALL_DEPTH = 1_000_000

cdef enum:
    # A pause may have to wait some milliseconds for the GIL.
    NANOSECONDS_BETWEEN_PAUSES = 200_000_000

cdef enum Outcome:
    FINISHED, PAUSED, KERNEL_FAILED, CHECK_FAILED, OUT_OF_MEMORY, TOO_DEEP

cdef struct Frame:
    Block* block
    Frame* caller
    int64_t resume  # The last word of the caller's CALL.
    int64_t count
    Slot* registers
    Block** owners  # For each register, the memory that it keeps alive.

# What a loop has computed once for all its trips.
cdef struct Memo:
    Block* block
    Memo* next
    int64_t address, loop
    Frame* values

cdef struct Kernel:
    KernelFunction function
    PyObject* entry

cdef struct Run:
    const int64_t* code
    const int64_t* functions  # For each, where it starts and how many registers it has.
    const int64_t* constants
    const Kernel* kernels
    int64_t kernel_count
    int64_t* timings  # For each kernel and then for the copies, the calls and the nanoseconds. Null unless profiling.
    Pool* pool
    Slot* slots
    Frame* frame
    Memo* memos
    int64_t pc, depth, next_pause
    int32_t status
    Report report


cdef inline int64_t start_timing(Run* run) noexcept nogil:
    return 0 if run.timings == NULL else nanoseconds(CLOCK_MONOTONIC)


cdef inline void end_timing(Run* run, int64_t row, int64_t start) noexcept nogil:
    if run.timings != NULL:
        run.timings[2 * row] += 1
        run.timings[2 * row + 1] += nanoseconds(CLOCK_MONOTONIC) - start


cdef inline int64_t value_of(Run* run, Frame* frame, const int64_t* operand) noexcept nogil:
    return (frame.registers[operand[0]].i if operand[0] >= 0 else run.constants[~operand[0]]) + operand[1]


cdef inline void assign(Run* run, Frame* target, int64_t place, Frame* source, const int64_t* operand) noexcept nogil:
    cdef Block* owner = source.owners[operand[0]] if operand[0] >= 0 else NULL
    if owner != NULL:
        owner.references += 1
    target.registers[place].i, target.owners[place] = value_of(run, source, operand), owner


cdef inline void release(Run* run, Frame* frame, int64_t register) noexcept nogil:
    if frame.owners[register] != NULL:
        let_go(run.pool, frame.owners[register])
        frame.owners[register] = NULL


cdef Frame* open_frame(Pool* pool, int64_t count) noexcept nogil:
    cdef Block* block = take(pool, sizeof(Frame) + count * (sizeof(Slot) + sizeof(Block*)))
    if block == NULL:
        return NULL
    cdef Frame* frame = <Frame*>data_of(block)
    frame.block, frame.caller, frame.resume, frame.count = block, NULL, 0, count
    frame.registers = <Slot*>(frame + 1)
    frame.owners = <Block**>(frame.registers + count)
    memset(frame.owners, 0, count * sizeof(Block*))
    frame.registers[<int>ZERO_REGISTER].i, frame.registers[<int>ADDRESS_REGISTER].p = 0, frame.registers
    return frame


cdef Frame* close_frame(Pool* pool, Frame* frame) noexcept nogil:
    """Release a frame and all that it keeps alive, and return its caller."""
    cdef Frame* caller = frame.caller
    cdef int64_t register
    for register in range(frame.count):
        if frame.owners[register] != NULL:
            let_go(pool, frame.owners[register])
    let_go(pool, frame.block)
    return caller


cdef inline int64_t allocate(Run* run, Frame* frame, const int64_t* word) noexcept nogil:
    """Give a register new memory. Return its size, or -1 if there is none."""
    cdef int64_t position, factor, size = 1
    cdef bint is_invalid = False
    for position in range(word[2]):
        factor = value_of(run, frame, word + 3 + 2 * position)
        is_invalid |= factor < 0 or multiply_overflows(size, factor, &size)
    cdef Block* block = NULL if is_invalid else take(run.pool, size)
    if block == NULL:
        return -1
    frame.registers[word[1]].p, frame.owners[word[1]] = data_of(block), block
    return size


cdef bint make_private(Run* run, Frame* frame, const int64_t* word) noexcept nogil:
    """Give a register the bytes of a tensor, in memory that a kernel may change. Inputs and constants have no owner."""
    cdef const int64_t* source = word + 3 + 2 * word[2]
    cdef Block* owner = frame.owners[source[0]] if source[0] >= 0 else NULL
    if word[0] == REUSE and owner != NULL and owner.references == 1:
        assign(run, frame, word[1], frame, source)
        return True
    cdef int64_t size = allocate(run, frame, word), start = start_timing(run)
    if size > 0:
        memcpy(frame.registers[word[1]].p, <void*>value_of(run, frame, source), size)
        end_timing(run, run.kernel_count, start)
    return size >= 0


cdef inline bint run_kernel(Run* run, Frame* frame, const int64_t* word) noexcept nogil:
    cdef int64_t position
    for position in range(word[2]):
        run.slots[position].i = value_of(run, frame, word + 3 + 2 * position)
    cdef int64_t start = start_timing(run)
    run.status = launch(run.kernels[word[1]].function, run.kernels[word[1]].entry, run.slots, &run.report)
    end_timing(run, word[1], start)
    return run.status == 0


cdef bint enter(Run* run, const int64_t* word) noexcept nogil:
    """Go to the start of a function, in a new frame. That of a tail call replaces the current one."""
    cdef int64_t position
    cdef Frame* callee = open_frame(run.pool, run.functions[2 * word[1] + 1])
    if callee == NULL:
        return False
    for position in range(word[2]):
        assign(run, callee, FIRST_ARGUMENT + position, run.frame, word + 3 + 2 * position)
    if word[0] == CALL:
        callee.caller, callee.resume = run.frame, run.pc + 3 + 2 * word[2]
        run.depth += 1
        # What the caller would free on its return goes at once, so that the callee can update it in place.
        position = callee.resume + 1
        while run.code[position] == FREE:
            release(run, run.frame, run.code[position + 1])
            position += 2
    else:
        callee.resume = run.frame.resume
        callee.caller = close_frame(run.pool, run.frame)
    run.frame, run.pc = callee, run.functions[2 * word[1]]
    return True


cdef void leave(Run* run, const int64_t* word) noexcept nogil:
    """Hand the results to the caller. Python's stand-in frame takes them where a function takes its arguments."""
    cdef Frame* frame = run.frame
    cdef int64_t position, first = run.code[frame.resume] if run.depth else FIRST_ARGUMENT
    for position in range(word[1]):
        assign(run, frame.caller, first + position, frame, word + 2 + 2 * position)
    run.pc, run.depth = frame.resume + 1, run.depth - 1
    run.frame = close_frame(run.pool, frame)


cdef bint remember(Run* run, const int64_t* word) noexcept nogil:
    cdef int64_t position
    cdef Block* block = take(run.pool, sizeof(Memo))
    if block == NULL:
        return False
    cdef Frame* values = open_frame(run.pool, FIRST_ARGUMENT + word[2])
    if values == NULL:
        let_go(run.pool, block)
        return False
    for position in range(word[2]):
        assign(run, values, FIRST_ARGUMENT + position, run.frame, word + 3 + 2 * position)
    cdef Memo* memo = <Memo*>data_of(block)
    memo[0] = Memo(block, run.memos, word[1], word[3 + 2 * word[2]], values)
    run.memos = memo
    return True


cdef bint recall(Run* run, const int64_t* word) noexcept nogil:
    """Fill registers as they were at the REMEMBER, and return whether that has run."""
    cdef int64_t position
    cdef int64_t[2] operand = [0, 0]
    cdef Memo* memo = run.memos
    while memo != NULL and memo.address != word[1]:
        memo = memo.next
    if memo == NULL:
        return False
    for position in range(word[2]):
        operand[0] = FIRST_ARGUMENT + position
        assign(run, run.frame, word[3 + 2 * position], memo.values, operand)
    return True


cdef void drop_memo(Pool* pool, Memo** link) noexcept nogil:
    cdef Memo* memo = link[0]
    link[0] = memo.next
    close_frame(pool, memo.values)
    let_go(pool, memo.block)


cdef void forget(Run* run, int64_t loop) noexcept nogil:
    cdef Memo** link = &run.memos
    while link[0] != NULL:
        if link[0].loop == loop:
            drop_memo(run.pool, link)
        else:
            link = &link[0].next


cdef inline bint is_time_to_pause(Run* run) noexcept nogil:
    # Any kernel may be a long one, so this is asked after each.
    return nanoseconds(COARSE_CLOCK) >= run.next_pause


cdef Outcome dispatch(Run* run) noexcept nogil:
    """Run until the end, a failure, or a pause in which Python can see Ctrl-C. A failure leaves `pc` at its cause."""
    cdef const int64_t* word
    cdef Frame* frame
    run.next_pause = nanoseconds(COARSE_CLOCK) + NANOSECONDS_BETWEEN_PAUSES
    while True:
        word, frame = run.code + run.pc, run.frame
        if word[0] == KERNEL:
            if not run_kernel(run, frame, word):
                return KERNEL_FAILED
            run.pc += 3 + 2 * word[2]
            if is_time_to_pause(run):
                return PAUSED
        elif word[0] == ALLOCATE:
            if allocate(run, frame, word) < 0:
                return OUT_OF_MEMORY
            run.pc += 3 + 2 * word[2]
        elif word[0] == FREE:
            release(run, frame, word[1])
            run.pc += 2
        elif word[0] == MOVE:
            assign(run, frame, word[1], frame, word + 2)
            run.pc += 4
        elif word[0] == CHECK:
            if value_of(run, frame, word + 2) != value_of(run, frame, word + 4):
                return CHECK_FAILED
            run.pc += 6
        elif word[0] == BRANCH:
            run.pc = run.pc + 4 if (<uint8_t*>value_of(run, frame, word + 2))[0] else word[1]
        elif word[0] == JUMP:
            run.pc = word[1]
        elif word[0] == COPY or word[0] == REUSE:
            if not make_private(run, frame, word):
                return OUT_OF_MEMORY
            run.pc += 5 + 2 * word[2]
        elif word[0] == RECALL:
            run.pc = word[1] if recall(run, word) else run.pc + 3 + 2 * word[2]
        elif word[0] == REMEMBER:
            if not remember(run, word):
                return OUT_OF_MEMORY
            run.pc += 4 + 2 * word[2]
        elif word[0] == FORGET:
            forget(run, word[1])
            run.pc += 2
        elif word[0] == RETURN:
            leave(run, word)
            if run.depth < 0:
                return FINISHED
        elif word[0] == CALL and run.depth >= MAX_CALL_DEPTH:
            return TOO_DEEP
        elif not enter(run, word):
            return OUT_OF_MEMORY
        elif is_time_to_pause(run):
            return PAUSED


@cython.final
cdef class LinkedCode:
    """Code with its kernels and constants. Any number of threads can run it at once.

    `functions` gives the start and the register count of each function. `messages` are the templates of the checks.
    """

    cdef const int64_t[::1] code, functions, addresses
    cdef tuple entries, constants, messages
    cdef Kernel* kernels
    cdef int64_t most_slots
    cdef list idle_pools

    def __init__(self, code, functions, entries, constants, messages):
        self.entries, self.constants, self.messages = tuple(entries), tuple(constants), tuple(messages)
        self.code, self.functions = code, numpy.array(functions, "int64").ravel()
        self.addresses = numpy.array([*(<size_t>cnp.PyArray_DATA(array) for array in self.constants), 0], "int64")
        self.most_slots = max([len(e.signature.params) + len(e.signature.symbols) for e in self.entries], default=0)
        self.idle_pools = []
        self.kernels = <Kernel*>calloc(len(self.entries) + 1, sizeof(Kernel))
        if self.kernels == NULL:
            raise MemoryError()
        for position, entry in enumerate(self.entries):
            self.kernels[<size_t>position] = Kernel((<Entry?>entry).function, <PyObject*>entry)

    def __dealloc__(self):
        free(self.kernels)

    cdef int finish(self, Run* run) except -1:
        cdef Outcome outcome = PAUSED
        while outcome == PAUSED:
            with nogil:
                outcome = dispatch(run)
            if outcome == PAUSED:
                PyErr_CheckSignals()
        if outcome == FINISHED:
            return 0
        cdef const int64_t* word = run.code + run.pc
        if outcome == KERNEL_FAILED:
            (<Entry>self.entries[word[1]]).fail(run.status, &run.report)
        if outcome == CHECK_FAILED:
            given, wanted = value_of(run, run.frame, word + 2), value_of(run, run.frame, word + 4)
            raise TVMValueError(self.messages[word[1]].format(given, wanted))
        if outcome == TOO_DEEP:
            raise TVMError(f"calls nest more than {<int>MAX_CALL_DEPTH} deep: does a recursion never end?")
        if word[0] not in (ALLOCATE, COPY, REUSE):
            raise TVMError(f"out of memory for a call that is nested {run.depth} deep")
        itemsize, *shape = [value_of(run, run.frame, word + 3 + 2 * position) for position in range(word[2])]
        raise TVMError(f"cannot allocate a tensor of shape {tuple(shape)} with elements of {itemsize} bytes")


@cython.final
cdef class Invoker:
    """Calls one function. `inputs` and `outputs` give the NumPy dtype and the rank of each of its tensors.

    A tensor travels as its address followed by its extents.
    """

    cdef LinkedCode linked
    cdef int64_t function, result_count
    cdef tuple inputs, outputs

    def __init__(self, LinkedCode linked not None, int64_t function, inputs, outputs):
        self.linked, self.function, self.inputs, self.outputs = linked, function, tuple(inputs), tuple(outputs)
        self.result_count = sum([1 + rank for _, rank in self.outputs])

    cdef bint accepts(self, tuple arrays) except -1:
        if len(arrays) != len(self.inputs):
            return False
        for position in range(len(arrays)):
            array, (dtype, rank) = arrays[position], <tuple>self.inputs[position]
            if not (cnp.PyArray_CheckExact(array) and cnp.PyArray_ISCARRAY_RO(array)):
                return False
            if cnp.PyArray_NDIM(array) != <int>rank or not cnp.PyArray_EquivTypes((<cnp.ndarray>array).descr, dtype):
                return False
        return True

    def run(self, tuple arrays not None, cnp.ndarray timings=None):
        """Return the list of outputs, or None unless `arrays` are contiguous NumPy arrays of the right types.

        `timings` is an int64 array with a row for each kernel and one for copies, to add calls and nanoseconds to.
        """
        if not self.accepts(arrays):
            return None
        cdef LinkedCode linked = self.linked
        cdef BlockPool pool = linked.idle_pools.pop() if linked.idle_pools else BlockPool()
        cdef Run run
        run.code, run.functions, run.constants = &linked.code[0], &linked.functions[0], &linked.addresses[0]
        run.kernels, run.kernel_count = linked.kernels, len(linked.entries)
        run.pool, run.frame, run.memos = &pool.state, NULL, NULL
        run.timings = NULL if timings is None else <int64_t*>cnp.PyArray_DATA(timings)
        run.pc, run.depth = run.functions[2 * self.function], 0
        try:
            self.start(&run, arrays)
            linked.finish(&run)
            return self.collect(run.frame)
        finally:
            while run.frame != NULL:
                run.frame = close_frame(run.pool, run.frame)
            while run.memos != NULL:
                drop_memo(run.pool, &run.memos)
            pool.end_run()
            linked.idle_pools.append(pool)

    cdef int start(self, Run* run, tuple arrays) except -1:
        # The stand-in frame for Python takes the results, and after them holds the arguments of each kernel.
        run.frame = open_frame(run.pool, FIRST_ARGUMENT + self.result_count + self.linked.most_slots)
        cdef Frame* callee = NULL if run.frame == NULL else open_frame(run.pool, run.functions[2 * self.function + 1])
        if callee == NULL:
            raise MemoryError()
        run.slots = run.frame.registers + FIRST_ARGUMENT + self.result_count
        callee.caller, run.frame = run.frame, callee
        cdef Slot* register = callee.registers + FIRST_ARGUMENT
        cdef cnp.ndarray array
        for array in arrays:
            register.p = cnp.PyArray_DATA(array)
            memcpy(register + 1, cnp.PyArray_DIMS(array), cnp.PyArray_NDIM(array) * sizeof(Slot))
            register += 1 + cnp.PyArray_NDIM(array)
        return 0

    cdef list collect(self, Frame* frame):
        """Return the results as arrays that share memory with nothing else."""
        cdef int64_t register = FIRST_ARGUMENT
        cdef int rank
        cdef list arrays = []
        for dtype, rank in self.outputs:
            arrays.append(give_away(&frame.owners[register], &frame.registers[register].i, dtype, rank))
            register += 1 + rank
        return arrays

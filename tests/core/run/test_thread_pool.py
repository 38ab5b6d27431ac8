"""The pool, the arena and the launch table, driven by kernels in C."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.native import c_module
from support.processes import float_mode

import tvmlite as tvm
from tvmlite._core.run.arena import reserved_bytes
from tvmlite._runtime.signature import ArrayParam, ScalarParam, Signature, Symbol

OUT = ArrayParam("out", "int64", (Symbol(0),), True)
SIZE = ScalarParam("size", "int64")
KERNELS = c_module(
    """
    static int32_t count_task(void *out, Runtime *r, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; i++) ((int64_t *)out)[i]++;
      return 0;
    }
    int32_t count(Slot *a, Runtime *r) { return r->parallel(r, count_task, a[0].p, a[1].i); }

    static int32_t row_task(void *out, Runtime *r, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; i++) r->parallel(r, count_task, (int64_t *)out + 10 * i, 10);
      return 0;
    }
    int32_t nested(Slot *a, Runtime *r) { return r->parallel(r, row_task, a[0].p, a[1].i / 10); }

    /* Ends only if every iteration has a thread of its own. */
    static int32_t meet_task(void *barrier, Runtime *r, int64_t begin, int64_t end) {
      pthread_barrier_wait(barrier);
      return 0;
    }
    int32_t meet(Slot *a, Runtime *r) {
      pthread_barrier_t barrier;
      pthread_barrier_init(&barrier, 0, a[0].i);
      return r->parallel(r, meet_task, &barrier, a[0].i);
    }

    /* Each of three threads multiplies its own pair of numbers. */
    static pthread_barrier_t all_three;
    static int32_t product_task(void *pairs, Runtime *r, int64_t begin, int64_t end) {
      pthread_barrier_wait(&all_three);
      ((float *)pairs)[2 * begin] *= ((float *)pairs)[2 * begin + 1];
      return 0;
    }
    int32_t products(Slot *a, Runtime *r) {
      pthread_barrier_init(&all_three, 0, 3);
      return r->parallel(r, product_task, a[0].p, 3);
    }

    static int32_t fail_task(void *closure, Runtime *r, int64_t begin, int64_t end) {
      int64_t values[] = {begin, -begin};
      r->allocate(r, 1 << 20);
      return r->fail(r, 1 + begin % 2, values, 2);
    }
    int32_t fails(Slot *a, Runtime *r) { r->allocate(r, 100); return r->parallel(r, fail_task, 0, a[0].i); }

    /* Stacks up growing allocations, and checks that each is aligned and keeps its contents. */
    static int32_t stack_up(Runtime *r, int64_t size, int64_t limit) {
      if (size > limit) return 0;
      char *memory = r->allocate(r, size);
      if (!memory) return r->fail(r, 1, &size, 1);
      memory[0] = memory[size - 1] = size % 101;
      int32_t status = stack_up(r, size * 3, limit);
      if (status) return status;
      if ((uintptr_t)memory % 64 || memory[0] != size % 101 || memory[size - 1] != size % 101) return 99;
      r->release(r, memory);
      return 0;
    }
    int32_t scratch(Slot *a, Runtime *r) { return stack_up(r, a[0].i, a[1].i) ?: stack_up(r, a[0].i + 1, a[1].i); }
    """,
    Signature("count", (OUT,), ("n",)),
    Signature("nested", (OUT,), ("n",)),
    Signature("meet", (SIZE,)),
    Signature("products", (ArrayParam("pairs", "float32", (3, 2), True),)),
    Signature("fails", (SIZE,), checks=("even {0} {1}", "odd {0} {1}")),
    Signature("scratch", (SIZE, SIZE), checks=("no room for {0}",)),
)


@pytest.fixture(autouse=True)
def default_size_afterwards():
    yield
    tvm.runtime.set_num_threads(None)


def counts_each_once(name="count", size=1000):
    out = np.zeros(size, "int64")
    KERNELS[name](out)
    return bool((out == 1).all())


@pytest.mark.parametrize("threads", [1, 2, 3, 7])
def test_each_iteration_runs_once(threads):
    tvm.runtime.set_num_threads(threads)
    assert tvm.runtime.num_threads() == threads
    assert all(counts_each_once("count", size) for size in [*range(70), 1000, 100_003])
    assert counts_each_once("nested") and counts_each_once("nested", 10)


def test_every_thread_takes_part_also_after_a_resize():
    for threads in (3, 2, 5):
        tvm.runtime.set_num_threads(threads)
        assert KERNELS["meet"](threads) is None


@pytest.mark.parametrize(
    "mode, pair", [("flush", (1e-30, 1e-10)), ("flush", (1e-40, 1e10)), ("upward", (1 + 2**-23, 1 + 2**-23))]
)
def test_workers_follow_the_floating_point_mode_of_each_caller(mode, pair):
    operands = np.float32([pair] * 3)

    def products():
        pairs = operands.copy()
        KERNELS["products"](pairs)
        assert pairs[:, 0].tobytes() == (operands[:, 0] * operands[:, 1]).tobytes()
        return pairs.tobytes()

    tvm.runtime.set_num_threads(3)
    standard = products()
    with float_mode(mode):
        assert products() != standard
    assert products() == standard


def test_concurrent_callers_and_resizes():
    def work(index):
        if index % 50 == 0:
            tvm.runtime.set_num_threads(2 + index % 3)
        return counts_each_once("nested", 5000)

    with ThreadPoolExecutor(4) as executor:
        assert all(executor.map(work, range(600)))


def in_child():
    KERNELS["meet"](3)
    return counts_each_once()


@pytest.mark.skipif("QEMU_LD_PREFIX" in os.environ, reason="QEMU itself aborts in a fork beside threads")
def test_the_child_of_a_fork_gets_a_pool_even_while_the_parent_uses_its_own():
    tvm.runtime.set_num_threads(3)
    done = threading.Event()
    assert counts_each_once()
    busy = threading.Thread(target=lambda: [counts_each_once(size=100_000) for _ in iter(done.is_set, True)])
    busy.start()
    try:
        for _ in range(3):
            child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(not in_child()), daemon=True)
            child.start()
            child.join(30)
            assert child.exitcode == 0
    finally:
        done.set()
        busy.join()


def test_a_failure_reports_one_check_with_its_own_values_and_frees_its_memory():
    tvm.runtime.set_num_threads(3)
    for _ in range(200):
        with pytest.raises(tvm.TVMError, match="fails: ") as error:
            KERNELS["fails"](3)
        assert str(error.value)[7:] in ("even 0 0", "odd 1 -1", "even 2 -2")
    assert reserved_bytes() <= 128 << 20


def test_scratch_memory_is_aligned_reused_and_bounded():
    def scenario():
        KERNELS["scratch"](1, 10**7)
        KERNELS["scratch"](1, 10**7)
        kept = reserved_bytes()
        KERNELS["scratch"](1, 10**7)
        assert reserved_bytes() == kept > 0
        KERNELS["scratch"](10**9 // 4, 10**9 // 2)
        assert reserved_bytes() == 0

    with ThreadPoolExecutor(1) as fresh_thread:
        fresh_thread.submit(scenario).result()


@pytest.mark.parametrize("size", [2**50, 2**61, -5])
def test_an_allocation_that_fails_is_an_error(size):
    with pytest.raises(tvm.TVMError, match=f"no room for {size}"):
        KERNELS["scratch"](size, size)


@pytest.mark.parametrize("count", [0, -1, 1.5, "2", 10**6])
def test_a_bad_thread_count_is_refused(count):
    with pytest.raises(tvm.TVMError, match="set_num_threads"):
        tvm.runtime.set_num_threads(count)


def test_the_size_comes_from_the_environment_or_else_the_affinity(monkeypatch):
    monkeypatch.setenv("TVMLITE_NUM_THREADS", "5")
    tvm.runtime.set_num_threads(None)
    assert tvm.runtime.num_threads() == 5
    monkeypatch.setenv("TVMLITE_NUM_THREADS", "many")
    with pytest.raises(tvm.TVMError, match="TVMLITE_NUM_THREADS.*'many'"):
        tvm.runtime.num_threads()
    monkeypatch.delenv("TVMLITE_NUM_THREADS")
    cpu = min(os.sched_getaffinity(0))
    script = f"import os, tvmlite; os.sched_setaffinity(0, [{cpu}]); print(tvmlite.runtime.num_threads())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1\n"

import copy
import multiprocessing
import os
import pickle
import pickletools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from support.shipped import build_lookup, lookup_schedule, offset_of

import tvmlite as tvm
from tvmlite._runtime import cpu, module
from tvmlite._runtime.file_format import FileFormat
from tvmlite._runtime.measuring import timing


@pytest.fixture(scope="module")
def pair():
    return tvm.build([tvm.lower(*lookup_schedule(offset), name=name) for name, offset in [("one", 1), ('t "w', 2)]])


def test_functions_by_name(pair):
    assert [offset_of(f) for f in (pair, pair.entry_func, pair[pair.entry_name], pair['t "w'])] == [1, 1, 1, 2]
    assert "one" in pair and "three" not in pair
    with pytest.raises(AttributeError, match="no function 'three': expected one of 'one'"):
        pair["three"]


def test_calls_take_the_vectorcall_protocol(pair):
    assert all(type(f).__flags__ & 1 << 11 for f in (pair, pair["one"]))


def test_source_formats(pair):
    assert "define" in pair.get_source() == pair.get_source("ll")
    assert ".text" in pair.get_source("asm")
    with pytest.raises(tvm.TVMError, match="'ll'.*got 'ptx'"):
        pair.get_source("ptx")


def test_time_evaluator_grows_a_round_to_the_minimum(pair, monkeypatch):
    clock = [0.0]

    def two_milliseconds():
        clock[0] += 0.002

    monkeypatch.setattr(timing, "perf_counter", lambda: clock[0])
    result = timing.measure(two_milliseconds, number=1, repeat=3, min_repeat_ms=100)
    assert result.results == pytest.approx([0.002] * 3) and result.std == pytest.approx(0) and clock[0] >= 0.3
    evaluator = pair.time_evaluator(pair.entry_name, tvm.cpu(), number=2, repeat=2)
    assert offset_of(evaluator) == 1
    with pytest.raises(tvm.TVMError, match="number.*got 0"):
        pair.time_evaluator("one", tvm.cpu(), number=0)


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_a_pickle_names_one_public_function_and_restores_everything(target):
    kernel = build_lookup(target)
    data = pickle.dumps(kernel, 2)
    assert "tvmlite.runtime restore_module" in [name for op, name, _ in pickletools.genops(data) if op.name == "GLOBAL"]
    assert b"tvmlite._" not in data
    restored = pickle.loads(pickle.dumps(pickle.loads(data)))
    assert offset_of(restored) == offset_of(pickle.loads(pickle.dumps(restored["lookup"]))) == 1
    assert restored.get_source() == kernel.get_source() and copy.deepcopy(kernel) is kernel
    with pytest.raises(tvm.TVMError, match="lookup: .*B"):
        restored(np.zeros(1, "float32"), np.int32([5]), 1.0, np.zeros(1, "float32"))


@pytest.mark.parametrize("change", [{"features": frozenset(["warp-drive"])}, {"triple": "riscv64-unknown-linux-gnu"}])
def test_code_for_another_cpu_is_never_run_and_its_pickle_is_rebuilt(change):
    program = build_lookup()._program
    foreign = module.Module(replace(program, cpu=replace(program.cpu, **change), code=b"not for this CPU"))
    with pytest.raises(tvm.TVMError, match="cannot run lookup: .*(warp-drive|riscv64)"):
        offset_of(foreign)
    rebuilt = pickle.loads(pickle.dumps(foreign))
    assert offset_of(rebuilt) == 1 and rebuilt._program.cpu.features <= cpu.host_cpu().features


def test_a_pickle_of_format_1_is_rebuilt_too():
    program = build_lookup()._program
    foreign = replace(program, cpu=replace(program.cpu, features=frozenset(["warp-drive"])))
    recipe = pickle.dumps(((tvm.lower(*lookup_schedule(), name="lookup")["lookup"],), "llvm"), 5)
    old = FileFormat(module.PICKLE.kind, 1).pack(foreign.describe(), [b"not for this CPU", recipe])
    assert offset_of(tvm.runtime.restore_module(old)) == 1


def test_a_damaged_or_later_pickle_is_refused(monkeypatch):
    data = bytearray(pickle.dumps(build_lookup()))
    data[len(data) // 2] ^= 1
    with pytest.raises(tvm.TVMError, match="checksum"):
        pickle.loads(data)
    with monkeypatch.context() as later:
        later.setattr(module, "PICKLE", FileFormat(module.PICKLE.kind, 99))
        data = pickle.dumps(build_lookup())
    with pytest.raises(tvm.TVMError, match="later version"):
        pickle.loads(data)


def build_and_run(offset):
    return offset_of(build_lookup(offset=offset))


def test_building_and_calling_from_many_threads(pair):
    with ThreadPoolExecutor(4) as executor:
        results = executor.map(lambda offset: build_and_run(offset) + offset_of(pair), range(12))
        assert list(results) == list(range(1, 13))


def test_a_spawned_process_runs_a_kernel(pair):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply_async(offset_of, [pair['t "w']]).get(60) == 2


@pytest.mark.skipif("QEMU_LD_PREFIX" in os.environ, reason="QEMU itself aborts in a fork beside threads")
def test_a_fork_can_build_while_a_thread_of_its_parent_is_building():
    done = threading.Event()
    builder = threading.Thread(target=lambda: [build_and_run(n) for n, _ in enumerate(iter(done.is_set, True))])
    assert build_and_run(0) == 0
    builder.start()
    try:
        for offset in range(200, 204):
            fork = multiprocessing.get_context("fork")
            child = fork.Process(target=lambda n=offset: sys.exit(int(build_and_run(n))), daemon=True)
            child.start()
            child.join(30)
            assert child.exitcode == offset
    finally:
        done.set()
        builder.join()

import gc
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import tvmlite
from tvmlite import TVMError, te
from tvmlite._codegen.backends import backend_of
from tvmlite._codegen.build import compile_kernels
from tvmlite._codegen.llvm.backend import CodeCache
from tvmlite._codegen.llvm.machine_code import Job
from tvmlite._runtime.cpu import host_cpu
from tvmlite._runtime.module import Module
from tvmlite.testing import record_phases


def scaling(factor, name="main", dtype="int32", size=40):
    A = te.placeholder((size,), dtype, name=f"{name}_input")
    B = te.compute(A.shape, lambda i: A[i] * factor)
    return tvmlite.lower(te.create_schedule(B.op), [A, B], name)


def factor_of(kernel):
    result = np.zeros(40, "int32")
    kernel(np.ones(40, "int32"), result)
    return result[-1]


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_several_functions_make_one_module(target):
    module = tvmlite.build([scaling(2, "twice"), scaling(3, "thrice")["thrice"]], target=target)
    assert [factor_of(kernel) for kernel in (module, module["twice"], module["thrice"])] == [2, 2, 3]
    assert "thrice" in module.get_source()
    assert factor_of(pickle.loads(pickle.dumps(module))["thrice"]) == 3


@pytest.mark.parametrize(
    "inputs, words", [([], "one or more"), ([scaling(2), scaling(3)], "distinct names"), ("add", "got str")]
)
def test_what_is_not_a_set_of_functions_is_refused(inputs, words):
    with pytest.raises(TVMError, match=words):
        tvmlite.build(inputs)


def test_equal_kernels_share_code_and_keep_their_own_names():
    first, second, other = (tvmlite.build(scaling(*case)) for case in [(5, "first"), (5, "second"), (6, "first")])
    assert first._program.code is second._program.code is not other._program.code
    with pytest.raises(TVMError, match="second_input"):
        second(np.ones(41, "int32"), np.ones(40, "int32"))


def test_the_cache_drops_what_was_used_longest_ago():
    cache, jobs = CodeCache(25), [Job((text,), (), host_cpu(), False, 2) for text in "abc"]
    cache.add(jobs[0], b"0" * 10)
    cache.add(jobs[1], b"1" * 10)
    cache.get(jobs[0])
    cache.add(jobs[2], b"2" * 10)
    assert [cache.get(job) for job in jobs] == [b"0" * 10, None, b"2" * 10]


@pytest.mark.parametrize("target", ["llvm", "llvm -opt-level=3", "c"])
def test_many_kernels_compile_in_order(target):
    factors = [101, 102, 101] if target == "c" else [*range(101, 113), 101]
    programs = compile_kernels((scaling(factor)["main"] for factor in factors), target)
    assert [factor_of(Module(program)) for program in programs] == factors
    assert programs[0].code is programs[-1].code


def test_an_error_among_many_kernels_leaves_the_compiler_usable():
    def functions():
        yield from (scaling(factor)["main"] for factor in range(201, 205))
        raise TVMError("stop")

    with pytest.raises(TVMError, match="stop"):
        compile_kernels(functions(), "llvm")
    assert factor_of(tvmlite.build(scaling(204))) == 204


def test_threads_may_build_at_once():
    with ThreadPoolExecutor(4) as pool:
        factors = list(pool.map(lambda factor: factor_of(tvmlite.build(scaling(factor))), range(301, 313)))
    assert factors == list(range(301, 313))


def test_a_build_leaves_no_llvm_object_open():
    from llvmlite.binding import ContextRef, ModuleRef, PassBuilder

    def count():
        gc.collect()
        return sum(type(thing) in (ContextRef, ModuleRef, PassBuilder) for thing in gc.get_objects())

    before = count()
    kernels = [tvmlite.build(scaling(401), target=target) for target in ("llvm", "llvm -opt-level=3")]
    assert all(kernel.get_source("asm") for kernel in kernels) and count() == before


def test_a_rebuilt_program_suits_this_cpu_and_keeps_its_options():
    foreign = tvmlite.build(scaling(7), target="llvm -mcpu=generic -fast-math")._program
    (program,) = backend_of("llvm").rebuild([replace(foreign, target="llvm -fast-math=1 -mcpu=unknown-here")])
    assert (program.cpu.name, program.target, factor_of(Module(program))) == (host_cpu().name, "llvm -fast-math=1", 7)


def test_each_phase_of_a_build_is_recorded():
    with record_phases() as outer, record_phases() as inner:
        tvmlite.build(scaling(8))
    tvmlite.build(scaling(9))
    assert {"lower", "emit", "llvm", "link"} <= inner.keys() and outer == inner


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_in_the_middle_of_builds_can_build():
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(compile_kernels, (scaling(factor)["main"] for factor in range(501, 521)), "llvm")
        for factor in (601, 602, 603):
            child = multiprocessing.get_context("fork").Process(
                target=tvmlite.build, args=[scaling(factor)], daemon=True
            )
            child.start()
            child.join(60)
            assert child.exitcode == 0
        assert len(busy.result()) == 20

import ctypes
import gc
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.native import module_of

import tvmlite as tvm
from tvmlite._runtime.linking.jit import LINKS_PER_JIT, JitLibrary
from tvmlite._runtime.signature import ArrayParam, Signature, Symbol
from tvmlite.contrib import cc


def mapping(source, target, body, declarations=""):
    """Return a function of an array, where `body` computes %y from %x."""
    types = {"float16": "half", "float32": "float", "float64": "double"}
    text = f"""{declarations}
    define i32 @kernel(ptr %args, ptr %runtime) {{
    start:
      %slots = load {{ptr, ptr, i64}}, ptr %args
      %in = extractvalue {{ptr, ptr, i64}} %slots, 0
      %out = extractvalue {{ptr, ptr, i64}} %slots, 1
      %n = extractvalue {{ptr, ptr, i64}} %slots, 2
      br label %loop
    loop:
      %i = phi i64 [0, %start], [%next, %loop]
      %from = getelementptr {types[source]}, ptr %in, i64 %i
      %to = getelementptr {types[target]}, ptr %out, i64 %i
      %x = load {types[source]}, ptr %from
      %y = {body}
      store {types[target]} %y, ptr %to
      %next = add i64 %i, 1
      %more = icmp slt i64 %next, %n
      br i1 %more, label %loop, label %end
    end:
      ret i32 0
    }}"""
    params = [ArrayParam("x", source, (Symbol(0),), False), ArrayParam("y", target, (Symbol(0),), True)]
    kernel = module_of(text, params, symbols=("n",))

    def apply(values):
        out = np.empty(len(values), target)
        kernel(np.asarray(values, source), out)
        return out

    apply.kernel = kernel
    return apply


def adder(amount):
    return mapping("float64", "float64", f"fadd double %x, {amount}.0")


def assert_same_floats(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual), np.signbit(expected))


HALVES = np.arange(2**16, dtype="uint16").view("float16")


@np.errstate(all="ignore")
def test_every_half_widens_exactly():
    assert_same_floats(mapping("float16", "float32", "fpext half %x to float")(HALVES), HALVES.astype("float32"))


@pytest.mark.parametrize("dtype, llvm_type", [("float32", "float"), ("float64", "double")])
def test_narrowing_to_half_rounds_as_numpy_does_around_every_tie(dtype, llvm_type):
    with np.errstate(all="ignore"):
        exact = HALVES.astype(dtype)
        ties = np.r_[(exact[1:] + exact[:-1]) / 2, 65520, 1e30, 1e-30].astype(dtype)
        values = np.r_[exact, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)]
        expected = values.astype("float16")
    assert_same_floats(mapping(dtype, "float16", f"fptrunc {llvm_type} %x to half")(values), expected)


def test_the_math_library_resolves():
    cbrt = mapping("float64", "float64", "call double @cbrt(double %x)", "declare double @cbrt(double)")
    assert cbrt([8]) == 2


def test_an_extern_resolves_once_its_library_is_loaded(tmp_path):
    def link():
        return mapping("float64", "float64", "call double @jit_twice(double %x)", "declare double @jit_twice(double)")

    with pytest.raises(tvm.TVMError, match="external function 'jit_twice', which is not defined"):
        link()
    (tmp_path / "twice.c").write_text("double jit_twice(double x) { return 2 * x; }")
    cc.create_shared(tmp_path / "twice.so", tmp_path / "twice.c")
    ctypes.CDLL(str(tmp_path / "twice.so"), ctypes.RTLD_GLOBAL)
    assert link()([4]) == 8


def test_code_outlives_its_module_and_its_neighbours_but_not_its_last_function():
    def libraries():
        return sum(type(value) is JitLibrary for value in gc.get_objects())

    gc.collect()
    before = libraries()
    module = adder(1).kernel
    function, program = module["f"], module._program
    del module
    for _ in range(LINKS_PER_JIT):
        program.link()
    out = np.zeros(1)
    function(np.ones(1), out)
    assert out == 2 and libraries() == before + 1
    del function
    assert libraries() == before


def test_linking_from_many_threads_and_in_a_fork_meanwhile():
    done = threading.Event()

    def link_until_done(amount):
        return all(adder(amount)([1]) == amount + 1 for _ in iter(done.is_set, True))

    with ThreadPoolExecutor(3) as executor:
        results = executor.map(link_until_done, range(3))
        try:
            for _ in range(4):
                fork = multiprocessing.get_context("fork")
                child = fork.Process(target=lambda: sys.exit(int(adder(5)([1])[0])), daemon=True)
                child.start()
                child.join(30)
                assert child.exitcode == 6
        finally:
            done.set()
        assert all(results)


def test_a_signature_survives_json():
    signature = adder(0).kernel._signature
    assert Signature.from_json(signature.to_json()) == signature

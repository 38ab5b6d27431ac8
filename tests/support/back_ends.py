"""Builds hand-written loop IR on each back end, with C held to the strictest flags."""

import ctypes
import mmap
from dataclasses import replace

import numpy as np
import pytest

import tvmlite
from support.emulated_arm import A53, N1, V2, Emulated
from tvmlite import tir
from tvmlite._runtime.module import Module
from tvmlite.target import Target

AVX2, SSE2 = "llvm -mcpu=haswell", "llvm -mcpu=x86-64"
SCALAR = "llvm -opt-level=1"  # Nothing is vectorized unasked.
STRICT_C = ("-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic")
TRAP_UNDEFINED = ("-fsanitize=undefined,float-cast-overflow", "-fsanitize-undefined-trap-on-error")


def build(inputs, args=None, target="llvm", **options):
    """Like `tvmlite.build`. Code for Arm is emulated. Skips the test if this CPU cannot run code for x86."""
    if target in (AVX2, SSE2) and (not Target("llvm").machine.is_x86 or Target(target).machine.cpu.obstacle()):
        pytest.skip(f"this CPU cannot run {target}")
    module = tvmlite.build(inputs, args, target, **options)
    if target in (A53, N1, V2):
        return Emulated(module)
    if target != "c":
        return module
    program = module._program
    return Module(replace(program, options=(*program.options, "-O1", *STRICT_C, *TRAP_UNDEFINED)))


def as_written(params, body):
    """Return a function that reaches the back end as it is, with no pass run on it."""
    return tir.PrimFunc(params, body).with_attr("tir.is_lowered", True)


def map_lanes(functions, arrays, target, lanes):
    """Return each function of expressions, applied to equally long `arrays`, `lanes` elements at a time."""
    count = len(arrays[0])
    steps = -(-count // lanes)
    inputs = [tir.decl_buffer((steps * lanes,), array.dtype.name) for array in arrays]
    i = tir.Var("i", "int32")
    index = i if lanes == 1 else tir.Ramp(i * lanes, 1, lanes)
    values = [function(*(tir.BufferLoad(buffer, [index]) for buffer in inputs)) for function in functions]
    outputs = [tir.decl_buffer((steps * lanes,), value.dtype.partition("x")[0]) for value in values]
    body = tir.SeqStmt([tir.BufferStore(buffer, value, [index]) for buffer, value in zip(outputs, values)])
    kernel = build(tir.PrimFunc(inputs + outputs, tir.For(i, 0, steps, tir.ForKind.SERIAL, body)), target=target)
    results = [np.empty(steps * lanes, buffer.dtype) for buffer in outputs]
    kernel(*(np.resize(array, steps * lanes) for array in arrays), *results)
    return [result[:count] for result in results]


def cast(value, dtype):
    """Convert a scalar or a vector to the element type `dtype`."""
    _, x, lanes = value.dtype.partition("x")
    return value.astype(dtype + x + lanes)


def before_a_guard_page(array):
    """Return a copy of `array` whose next byte cannot be read or written."""
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), "uint8")
    assert (
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    )
    copy = memory[size - array.nbytes : size].view(array.dtype)
    copy[:] = array
    return copy

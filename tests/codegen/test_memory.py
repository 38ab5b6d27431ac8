"""Vector accesses touch their lanes and nothing else."""

import numpy as np
import pytest
from support.back_ends import AVX2, as_written, before_a_guard_page, build
from support.emulated_arm import A53

import tvmlite
from tvmlite import te, tir

TARGETS = ["llvm", AVX2, A53, "c"]
SHAPES = [("float32", 16), ("float32", 7), ("float32", 33), ("float16", 4), ("int8", 12), ("float64", 4), ("bool", 8)]


def numbers(count, dtype):
    return (np.arange(count) % 3 == 0) if dtype == "bool" else (np.arange(count) % 100 + 1).astype(dtype)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize("dtype, lanes", SHAPES)
def test_strided_accesses_end_with_their_last_lane(dtype, lanes, is_masked, target):
    strides, live = [1, 2, 3, -1, -2, 9], lanes - 2 if is_masked else lanes
    size, count = 9 * lanes, tir.Var("count", "int32")
    source, packed = tir.decl_buffer((size,), dtype), tir.decl_buffer((len(strides) * lanes,), dtype)
    spread = [tir.decl_buffer((size,), dtype) for _ in strides]
    mask = tir.Ramp(count - count, 1, lanes) < count if is_masked else None
    starts = [size - 1 - max(stride, 0) * (live - 1) for stride in strides]
    body = []
    for row, (start, stride) in enumerate(zip(starts, strides)):
        value = tir.BufferLoad(source, [tir.Ramp(start, stride, lanes)], mask)
        body.append(tir.BufferStore(packed, value, [tir.Ramp(row * lanes, 1, lanes)]))
        body.append(tir.BufferStore(spread[row], value, [tir.Ramp(start, stride, lanes)], mask))
    data, rows = before_a_guard_page(numbers(size, dtype)), np.ones((len(strides), lanes), dtype)
    copies = [before_a_guard_page(np.zeros(size, dtype)) for _ in strides]
    build(as_written([count, source, packed, *spread], tir.SeqStmt(body)), target=target)(
        live, data, rows.ravel(), *copies
    )
    for start, stride, row, copy in zip(starts, strides, rows, copies):
        touched = start + stride * np.arange(live)
        np.testing.assert_array_equal(row, np.r_[data[touched], [0] * (lanes - live)])
        np.testing.assert_array_equal(copy, np.where(np.isin(np.arange(size), touched), data, 0))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype, lanes", SHAPES[:5])
def test_gather_and_scatter_skip_the_lanes_that_are_off(dtype, lanes, target):
    places, source, result = (tir.decl_buffer((lanes,), kind) for kind in ("int64", dtype, dtype))
    index = places.vload(0, f"int64x{lanes}")
    mask = index < lanes
    copy = tir.BufferStore(result, tir.BufferLoad(source, [lanes - 1 - index], mask), [index], mask)
    order = np.random.default_rng(0).permutation(lanes)
    data, out = numbers(lanes, dtype), np.zeros(lanes, dtype)
    build(as_written([places, source, result], copy), target=target)(np.where(order == 1, 2**40, order), data, out)
    np.testing.assert_array_equal(out, np.where(np.arange(lanes) == 1, 0, data[::-1]))


@pytest.mark.parametrize("target", TARGETS)
def test_index_vectors_are_exact_in_64_bits(target):
    base, limit, i = tir.Var("base", "int64"), tir.Var("limit", "int64"), tir.Var("i", "int32")
    formulas = [
        lambda big, small, limit: big < limit,
        lambda big, small, limit: limit <= big,
        lambda big, small, limit: big // 7 + big % 3,
        lambda big, small, limit: (small - 9) // 7 * 100 + (small - 9) % 5,
        lambda big, small, limit: small % 3 == small // 11,
    ]
    out = tir.decl_buffer((len(formulas) * 24,), "int64")
    stores = [
        out.vstore(
            row * 24 + i * 8, formula(tir.Ramp(base + i * 8, 1, 8), tir.Ramp(i * 8, 1, 8), limit).astype("int64x8")
        )
        for row, formula in enumerate(formulas)
    ]
    kernel = build(as_written([base, limit, out], tir.For(i, 0, 3, 0, tir.SeqStmt(stores))), target=target)
    for start, end in [(0, 5), (-(2**40), 3), (2**32, 2**32 + 9), (5, -(2**63)), (-9, 2**63 - 1)]:
        result = np.zeros((len(formulas), 24), "int64")
        kernel(start, end, result.ravel())
        np.testing.assert_array_equal(result, [f(start + np.arange(24), np.arange(24), end) for f in formulas])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype, lanes", [("float32", 16), ("float32", 23), ("int16", 48), ("float16", 3)])
def test_lanes_are_reduced_and_shuffled(dtype, lanes, target):
    source, result = tir.decl_buffer((lanes,), dtype), tir.decl_buffer((6,), dtype)
    vector = source.vload(0, f"{dtype}x{lanes}")
    values = [tir.Call(dtype, f"tir.vector_reduce_{name}", [vector]) for name in ("add", "min", "max")]
    picked = tir.Shuffle([vector, values[0], vector], [lanes, 1, 2 * lanes])
    body = tir.SeqStmt([*(result.vstore(place, value) for place, value in enumerate(values)), result.vstore(3, picked)])
    data, out = np.random.default_rng(0).permutation(lanes).astype(dtype), np.zeros(6, dtype)
    build(as_written([source, result], body), target=target)(data, out)
    assert out.tolist() == [data.sum(), 0, lanes - 1, data.sum(), data[1], data[-1]]


@pytest.mark.parametrize("wide, narrow", [("int32", "int8"), ("int32", "int16"), ("int16", "uint8")])
def test_a_narrowing_store_of_one_last_lane_writes_one_element(wide, narrow):
    source = te.placeholder((17,), wide)
    result = te.compute((17,), lambda i: (source[i] + 1).astype(narrow))
    schedule = te.create_schedule(result.op)
    schedule[result].vectorize(schedule[result].split(result.op.axis[0], 16)[1])
    memory = np.full(32, 99, narrow)
    tvmlite.build(schedule, [source, result])(numbers(17, wide), memory[:17])
    assert memory.tolist() == [*range(2, 19), *[99] * 15]

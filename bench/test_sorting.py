"""Sorting, top-k and searching beside NumPy and torch, on the same arrays."""

import numpy as np
import pytest
import torch
from harness.formatting import threads_text

import tvmlite as tvm
from tvmlite import te, topi

TABLE = "Sorting"


def sort_with_indices(x):
    return topi.topk(x, k=0, is_ascend=True)


# Each case is a shape, our operator, and torch's. torch.sort always gives the indices too.
CASES = {
    "top-8 of 64 rows of 30,000": ((64, 30_000), lambda x: topi.topk(x, 8), lambda x: torch.topk(x, 8)),
    "top-8 of one row of 30,000": ((1, 30_000), lambda x: topi.topk(x, 8), lambda x: torch.topk(x, 8)),
    "top-1000 of 8 rows of 30,000": ((8, 30_000), lambda x: topi.topk(x, 1000), lambda x: torch.topk(x, 1000)),
    "top-2 of 4096 rows of 64": ((4096, 64), lambda x: topi.topk(x, 2), lambda x: torch.topk(x, 2)),
    "sort 4096 rows of 16": ((4096, 16), sort_with_indices, torch.sort),
    "sort 128 rows of 1,000": ((128, 1000), sort_with_indices, torch.sort),
    "sort one row of 200,000": ((1, 200_000), sort_with_indices, torch.sort),
}


def prepared(op, array):
    data = te.placeholder(array.shape, array.dtype)
    outputs = op(data)
    outputs = outputs if isinstance(outputs, list) else [outputs]
    kernel = tvm.build(te.auto_schedule(outputs), [data, *outputs])
    results = [np.empty(topi.utils.get_const_tuple(output.shape), output.dtype) for output in outputs]
    return lambda: kernel(array, *results), results


@pytest.mark.parametrize("work", CASES)
def test_sorting(compare, threads, work):
    shape, op, peer = CASES[work]
    array = np.random.default_rng(0).standard_normal(shape, "float32")
    (ours, results), tensor = prepared(op, array), torch.from_numpy(array)
    ours()
    np.testing.assert_array_equal(results[0], peer(tensor).values.numpy())
    compare(TABLE, f"{work}, {threads_text(threads)}", ours, {"torch": lambda: peer(tensor)}, rounds=5)


# Each case is a shape, a dtype and an axis.
SORTS = {
    "one row of 10,000 float32": ((10_000,), "float32", 0),
    "one row of 1,000,000 float32": ((1_000_000,), "float32", 0),
    "one row of 1,000,000 int32": ((1_000_000,), "int32", 0),
    "one row of 1,000,000 float64": ((1_000_000,), "float64", 0),
    "one row of 1,000,000 int64": ((1_000_000,), "int64", 0),
    "one row of 200,000 int16": ((200_000,), "int16", 0),
    "256 rows of 1,000 float32": ((256, 1000), "float32", 1),
    "256 columns of 1,000 float32": ((1000, 256), "float32", 0),
    "4096 rows of 64 int32": ((4096, 64), "int32", 1),
    "16,384 rows of 8 float32": ((16_384, 8), "float32", 1),
}


def random_keys(shape, dtype):
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(shape, dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)


@pytest.mark.parametrize("work", SORTS)
def test_sorting_values(compare, threads, work):
    shape, dtype, axis = SORTS[work]
    array = random_keys(shape, dtype)
    (ours, results), tensor = prepared(lambda x: topi.sort(x, axis), array), torch.from_numpy(array)
    ours()
    np.testing.assert_array_equal(results[0], np.sort(array, axis))
    peers = {"NumPy": lambda: np.sort(array, axis), "torch": lambda: torch.sort(tensor, axis)}
    compare(TABLE, f"sort the values of {work}, {threads_text(threads)}", ours, peers, floor=0.5, rounds=5)


@pytest.mark.parametrize("wants_all", [False, True], ids=["values", "all"])
def test_unique(compare, threads, wants_all):
    def unique(x):
        values, firsts, inverse, number, counts = topi.unique(x, return_counts=True)
        return [values, number, firsts, inverse, counts] if wants_all else [values, number]

    array = random_keys((200_000,), "int32") % 50_000
    (ours, results), tensor = prepared(unique, array), torch.from_numpy(array)
    ours()
    np.testing.assert_array_equal(results[0][: results[1][0]], np.unique(array))
    peers = {
        "NumPy": lambda: np.unique(array, wants_all, wants_all, wants_all),
        "torch": lambda: torch.unique(tensor, return_inverse=wants_all, return_counts=wants_all),
    }
    work = f"unique of 200,000 int32, {'with indices and counts' if wants_all else 'values alone'}"
    compare(TABLE, f"{work}, {threads_text(threads)}", ours, peers, floor=0.5, rounds=5)

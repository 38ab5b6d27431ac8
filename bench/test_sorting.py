"""Sorting, top-k and searching beside torch, on the same arrays."""

import numpy as np
import pytest
import torch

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
    compare(TABLE, f"{work}, {threads} thread{'s' * (threads > 1)}", ours, {"torch": lambda: peer(tensor)}, rounds=5)

"""Windows over channels read their input in place, and test each vector for padding."""

import numpy as np
import pytest
from support.back_ends import AVX2
from support.kernels import nodes

import tvmlite
from tvmlite import te, tir, topi
from tvmlite.target import Target

pytestmark = pytest.mark.skipif(not Target("llvm").machine.is_x86, reason="names x86 processors")


def windowed(kind, shape, size, stride):
    """Return the arguments of a kernel that pads an image and combines each window, a channel at a time."""
    image, weight = te.placeholder(shape), te.placeholder((size, size, shape[-1]))
    padded = topi.nn.pad(image, [0, size // 2, size // 2, 0], pad_value=-9.0 if kind == "max" else 0.0)
    i, j = te.reduce_axis((0, size)), te.reduce_axis((0, size))

    def element(n, y, x, c):
        return getattr(te, kind)(padded[n, y * stride + i, x * stride + j, c] * weight[i, j, c], axis=[i, j])

    return [image, weight, te.compute((shape[0], *((n - 1) // stride + 1 for n in shape[1:3]), shape[3]), element)]


@pytest.mark.parametrize("target", ["llvm", AVX2])
@pytest.mark.parametrize("kind", ["sum", "max"])
@pytest.mark.parametrize(
    ("shape", "size", "stride"), [((2, 9, 31, 40), 3, 1), ((1, 8, 7, 16), 3, 2), ((1, 2, 3, 24), 5, 1)]
)
def test_results_are_those_of_a_padded_copy(target, kind, shape, size, stride):
    args, rng = windowed(kind, shape, size, stride), np.random.default_rng(0)
    image, weight, result = (np.float32(rng.integers(-4, 5, list(map(int, tensor.shape)))) for tensor in args)
    tvmlite.build(te.auto_schedule(args[-1], target), args, target)(image, weight, result)
    padded = np.pad(image, [(0, 0), *[(size // 2,) * 2] * 2, (0, 0)], constant_values=-9 if kind == "max" else 0)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]
    np.testing.assert_array_equal(result, getattr(np, kind)(windows * weight.transpose(2, 0, 1), axis=(4, 5)))


@pytest.mark.parametrize(
    ("target", "stride", "is_copied"), [(AVX2, 2, False), (AVX2, 1, True), ("llvm -mcpu=cascadelake", 1, False)]
)
def test_the_copy_is_made_only_where_tests_would_cost_more(target, stride, is_copied):
    args = windowed("sum", (1, 28, 28, 64), 3, stride)
    allocations = nodes(te.auto_schedule(args[-1], target), args, tir.Allocate)
    assert any(np.prod(list(map(int, node.extents))) > 28 * 64 for node in allocations) == is_copied

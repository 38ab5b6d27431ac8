"""Library operators under the automatic schedule, beside torch on the same arrays. Sorting has a table of its own."""

import itertools
import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from harness.formatting import threads_text

import tvmlite
from tvmlite import te, topi

torch = pytest.importorskip("torch")
F = torch.nn.functional

TABLE = "Operators"


def dense(rows, depth, units):
    return f"dense {rows}×{depth}×{units}", (topi.nn.dense, F.linear, [(rows, depth), (units, depth)])


def convolution(inputs, outputs, size, window, stride):
    ours = partial(topi.nn.conv2d, strides=stride, padding=window // 2, dilation=1)
    theirs = partial(F.conv2d, stride=stride, padding=window // 2)
    shapes = [(1, inputs, size, size), (outputs, inputs, window, window)]
    return f"conv {window}×{window}/{stride}, {inputs}→{outputs}, {size}²", (ours, theirs, shapes)


DENSE = [(1, 1024, 1000), (16, 768, 3072), (37, 53, 131), (128, 384, 1536), (509, 1021, 251), (2048, 2048, 2048)]
RESNET_18 = [
    (3, 64, 224, 7, 2),
    *((channels, channels, size, 3, 1) for channels, size in ((64, 56), (128, 28), (256, 14), (512, 7))),
    *(
        (channels, 2 * channels, size, window, 2)
        for channels, size in ((64, 56), (128, 28), (256, 14))
        for window in (3, 1)
    ),
]
PRODUCTS = dict([*itertools.starmap(dense, DENSE), *itertools.starmap(convolution, RESNET_18)])
PRODUCTS["depthwise conv 3×3, 128, 56²"] = (
    partial(topi.nn.depthwise_conv2d_nchw, stride=1, padding=1, dilation=1),
    partial(F.conv2d, padding=1, groups=128),
    [(1, 128, 56, 56), (128, 1, 3, 3)],
)
OTHERS = {
    "softmax 512×1000": (topi.nn.softmax, lambda x: x.softmax(-1), [(512, 1000)]),
    "layer norm 512×768": (
        partial(topi.nn.layer_norm, axis=[1]),
        lambda x, gamma, beta: F.layer_norm(x, (768,), gamma, beta),
        [(512, 768), (768,), (768,)],
    ),
    "tanh 2²⁰": (topi.tanh, torch.tanh, [(2**20,)]),
    "row sums 1024×1000": (partial(topi.sum, axis=1), lambda x: x.sum(1), [(1024, 1000)]),
    "top-8 of 32×30,000": (partial(topi.topk, k=8, ret_type="values"), lambda x: x.topk(8)[0], [(32, 30_000)]),
    "sort 256×1000": (topi.sort, lambda x: x.sort()[0], [(256, 1000)]),
}
CHAIN = (
    lambda x, y: topi.nn.relu((x + y) * x - y) * 2.0,
    lambda x, y: ((x + y) * x - y).relu() * 2,
    [(1024, 1024)] * 2,
)


def call_of(operator, *arrays):
    """Return a call of the operator's kernel, and the array that it writes."""
    inputs = [te.placeholder(array.shape, array.dtype) for array in arrays]
    output = operator(*inputs)
    out = torch.from_numpy(np.empty([int(size) for size in output.shape], output.dtype)).clone().numpy()
    call = partial(tvmlite.build(te.auto_schedule(output), [*inputs, output]), *arrays, out)
    call()
    return call, out


def sides(ours, theirs, shapes):
    tensors = [torch.randn(shape) for shape in shapes]
    call, out = call_of(ours, *(tensor.numpy() for tensor in tensors))
    np.testing.assert_allclose(out, theirs(*tensors).numpy(), rtol=1e-3, atol=5e-3)
    return call, {"torch": partial(theirs, *tensors)}


def test_beside_torch(compare, report, threads):
    suffix = threads_text(threads)
    rows = [
        compare(TABLE, f"{name}, {suffix}", *sides(*case), floor=0.8 if name in PRODUCTS else None, rounds=5)
        for name, case in (PRODUCTS | OTHERS).items()
    ]
    report.mean(TABLE, f"Geometric mean of {len(rows)} cases, {suffix}", rows, floor=1)
    compare(TABLE, f"Five elementwise operators, fused, {suffix}", *sides(*CHAIN), floor=2)


def test_binary_dense(compare, threads):
    x, w = (np.sign(torch.randn(shape).numpy()) for shape in ((1, 1024), (1000, 1024)))
    binary, out = call_of(topi.nn.binary_dense, *(call_of(topi.nn.binarize_pack, signs)[1] for signs in (x, w)))
    product, expected = call_of(topi.nn.dense, x, w)
    np.testing.assert_array_equal(out, expected)
    peers = {"tvmlite float32": product, "torch float32": partial(F.linear, torch.from_numpy(x), torch.from_numpy(w))}
    compare(TABLE, f"binary_dense 1×1024×1000, {threads_text(threads)}", binary, peers, floor=8)


def test_scheduling_and_building(compare):
    """Each build has sizes of its own, so that no cache answers."""
    compiling = runpy.run_path(str(Path(__file__).with_name("test_compile.py")))
    variants, gemm, build_tvm = itertools.count(), compiling["Gemm"], compiling["build_tvm"]

    def build(operator, _, shapes):
        inputs = [te.placeholder(shape) for shape in shapes]
        output = operator(*inputs)
        tvmlite.build(te.auto_schedule(output), [*inputs, output])

    cases = {
        "dense": lambda: dense(128, 256 + 16 * next(variants), 1000)[1],
        "convolution": lambda: convolution(64 + 16 * next(variants), 128, 28, 3, 1)[1],
    }
    peers = {"TVM, hand-scheduled GEMM": (lambda: (gemm, gemm.shapes(next(variants) % 128), True), build_tvm)}
    for name, case in cases.items():
        compare(TABLE, f"Schedule and build a {name}", (case, build), peers, floor=1, rounds=5)

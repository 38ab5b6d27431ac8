"""What dynamic shapes cost: beside static shapes and torch, for each kernel call, and as graphs grow."""

import json
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from harness.formatting import threads_text

import tvmlite
from tvmlite import relay

TABLE = "Graphs"
WIDTHS = (784, 512, 256, 10)
CHAIN_LENGTH = 1000
rng = np.random.default_rng(0)
LAYERS = [
    (rng.standard_normal((after, before), "float32") / before**0.5, rng.standard_normal(after, "float32"))
    for before, after in zip(WIDTHS, WIDTHS[1:])
]


def compile_mlp(batch):
    x = y = relay.var("x", shape=(batch, WIDTHS[0]))
    for depth, (weight, bias) in enumerate(LAYERS):
        y = relay.nn.dense(relay.nn.relu(y) if depth else y, relay.const(weight)) + relay.const(bias)
    return tvmlite.compile(tvmlite.IRModule.from_expr(relay.Function([x], y)))


@pytest.fixture(scope="module")
def dynamic_mlp():
    return compile_mlp(relay.Any())


@pytest.fixture(scope="module")
def torch_mlp():
    torch = pytest.importorskip("torch")
    layers = [(torch.from_numpy(weight), torch.from_numpy(bias)) for weight, bias in LAYERS]

    def run(x):
        for depth, layer in enumerate(layers):
            x = torch.nn.functional.linear(x.relu_() if depth else x, *layer)
        return x

    return torch, run


@pytest.mark.parametrize("batch", [1, 16, 256])
def test_mlp_with_a_dynamic_batch(compare, torch_mlp, threads, dynamic_mlp, batch):
    (torch, peer), data = torch_mlp, rng.standard_normal((batch, WIDTHS[0]), "float32")
    work, ours = f"MLP at batch {batch}, {threads_text(threads)}", partial(dynamic_mlp, data)
    np.testing.assert_allclose(ours(), peer(torch.from_numpy(data)).numpy(), atol=1e-4)
    compare(TABLE, f"{work}: dynamic beside static", ours, {"static": partial(compile_mlp(batch), data)}, floor=0.9)
    compare(TABLE, work, ours, {"torch": partial(peer, torch.from_numpy(data))}, floor=1)


def test_cost_of_a_kernel_call(compare):
    x = y = relay.var("x", shape=(relay.Any(),))
    for _ in range(CHAIN_LENGTH):
        y = y + x
    with tvmlite.transform.PassContext(opt_level=0):
        chain = tvmlite.compile(tvmlite.IRModule.from_expr(relay.Function([x], y)))
    data, add = np.ones(4, "float32"), np.add
    assert sum(kernel.calls for kernel in chain.profile(data).kernels) == CHAIN_LENGTH == chain(data)[0] - 1

    def with_numpy():
        for _ in range(CHAIN_LENGTH):
            add(data, data)

    compare(TABLE, "1,000 unfused additions of dynamic length", partial(chain, data), {"np.add": with_numpy}, floor=1)


# Each compile has a process of its own, so that it finds no cache and has its own peak of memory.
COMPILE = """
import json, re, sys, time
import tvmlite
from tvmlite import relay

def chain(length):
    x = y = relay.var("x", shape=(relay.Any(), 8))
    for step in range(length // 2):
        y = relay.cumsum(relay.clip(y, 0, step // 50 + length + 0.5), axis=1)
    return tvmlite.IRModule.from_expr(relay.Function([x], y))

def peak():
    # getrusage would report the peak of the parent, which a child inherits.
    return 1024 * int(re.search("VmHWM:[^0-9]*([0-9]+)", open("/proc/self/status").read())[1])

tvmlite.compile(chain(2))
memory, start = peak(), time.perf_counter()
executable = relay.vm.compile(chain(int(sys.argv[1])))
print(json.dumps([time.perf_counter() - start, peak() - memory, len(executable.primitive_ops)]))
"""


def test_compiling_grows_linearly(report):
    def measure(length):
        return json.loads(
            subprocess.run([sys.executable, "-c", COMPILE, str(length)], capture_output=True, check=True).stdout
        )

    small, large = measure(1000), measure(10_000)
    # Each limit makes a kernel of its own, beside the one for cumsum.
    assert (small[2], large[2]) == (10 + 1, 100 + 1)
    report.record(TABLE, "Compile 10,000 operators: time", large[0], 12 * small[0], "12× 1,000", floor=1)
    report.record(TABLE, "Compile 10,000 operators: memory", large[1], 12 * small[1], "12× 1,000", unit="B", floor=1)

"""The sample inputs of torch's operator database, OpInfo, with eager mode as their oracle."""

import itertools
import random
from dataclasses import dataclass
from typing import Any

import tvmlite
from support.peers import require
from support.torch_programs import leaves, run, torch
from tvmlite._frontends.common.imported import UnsupportedOperators
from tvmlite._frontends.torch.decompositions import decompositions
from tvmlite._frontends.torch.importer import import_graph
from tvmlite._graph.passes.call_seeds import seed_sources

require("expecttest")
OPERATORS = {op.full_name: op for op in require("torch.testing._internal.common_methods_invocations").op_db}
make_fx = require("torch.fx.experimental.proxy_tensor").make_fx
functional = require("torch._subclasses.functional_tensor")
pytree = torch.utils._pytree

# Both relative and absolute. Other dtypes must be exact.
TOLERANCES = {torch.float64: 1e-7, torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 5e-2}
DTYPES = [*TOLERANCES, torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
# Some operators have thousands.
MOST_SAMPLES = 200


@dataclass
class Case:
    name: str
    sample: Any
    is_symbolic: bool
    is_gradient: bool

    def __post_init__(self):
        self.parts, self.structure = pytree.tree_flatten((self.sample.input, self.sample.args, self.sample.kwargs))
        self.tensors = [part for part in self.parts if isinstance(part, torch.Tensor)]

    def __str__(self):
        parts = [f"{x.dtype}{list(x.shape)}" if isinstance(x, torch.Tensor) else x for x in self.parts]
        ways = ", symbolic" * self.is_symbolic + ", gradient" * self.is_gradient
        return f"{self.name}{pytree.tree_unflatten(parts, self.structure)}{ways}"

    def compute(self, *tensors):
        if not self.is_gradient:
            return self._forward(tensors)
        tensors = [x.detach().requires_grad_(x.is_floating_point()) for x in tensors]
        results = [y for y in self._forward(tensors) if y.requires_grad]
        weights = [torch.arange(y.numel(), dtype=y.dtype).cos().reshape(y.shape) for y in results]
        return leaves(torch.autograd.grad(results, [x for x in tensors if x.requires_grad], weights, allow_unused=True))

    def _forward(self, tensors):
        # Some operators write to an argument.
        copies = (tensor.clone() for tensor in tensors)
        parts = [next(copies) if isinstance(part, torch.Tensor) else part for part in self.parts]
        first, others, keywords = pytree.tree_unflatten(parts, self.structure)
        return leaves(OPERATORS[self.name](first, *others, **keywords))


def cases(name, count, seed=0, is_gradient=False):
    """Draw cases of an operator. Every other one is in float32 if it can be, and a quarter have symbolic sizes."""
    operator, rng = OPERATORS[name], random.Random(f"{name} {seed}")
    wanted = [torch.float32, torch.float64] * operator.supports_autograd if is_gradient else DTYPES
    supported = [dtype for dtype in wanted if dtype in operator.supported_dtypes("cpu")]
    pools = {}
    for number in range(count if supported else 0):
        dtype = torch.float32 if number % 2 == 0 and torch.float32 in supported else rng.choice(supported)
        if dtype not in pools:
            pools[dtype] = list(itertools.islice(operator.sample_inputs("cpu", dtype, set_seed=True), MOST_SAMPLES))
            rng.shuffle(pools[dtype])
        if pools[dtype]:
            yield Case(name, pools[dtype].pop(), rng.random() < 0.25, is_gradient)


def judge(case):
    """Return "right", "refused", "random", or "untraced" if torch itself gives no graph. A wrong result raises."""
    try:
        tensors = [tensor.contiguous() for tensor in case.tensors]
        expected = [
            torch.as_tensor(x, dtype=torch.float64 if isinstance(x, float) else None) for x in case.compute(*tensors)
        ]
        mode = "symbolic" if case.is_symbolic else "fake"
        graph = make_fx(
            functional.dispatch_functionalize(case.compute, functional.FunctionalTensorMode()), decompositions(), mode
        )(*tensors)
    except Exception:
        return "untraced"
    graph.graph.eliminate_dead_code()
    try:
        function = import_graph(graph)
    except UnsupportedOperators:
        return "refused"
    if seed_sources(function):
        return "random"
    results = run(tvmlite.compile(tvmlite.IRModule.from_expr(function)), *tensors)
    try:
        _compare(case, results, expected)
    except AssertionError:
        # Some of torch's kernels round to 16 bits at every step, and are then further from the truth than ours.
        wide = case.compute(*(x.float() if x.dtype in (torch.float16, torch.bfloat16) else x for x in tensors))
        _compare(case, results, [torch.as_tensor(x).to(like.dtype) for x, like in zip(wide, expected)])
    return "right"


def _compare(case, results, expected):
    for result, wanted in zip(results, expected, strict=True):
        if "empty" in case.name:
            result, wanted = torch.zeros_like(result), torch.zeros_like(wanted)
        tolerance = TOLERANCES.get(wanted.dtype, 0)
        torch.testing.assert_close(
            result, wanted, rtol=tolerance, atol=tolerance, equal_nan=True, msg=lambda text: f"{case}: {text}"
        )

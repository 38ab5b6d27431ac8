"""Elementwise operators, reductions and factories on the values that OpInfo's samples seldom hold."""

import itertools
import math
from functools import partial

import pytest
from support.torch_programs import check, export, run, torch

import tvmlite
from tvmlite import relay
from tvmlite._frontends.torch.promotion import common_dtype

F = torch.nn.functional
FLOATS = ["float16", "bfloat16", "float32", "float64"]
EXACT = ["bool", "uint8", "int8", "int64"]


def named(names, home=torch):
    return {name: getattr(home, name) for name in names.split()}


UNARY = {
    **named("abs neg sign signbit ceil floor trunc round reciprocal sqrt rsqrt exp expm1 log log1p sigmoid tanh erf"),
    **named("sin atan asinh isnan isinf logical_not bitwise_not relu angle digamma lgamma erfc erfinv"),
    **named("elu selu leaky_relu hardtanh relu6 hardsigmoid hardswish softplus silu", F),
    **{f"pow {p}": partial(torch.pow, exponent=p) for p in (0, 1, 2, 3, 5, -1, -2, 1.5)},
    **{f"to {name}": lambda x, name=name: x.to(getattr(torch, name)) for name in ("bool", "float16", "float64")},
    "clamp to NaN": lambda x: x.clamp(math.nan, 1),
    "crossed clamp": lambda x: x.clamp(2, 1),
    "equal to a fraction": lambda x: x == 0.1,
    "less than a negative": lambda x: x < -1,
    "less than a large one": lambda x: x < 300,
    "plus a fraction": lambda x: x + 0.1,
    "times a large one": lambda x: x * 1e5,
    "one less": lambda x: 1 - x,
}
BINARY = {
    **named("add sub mul div pow atan2 maximum minimum fmax fmin copysign hypot nextafter eq lt ge logical_xor"),
    **named("bitwise_and bitwise_xor bitwise_left_shift bitwise_right_shift floor_divide fmod remainder"),
    "div trunc": partial(torch.div, rounding_mode="trunc"),
}
REDUCTIONS = {
    **named("sum prod mean amax amin max min argmax argmin any all var std logsumexp"),
    **named("cumsum cumprod cummax cummin softmax log_softmax"),
    **{f"norm {p}": partial(torch.linalg.vector_norm, ord=p) for p in (0, 1, 2, -1, math.inf)},
    "var of too few": partial(torch.var, correction=2.5),
}


def corners(element):
    if element in FLOATS:
        values = [math.nan, math.inf, -math.inf, 0.0, -0.0, 0.1, 0.5, -1, 1, 2.5, -3, 30, -100]
    elif element == "bool":
        values = [False, True]
    else:
        limits = torch.iinfo(getattr(torch, element))
        values = [0, 1, 2, 7, 64, limits.max, *([-1, -7, limits.min + 1] if limits.min else [])]
    return torch.tensor(values, dtype=getattr(torch, element))


def check_all(functions, *inputs):
    """Compare, in one program, each of the functions that eager mode has for these inputs."""
    expected = {}
    for name, function in functions.items():
        try:
            results = function(*inputs)
        except (RuntimeError, IndexError):
            continue
        expected |= {(name, i): x for i, x in enumerate(results if isinstance(results, tuple) else [results])}
    model = tvmlite.compile(export(lambda *xs: [functions[name](*xs) for name, i in expected if not i], *inputs))
    for name, result in zip(expected, run(model, *inputs), strict=True):
        torch.testing.assert_close(result, expected[name], equal_nan=True, msg=lambda text, name=name: f"{name} {text}")


@pytest.mark.parametrize("element", ["float16", "float32", "bool", "uint8", "int64"])
def test_functions_of_one_tensor(element):
    check_all(UNARY, corners(element))


@pytest.mark.parametrize("element", ["bfloat16", "float32", "bool", "int8", "int64"])
def test_functions_of_two_tensors(element):
    x = corners(element)
    check_all(BINARY, x[:, None].clone(), x.clone() if element in FLOATS else x[1:].clone())


@pytest.mark.parametrize("element", ["float32", "bool", "int8"])
def test_reductions_of_each_pair(element):
    pairs = torch.cartesian_prod(corners(element), corners(element))
    check_all({name: partial(function, dim=-1) for name, function in REDUCTIONS.items()}, pairs)


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
@pytest.mark.parametrize("shape", [(), (0, 3), (3, 0)])
def test_reductions_of_a_scalar_and_of_nothing(shape):
    check_all({name: partial(function, dim=0) for name, function in REDUCTIONS.items()}, torch.full(shape, -2.0))


def test_operands_are_compared_in_the_dtype_that_torch_picks():
    kinds = itertools.product([*FLOATS, *EXACT, "int16", "int32"], [(), (2,)])
    operands = [(torch.ones(s, dtype=getattr(torch, d)), relay.var("x", shape=s, dtype=d)) for d, s in kinds]
    for (a, ours), (b, other) in itertools.product(operands, [*operands, (True, True), (1, 1), (1.0, 1.0)]):
        assert getattr(torch, common_dtype(ours, other)) == torch.result_type(a, b), (a, b)


@pytest.mark.parametrize("divide", [torch.floor_divide, torch.fmod, torch.remainder])
def test_an_integer_division_by_zero_raises(divide, tmp_path):
    x = torch.arange(1, 41)
    check(divide, x, x.flip(0)).save(tmp_path / "model")
    with pytest.raises(tvmlite.TVMError, match="ZeroDivisionError"):
        run(tvmlite.load(tmp_path / "model"), x, x % 37)


def test_a_float_wraps_around_a_short_integer():
    x = torch.tensor([-1.5, 300.7, -200, 70000])
    check(lambda x: (x.byte(), x.char(), x.short(), x.sum(dtype=torch.uint8), x.byte().copy_(x)), x)


def test_sizes_serve_as_numbers():
    def function(x):
        n = x.shape[0]
        made = torch.arange(n), torch.arange(1, n, 2), torch.arange(n, 0, -0.5), torch.full((n, 2), n), x.new_ones(n)
        spaced = torch.linspace(-1, 2, n), torch.linspace(4.3, -3, 50, dtype=torch.int16), torch.linspace(2, 3, 1)
        return *made, *spaced, x * n, x / n, x < n, x.clamp(max=n), x.long() % n, x * n**-0.5, x.var(0, correction=2)

    check(function, torch.linspace(-9, 9, 21).reshape(7, 3), dynamic=True)

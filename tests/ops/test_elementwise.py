import itertools
import operator

import numpy as np
import pytest
from support.operators import Kernel, assert_same, check, sample

import tvmlite as tvm
from tvmlite import te, topi

SPECIAL = np.float32([0, -0.0, 0.1, 0.5, -0.5, 1, -1, 1.5, 2.5, -7.25, 3, np.inf, -np.inf, np.nan])
INTEGERS = np.int32([0, 1, -1, 2, -3, 7, -7, 31])


def pairs(values):
    return values[:, None], values[None, :]


def check_all(table, *arrays, tolerance=0.0):
    with np.errstate(all="ignore"):
        expected = [oracle(*arrays) for oracle in table.values()]
    check(lambda *xs: [getattr(topi, name)(*xs) for name in table], expected, *arrays, tolerance=tolerance)


def numpy_named(names):
    return {name: getattr(np, name) for name in names.split()}


def test_functions_of_one_float():
    table = numpy_named("negative abs sign exp log log2 log10 sqrt sin cos tan sinh cosh tanh floor ceil trunc")
    table |= {name: getattr(np, "arc" + name[1:]) for name in ["asin", "acos", "atan", "asinh", "acosh", "atanh"]}
    table |= numpy_named("isnan isinf isfinite logical_not")
    table |= {"rsqrt": lambda x: 1 / np.sqrt(x), "sigmoid": lambda x: 1 / (1 + np.exp(-x)), "nearbyint": np.rint}
    table |= {"round": lambda x: np.trunc(x + np.copysign(np.float32(0.5), x)), "identity": np.copy}
    check_all(table, SPECIAL, tolerance=1e-6)


def test_functions_of_two_floats():
    table = numpy_named("add subtract multiply divide floor_divide power maximum minimum logical_and logical_xor")
    table |= numpy_named("equal not_equal less less_equal greater greater_equal logical_or")
    check_all(table | {"mod": np.fmod, "floor_mod": np.mod}, *pairs(SPECIAL), tolerance=1e-6)


def test_functions_of_integers():
    def divide(a, b):
        return (a - np.fmod(a, b)) // b

    table = numpy_named("add floor_divide maximum less bitwise_and bitwise_or bitwise_xor left_shift right_shift")
    check_all(table | {"divide": divide, "mod": np.fmod, "floor_mod": np.mod}, *pairs(INTEGERS))
    check_all(numpy_named("negative abs sign bitwise_not floor logical_not") | {"floor": np.copy}, INTEGERS)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64"])
def test_integer_powers_are_exact_and_wrap(dtype):
    base, exponent = np.array([[0], [1], [2], [3], [-1], [-5]]).astype(dtype), np.array([0, 1, 2, 7, 39, 64], dtype)
    check(topi.power, base**exponent, base, exponent)


def test_a_negative_integer_power_is_cut_to_zero():
    check(lambda a: topi.power(a, -3), np.int32([1, -1, 0, 0]), np.int32([1, -1, 2, -2]))


def test_unknown_extents_broadcast_match_or_raise():
    kernel = Kernel(topi.subtract, [sample((1, 1)), sample((1, 1))], symbolic=True)
    for left, right in itertools.product(itertools.product([0, 1, 2, 37], repeat=2), repeat=2):
        a, b = sample(left), sample(right, seed=1)
        if all(m == n or 1 in (m, n) for m, n in zip(left, right)):
            assert_same(kernel(a, b), a - b)
        else:
            with pytest.raises(tvm.TVMError, match="do not broadcast"):
                kernel(a, b)


def test_a_chain_of_broadcasts_keeps_its_extent_small():
    a, b = (te.placeholder((te.size_var(name),)) for name in "ab")
    first = a + b
    assert ((first + a) * b - first).shape[0] is first.shape[0]
    assert (a + topi.strided_slice(te.placeholder((512,)), [0], a.shape)).shape[0] is a.shape[0]


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_python_operators_on_tensors(shape):
    x, y = sample(shape), sample(shape[1:], seed=1)

    def formula(a, b):
        return [(2 * a - b) / (b * b + 1), 1 - -a, (a // b).astype("int32"), a % b]

    check(
        formula,
        [np.asarray(r, "int32" if n == 2 else "float32") for n, r in enumerate(formula(x, y))],
        x,
        y,
        tolerance=1e-6,
    )


def test_scalars_alone_give_an_expression():
    assert topi.add(1, 2).value == 3


def test_a_python_float_keeps_its_digits_beside_float64():
    x = sample((5,), "float64")
    check(lambda a: a * 0.1, x * 0.1, x)


def test_clip_takes_open_and_oversized_bounds():
    x = np.uint8([0, 5, 200, 255])
    check(
        lambda a: [topi.clip(a, -1, 300), topi.clip(a, None, 9), topi.clip(a, 2.0, None)],
        [x, np.minimum(x, 9), np.maximum(x, 2)],
        x,
    )
    check(lambda a: topi.clip(a, -1, 2), np.clip(SPECIAL, -1, 2), SPECIAL)


def test_where_broadcasts_three_operands():
    test, x, y = sample((2, 1, 1), "int32", spread=1), sample((3, 1)), sample((4,))
    check(topi.where, np.where(test, x, y), test, x, y, symbolic=True)


def test_cast_and_reinterpret():
    x = np.float32([-1.5, 0, 2.9, 100])
    expected = [x.astype("int8"), x.astype("bool"), x.astype("float16"), x.view("uint32")]
    check(lambda a: [*(a.astype(t) for t in ("int8", "bool", "float16")), topi.reinterpret(a, "uint32")], expected, x)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "floordiv", "mod"])
def test_python_operators_on_whole_tensors(name):
    apply, x = getattr(operator, name), np.int32([7, -7, 3, 1])
    check(lambda a: apply(a, 2), apply(x, 2), x)
    check(lambda a: apply(20, a), apply(20, x), x)
    check(lambda a, b: apply(a, b), apply(x, x[::-1]), x, x[::-1].copy())

"""arith and math against Python's integers and NumPy's floats."""

import itertools
import math
import operator

import numpy as np
import pytest
from support.mlir_text import assert_mlir_reads_the_same, assert_same, compiled, imported, main

from tvmlite import TVMError

ORDERS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}


def as_array(values, bits):
    if bits == 1:
        return np.array([value % 2 == 1 for value in values])
    return np.array([value % 2**bits for value in values], f"uint{bits}").view(f"int{bits}")


def signed(value, bits):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def program(kind, lines):
    """Return a main of %a and %b that returns the results of `lines`, which maps an operation to its elements."""
    results, body = {}, []
    for number, (line, elements) in enumerate(lines.items()):
        own = {f"r{number}_{n}": f"tensor<?x{element}>" for n, element in enumerate(elements.split())}
        body.append(f"{', '.join(f'%{name}' for name in own)} = {line.replace('T', f'tensor<?x{kind}>')}")
        results |= own
    return main(f"%a: tensor<?x{kind}>, %b: tensor<?x{kind}>", "\n".join(body), **results)


def integer_cases(bits):
    """Yield an operation, its results' widths, and its function of unsigned numbers. None is an undefined result."""

    def s(value):
        return signed(value, bits)

    def quotient(function):
        return lambda a, b: None if b == 0 or (s(a), s(b)) == (-(2 ** (bits - 1)), -1) else function(s(a), s(b))

    def towards_zero(a, b):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)

    binary = {
        **{"addi": operator.add, "subi": operator.sub, "muli": operator.mul},
        **{"andi": operator.and_, "ori": operator.or_, "xori": operator.xor, "maxui": max, "minui": min},
        "maxsi": lambda a, b: max(s(a), s(b)),
        "minsi": lambda a, b: min(s(a), s(b)),
        "divsi": quotient(towards_zero),
        "remsi": quotient(lambda a, b: a - b * towards_zero(a, b)),
        "floordivsi": quotient(operator.floordiv),
        "ceildivsi": quotient(lambda a, b: -(-a // b)),
        "divui": lambda a, b: a // b if b else None,
        "remui": lambda a, b: a % b if b else None,
        "ceildivui": lambda a, b: -(-a // b) if b else None,
        "shli": lambda a, b: a << b if b < bits else None,
        "shrui": lambda a, b: a >> b if b < bits else None,
        "shrsi": lambda a, b: s(a) >> b if b < bits else None,
    }
    for name, function in binary.items():
        yield f"arith.{name} %a, %b : T", [bits], [function]
    yield "arith.cmpi eq, %a, %b : T", [1], [operator.eq]
    yield "arith.cmpi ne, %a, %b : T", [1], [operator.ne]
    for name, test in ORDERS.items():
        yield f"arith.cmpi u{name}, %a, %b : T", [1], [test]
        yield f"arith.cmpi s{name}, %a, %b : T", [1], [lambda a, b, test=test: test(s(a), s(b))]
    yield "arith.addui_extended %a, %b : T, tensor<?xi1>", [bits, 1], [operator.add, lambda a, b: (a + b) >> bits]
    yield "arith.mului_extended %a, %b : T", [bits, bits], [operator.mul, lambda a, b: a * b >> bits]
    yield "arith.mulsi_extended %a, %b : T", [bits, bits], [operator.mul, lambda a, b: s(a) * s(b) >> bits]
    yield "math.absi %a : T", [bits], [lambda a, b: abs(s(a))]
    yield "math.ctpop %a : T", [bits], [lambda a, b: a.bit_count()]
    yield "math.ctlz %a : T", [bits], [lambda a, b: bits - a.bit_length()]
    yield "math.cttz %a : T", [bits], [lambda a, b: (a & -a).bit_length() - 1 if a else bits]
    for other in 1, 16, 64:
        casts = {"trunci": int} if other < bits else {"extsi": s, "extui": int} if other > bits else {}
        for name, reading in casts.items():
            yield f"arith.{name} %a : T to tensor<?xi{other}>", [other], [lambda a, b, reading=reading: reading(a)]


def integer_program(bits):
    return program(f"i{bits}", {line: " ".join(f"i{n}" for n in widths) for line, widths, _ in integer_cases(bits)})


@pytest.mark.parametrize("bits", [1, 8, 64])
def test_integers(bits):
    edges = {value % 2**bits for value in (0, 1, 2, 3, 7, -1, -2, -7, 2 ** (bits - 1), 2 ** (bits - 1) - 1, 3**39)}
    pairs = list(itertools.product(sorted(edges), repeat=2))
    results = iter(compiled(integer_program(bits))(*(as_array(column, bits) for column in zip(*pairs))))
    for line, widths, functions in integer_cases(bits):
        for width, function, got in zip(widths, functions, results):
            expected = [function(a, b) for a, b in pairs]
            defined = [value is not None for value in expected]
            wanted = as_array([value for value in expected if value is not None], width)
            np.testing.assert_array_equal(got[defined], wanted, line, strict=True)


def float_cases(a, b):
    unordered = np.isnan(a) | np.isnan(b)
    tests = {**ORDERS, "eq": operator.eq, "ne": operator.ne}
    return {
        **{f"arith.cmpf o{name}, %a, %b : T": test(a, b) & ~unordered for name, test in tests.items()},
        **{f"arith.cmpf u{name}, %a, %b : T": test(a, b) | unordered for name, test in tests.items()},
        "arith.cmpf ord, %a, %b : T": ~unordered,
        "arith.cmpf uno, %a, %b : T": unordered,
        "arith.cmpf true, %a, %b : T": np.ones(a.shape, bool),
        "arith.cmpf false, %a, %b : T": np.zeros(a.shape, bool),
        "arith.maximumf %a, %b : T": np.maximum(a, b),
        "arith.minimumf %a, %b : T": np.minimum(a, b),
        "arith.maxnumf %a, %b : T": np.fmax(a, b),
        "arith.minnumf %a, %b : T": np.fmin(a, b),
        "arith.remf %a, %b : T": np.fmod(a, b),
        "arith.divf %a, %b fastmath<none> : T": a / b,
        "arith.negf %a : T": -a,
        "arith.truncf %a : T to tensor<?xf16>": a.astype("float16"),
        "arith.bitcast %a : T to tensor<?xi32>": a.view("int32"),
        "math.copysign %a, %b : T": np.copysign(a, b),
        "math.fma %a, %b, %a : T": (a.astype("float64") * b + a).astype("float32"),
        "math.powf %a, %b : T": a**b,
        "math.round %a : T": np.trunc(a + np.copysign(np.float32(0.5), a)),
        "math.roundeven %a : T": np.rint(a),
        "math.trunc %a : T": np.trunc(a),
        "math.log2 %a : T": np.log2(a),
        "math.isnormal %a : T": np.isfinite(a) & (abs(a) >= np.finfo("float32").tiny),
    }


def float_program(cases):
    elements = {"bool": "i1", "float16": "f16", "float32": "f32", "int32": "i32"}
    return program("f32", {line: elements[value.dtype.name] for line, value in cases.items()})


@np.errstate(all="ignore")
def test_floats():
    a, b = np.float32(list(itertools.product([0, -0.0, 1, -2.5, 3.5, 1e-40, np.inf, -np.inf, np.nan], repeat=2))).T
    cases = float_cases(a, b)
    for (line, expected), got in zip(cases.items(), compiled(float_program(cases))(a.copy(), b.copy())):
        np.testing.assert_allclose(got, expected, 1e-6, err_msg=line, strict=True)


@np.errstate(all="ignore")
def test_mlir_prints_the_same_operations():
    assert_mlir_reads_the_same(integer_program(8))
    assert_mlir_reads_the_same(float_program(float_cases(*np.ones((2, 1), "float32"))))


@pytest.mark.parametrize(
    ("kind", "argument", "line", "expected"),
    [
        ("ui8", np.uint8(200), "builtin.unrealized_conversion_cast %a : ui8 to i8", np.int8(-56)),
        ("i8", np.int8(-1), "arith.uitofp %a : i8 to f32", np.float32(255)),
        ("i1", np.True_, "arith.sitofp %a : i1 to f32", np.float32(-1)),
        ("i1", np.True_, "arith.uitofp %a : i1 to f32", np.float32(1)),
        ("f32", np.float32(200.9), "arith.fptoui %a : f32 to i8", np.int8(-56)),
        ("f32", np.float32(-3.9), "arith.fptosi %a : f32 to i32", np.int32(-3)),
        ("i32", np.int32(-2), "arith.index_cast %a : i32 to index", np.int64(-2)),
        ("i32", np.int32(-2), "arith.index_castui %a : i32 to index", np.int64(2**32 - 2)),
        ("i32", np.int32(-3), "math.fpowi %half, %a : f32, i32", np.float32(-8)),
        ("i32", np.int32(3), "math.ipowi %a, %a : i32", np.int32(27)),
        ("i1", np.False_, "select %a, %half, %infinity : f32", np.float32(-math.inf)),
        ("index", np.int64(-7), "affine.apply affine_map<(i)[n] -> (i floordiv 2 - n mod 4)>(%a)[%a]", -5),
        ("index", np.int64(7), "affine.min affine_map<(i) -> (4, -i + 10, i ceildiv 2)>(%a)", 3),
    ],
)
def test_a_scalar(kind, argument, line, expected):
    result = {"float32": "f32", "int8": "i8", "int32": "i32", "int64": "index"}[np.asarray(expected).dtype.name]
    body = f"%half = arith.constant -5.0e-01 : f32\n%infinity = arith.constant 0xFF800000 : f32\n%r = {line}"
    assert_same(compiled(main(f"%a: {kind}", body, r=result))(argument), expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("arith.addi %a, %a : f32", "not defined on float32"),
        ("arith.addf %a, %a : f64", "%a is f32, but is used as f64"),
        ("arith.cmpf slt, %a, %a : f32", "the predicate must be one of false, oeq"),
        ("arith.extsi %a : f32 to i64", "cannot convert float32 to int64"),
        ("arith.truncf %a downward : f32 to f16", "the only rounding mode"),
        ("arith.constant 256 : i8", "a value of i8"),
        ("arith.constant 1 : i4", "arith.constant on i4: line 2"),
    ],
)
def test_a_wrong_operation_is_refused(line, message):
    with pytest.raises(TVMError, match=message):
        imported(main("%a: f32", f"%r = {line}", a="f32"))

"""linalg.generic and its named forms, against loops in Python and against NumPy."""

import itertools
import pickle
import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.mlir_text import assert_same, calls, compiled, imported, main

import tvmlite
from tvmlite import TVMError, relay
from tvmlite._graph.ir.infer_types import definition_of
from tvmlite._ops.base.structure import Structure, structure_of

ELEMENTS = {"float32": "f32", "int8": "i8", "int32": "i32", "int64": "index"}


def sample(*shape, dtype="int32"):
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(dtype)


def type_of(array, dynamic=False):
    return f"tensor<{''.join('?x' if dynamic and n > 1 else f'{n}x' for n in array.shape)}{ELEMENTS[array.dtype.name]}>"


def on_arrays(operation, arrays, outputs=1, dynamic=False):
    """Return a main of %t0, %t1 and so on, with the operands in place of OPERANDS and the result types of RESULTS."""
    names, kinds = [f"%t{n}" for n in range(len(arrays))], [type_of(array, dynamic) for array in arrays]
    ins, outs = (f"{', '.join(names[part])} : {', '.join(kinds[part])}" for part in np.s_[:-outputs, -outputs:])
    results = {f"r{n}": kind for n, kind in enumerate(kinds[-outputs:])}
    line = operation.replace("OPERANDS", f"ins({ins}) outs({outs})".replace("ins( : )", ""))
    line = re.sub(r"\bT(\d)", lambda match: kinds[int(match[1])], line.replace("RESULTS", ", ".join(results.values())))
    params = ", ".join(map("{}: {}".format, names, kinds))
    return main(params, f"{', '.join(f'%{name}' for name in results)} = {line}", **results)


def generic(loops, maps, body, arrays, outputs=1, dynamic=False):
    """The body's elements are %a, %b and so on, and it is on i32 unless it says otherwise."""
    affine = ", ".join(f"affine_map<({', '.join(loops)}) -> ({results})>" for results in maps)
    kinds = ", ".join('"parallel"' if loop in maps[-1] else '"reduction"' for loop in loops)
    elements = ", ".join(f"%{name}: {ELEMENTS[array.dtype.name]}" for name, array in zip("abcde", arrays))
    lines = "\n".join(line if re.search("[:{}]", line) else f"{line} : i32" for line in body.split(";"))
    text = f"linalg.generic {{indexing_maps = [{affine}], iterator_types = [{kinds}]}} OPERANDS"
    return on_arrays(f"{text} {{\n^bb0({elements}):\n{lines}\n}} -> (RESULTS)", arrays, outputs, dynamic)


def by_loops(loops, maps, function, arrays, outputs):
    """Do what MLIR's manual says of a generic. `loops` has the length of each."""
    arrays = [array.copy() for array in arrays]
    formulas = [f"({text},)".replace("floordiv", "//").replace("mod", "%") if text else "()" for text in maps]
    for point in itertools.product(*map(range, loops.values())):
        places = [eval(formula, dict(zip(loops, point))) for formula in formulas]
        values = function(*(int(array[place]) for array, place in zip(arrays, places)), *point)
        for array, place, value in zip(arrays[-outputs:], places[-outputs:], np.atleast_1d(values)):
            array[place] = value
    return arrays[-outputs:]


MULTIPLY_ADD = "%p = arith.muli %a, %b; %s = arith.addi %c, %p; linalg.yield %s"
ARGMAX = """%k = linalg.index 1 : index; %n = arith.index_cast %k : index to i32; %up = arith.cmpi sgt, %a, %b;
    %v = arith.select %up, %a, %b; %w = arith.select %up, %n, %c; linalg.yield %v, %w : i32, i32"""
# The loops, the maps, the shapes, the body twice, and whether it must run in order.
NESTS = {
    "permuted": ({"i": 3, "j": 4}, ["i, j", "j", "j, i"], [(3, 4), (4,), (4, 3)], MULTIPLY_ADD, None, False),
    "matmul": ({"k": 5, "i": 3, "j": 4}, ["i, k", "k, j", "i, j"], [(3, 5), (5, 4), (3, 4)], MULTIPLY_ADD, None, False),
    "window": ({"i": 4, "k": 3}, ["i * 2 + k * 3", "k", "i"], [(13,), (3,), (4,)], MULTIPLY_ADD, None, False),
    "reversed": ({"i": 4}, ["-i + 4", "2", "i"], [(5,), (3,), (4,)], MULTIPLY_ADD, None, False),
    "divided": ({"i": 11}, ["i floordiv 4, (i + 1) mod 4", "", "i"], [(3, 4), (), (11,)], MULTIPLY_ADD, None, False),
    "kept_axis": ({"i": 3, "k": 4}, ["i, k", "k, k", "i, 0"], [(3, 4), (4, 4), (3, 1)], MULTIPLY_ADD, None, False),
    "no_trips": ({"i": 3, "k": 0}, ["i + k", "k", "i"], [(1,), (0,), (3,)], MULTIPLY_ADD, None, False),
    "scattered": ({"i": 4, "k": 3}, ["i", "k", "i + k"], [(4,), (3,), (7,)], MULTIPLY_ADD, None, True),
    "diagonal": ({"i": 3}, ["i", "i", "i, i"], [(3,), (3,), (3, 3)], MULTIPLY_ADD, None, True),
    "horner": (
        {"j": 2, "i": 3, "k": 3},
        ["i, k, j", "", "i"],
        [(3, 3, 2), (), (3,)],
        "%p = arith.muli %c, %b; %s = arith.addi %p, %a; linalg.yield %s",
        lambda a, b, c, *point: c * b + a,
        True,
    ),
    "last": ({"i": 3, "k": 4}, ["i, k", "i"], [(3, 4), (3,)], "linalg.yield %a", lambda a, *_: a, True),
    "doubled": (
        {"k": 4},
        ["k", ""],
        [(4,), ()],
        "%s = arith.addi %b, %b; linalg.yield %s",
        lambda a, b, k: b + b,
        True,
    ),
    "argmax": (
        {"i": 3, "k": 7},
        ["i, k", "i", "i"],
        [(3, 7), (3,), (3,)],
        ARGMAX,
        lambda a, b, c, i, k: (a, k) if a > b else (b, c),
        True,
    ),
    "two_reductions": (
        {"i": 3, "j": 4},
        ["i, j", "j", "i"],
        [(3, 4), (4,), (3,)],
        "%m = arith.maxsi %a, %b; %s = arith.addi %a, %c; linalg.yield %m, %s : i32, i32",
        lambda a, b, c, *_: (max(a, b), a + c),
        False,
    ),
    "running_sum": (
        {"i": 5},
        ["i", "", "i"],
        [(5,), (), (5,)],
        "%s = arith.addi %a, %b; linalg.yield %s, %s : i32, i32",
        lambda a, b, *_: (a + b, a + b),
        True,
    ),
    "swapped": (
        {"i": 2, "j": 3},
        ["i, j", "j, i"],
        [(2, 3), (3, 2)],
        "linalg.yield %b, %a : i32, i32",
        lambda a, b, *_: (b, a),
        False,
    ),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", NESTS)
def test_a_nest(name, dynamic):
    loops, maps, shapes, body, function, in_order = NESTS[name]
    arrays, outputs = [sample(*shape) for shape in shapes], 2 if body.endswith("i32, i32") else 1
    text = generic(loops, maps, body, arrays, outputs, dynamic)
    results = compiled(text)(*arrays)
    expected = by_loops(loops, maps, function or (lambda a, b, c, *_: a * b + c), arrays, outputs)
    for got, wanted in zip(results if outputs > 1 else [results], expected, strict=True):
        assert_same(got, wanted)
    assert bool(calls(text, "nest.update")) == in_order


LOOK_UP = """%i = linalg.index 0 : index; %zero = arith.constant 0 : index; %n = tensor.dim %t0, %zero : T0;
    %inside = arith.cmpi slt, %a, %n : index; %v = scf.if %inside -> index {;
    %j = tensor.extract %t0[%a] : T0; %k = tensor.extract %t0[%j] : T0; scf.yield %k : index; } else {;
    scf.yield %i : index; }; linalg.yield %v : index"""


def test_a_body_looks_up_elements_under_a_guard_and_is_stored(tmp_path):
    places = np.int64([2, 0, 1, 99])
    module = pickle.loads(pickle.dumps(imported(generic("i", ["i", "i"], LOOK_UP, [places, places], dynamic=True))))
    tvmlite.compile(module).save(tmp_path / "look.tvmlite")
    interpreter = relay.create_executor("debug", module).evaluate()
    for model in tvmlite.load(tmp_path / "look.tvmlite"), lambda *arrays: interpreter(*arrays).numpy():
        assert model(places, places).tolist() == [0, 1, 2, 3]
        with pytest.raises(TVMError, match="the index -1 is out of range"):
            model(places - 1, places)


def test_a_body_may_assert_and_mix_with_stablehlo():
    body = """%zero = arith.constant 0; %ok = arith.cmpi sge, %a, %zero; cf.assert %ok, "below: zero";
        %s = arith.addi %a, %outer; linalg.yield %s"""
    before = """%twice = stablehlo.add %t1, %t1 : tensor<2xi32>
        %one = arith.constant 1 : index
        %outer = tensor.extract %twice[%one] : tensor<2xi32>\n%r0 = """
    model = compiled(generic("i", ["i", "i"], body, [sample(2)] * 2).replace("%r0 = ", before))
    assert model(np.int32([1, 2]), np.int32([0, 10])).tolist() == [21, 22]
    with pytest.raises(TVMError, match="below: zero"):
        model(np.int32([1, -2]), np.int32([0, 10]))


def test_a_check_in_a_body_stays_under_its_guard():
    body = """%zero = arith.constant 0; %never = arith.constant false : i1; %bad = arith.cmpi slt, %a, %zero;
        %far = arith.constant 9 : index; %v = scf.if %bad -> i32 {; cf.assert %never, "bad: one";
        %e = tensor.extract %t0[%far] : T0; scf.yield %e; } else {; scf.yield %a; }; linalg.yield %v"""
    model = compiled(generic("i", ["i", "i"], body, [sample(2)] * 2))
    assert model(np.int32([1, 2]), sample(2)).tolist() == [1, 2]
    with pytest.raises(TVMError, match="bad: one"):
        model(np.int32([1, -2]), sample(2))


def test_one_tensor_may_be_the_input_and_each_output():
    x = sample(5)
    body = "%s = arith.subi %b, %c; %p = arith.muli %s, %d; linalg.yield %s, %p : i32, i32"
    loops, maps = {"i": 3, "k": 3}, ["i, k", "4 - i", "i + k", "k + 1"]
    text = generic(loops, maps, body, [sample(3, 3), x, x, x], 2)
    text = re.sub(r"%t[123](?!:)", "%y", text)
    text = text.replace("%r0, %r1 =", "%y = arith.addi %t1, %t2 : tensor<5xi32>\n%r0, %r1 =")
    expected = by_loops(loops, maps[1:], lambda a, b, c, *_: (a - b, (a - b) * c), [2 * x] * 3, 2)
    np.testing.assert_array_equal(compiled(text)(sample(3, 3), x, x, x), expected)


def test_a_loop_in_a_body_is_refused():
    body = """%s = scf.for %k = %a to %b step %b iter_args(%t = %a) -> i32 : i32 {; scf.yield %k; }; linalg.yield %s"""
    with pytest.raises(TVMError, match="line 2, column 7: linalg.generic: the region may not hold a loop"):
        imported(generic("i", ["i", "i"], body, [sample(2)] * 2))


def test_the_generic_syntax_with_aliases():
    text = """#rows = affine_map<(d0, d1) -> (d0)>
    "func.func"() <{function_type = (tensor<2x3xf32>, tensor<2xf32>) -> tensor<2xf32>, sym_name = "f"}> ({
    ^bb0(%x: tensor<2x3xf32>, %y: tensor<2xf32>):
      %0 = "linalg.generic"(%x, %y) <{indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, #rows], iterator_types =
        [#linalg.iterator_type<parallel>, #linalg.iterator_type<reduction>], operandSegmentSizes = array<i32: 1, 1>}> ({
      ^bb0(%in: f32, %out: f32):
        %1 = "arith.maximumf"(%in, %out) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
        "linalg.yield"(%1) : (f32) -> ()
      }) : (tensor<2x3xf32>, tensor<2xf32>) -> tensor<2xf32>
      "func.return"(%0) : (tensor<2xf32>) -> ()
    }) : () -> ()"""
    assert_same(compiled(text)(np.float32([[1, np.nan, 2], [1, 2, 3]]), np.float32([0, 5])), np.float32([np.nan, 5]))


def windows(x, axes, size=(2, 3)):
    """Return the windows for the strides (2, 1) and the dilations (1, 2), with the offsets as the last two axes."""
    spread = sliding_window_view(x, (size[0], 2 * size[1] - 1), axes)[..., ::2]
    return spread.take(range(0, spread.shape[axes[0]], 2), axes[0])


STEPS = "{strides = dense<[2, 1]> : vector<2xi64>, dilations = dense<[1, 2]> : tensor<2xi64>} OPERANDS -> RESULTS"
NAMED = {
    "matmul OPERANDS -> RESULTS": ([(3, 4), (4, 5), (3, 5)], lambda a, b, c: c + a @ b),
    "batch_matmul OPERANDS -> RESULTS": ([(2, 3, 4), (2, 4, 5), (2, 3, 5)], lambda a, b, c: c + a @ b),
    "matmul_transpose_b OPERANDS -> RESULTS": ([(3, 4), (5, 4), (3, 5)], lambda a, b, c: c + a @ b.T),
    "matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>, "
    "affine_map<(m, n, k) -> (m, n)>] OPERANDS -> RESULTS": ([(4, 3), (4, 5), (3, 5)], lambda a, b, c: c + a.T @ b),
    "dot OPERANDS -> RESULTS": ([(4,), (4,), ()], lambda a, b, c: c + a @ b),
    f"conv_2d_nhwc_hwcf {STEPS}": (
        [(1, 6, 7, 2), (2, 3, 2, 4), (1, 3, 3, 4)],
        lambda a, b, c: c + np.einsum("nyxcpq,pqcf->nyxf", windows(a, (1, 2)), b),
    ),
    f"conv_2d_nchw_fchw {STEPS}": (
        [(1, 2, 6, 7), (4, 2, 2, 3), (1, 4, 3, 3)],
        lambda a, b, c: c + np.einsum("ncyxpq,fcpq->nfyx", windows(a, (2, 3)), b),
    ),
    f"pooling_nhwc_max {STEPS}": (
        [(1, 6, 7, 2), (2, 3), (1, 3, 3, 2)],
        lambda a, b, c: np.maximum(c, windows(a, (1, 2)).max((4, 5))),
    ),
    "transpose OPERANDS permutation = [1, 2, 0]": ([(2, 3, 4), (3, 4, 2)], lambda a, b: a.transpose(1, 2, 0)),
    "broadcast OPERANDS dimensions = [1]": ([(2, 4), (2, 3, 4)], lambda a, b: a[:, None].repeat(3, 1)),
    "map { arith.subf } OPERANDS": ([(3,), (3,), (3,)], lambda a, b, c: a - b),
    "map OPERANDS (%a: f32) { %n = arith.negf %a : f32 linalg.yield %n : f32 }": ([(3,), (3,)], lambda a, b: -a),
    "reduce { arith.subf } OPERANDS dimensions = [0]": ([(3, 4), (4,)], lambda a, b: b - a.sum(0)),
    "reduce OPERANDS dimensions = [0, 2] (%a: f32, %b: f32) { %n = arith.addf %a, %b : f32 linalg.yield %n : f32 }": (
        [(2, 3, 4), (3,)],
        lambda a, b: b + a.sum((0, 2)),
    ),
}


@pytest.mark.parametrize("operation", NAMED, ids=lambda text: text[:20])
def test_a_named_form(operation):
    shapes, function = NAMED[operation]
    arrays = [sample(*shape, dtype="float32") for shape in shapes]
    got = compiled(on_arrays(f"linalg.{operation}", arrays))(*arrays)
    np.testing.assert_array_equal(got, function(*arrays), strict=True)


@pytest.mark.parametrize(
    ("cast", "reading"),
    [("", "int8"), ("{cast = #linalg.type_fn<cast_unsigned>}", "uint8")],
    ids=["signed", "unsigned"],
)
def test_a_product_widens_its_factors_and_is_a_contraction(cast, reading):
    a, b, c = sample(5, 70, dtype="int8") * 13, sample(70, 3, dtype="int8") * 13, sample(5, 3)
    text = on_arrays(f"linalg.matmul {cast} OPERANDS -> RESULTS", [a, b, c])
    assert_same(compiled(text)(a, b, c), c + a.view(reading).astype("int32") @ b.view(reading))
    (product,) = calls(text, "nest.compute")
    assert structure_of(definition_of(product).outputs) is Structure.CONTRACTION


WRONG = [
    (["i + 1", "i"], [(4,), (4,)], "the index 4, which is out of range for axis 0 of size 4"),
    (["2 - i", "i"], [(4,), (4,)], "the index -1, which is out of range"),
    (["i floordiv 2", "i"], [(2,), (6,)], "the index 2, which is out of range"),
    (["i", "i"], [(3,), (4,)], r"operand 1 must have the shape \(3"),
]


@pytest.mark.parametrize(
    ("maps", "shapes", "message"),
    [
        *WRONG,
        (["i, i", "i"], [(4,), (4,)], "the map of operand 0 has 2 results, but its rank is 1"),
        (["i"], [(4,), (4,)], "a map for each of the 2 operands"),
        (["0", "i * 2"], [(4,), (4,)], "no map has the dimension 0 by itself"),
        (["j", "i"], [(4,), (4,)], "the map has no dimension or symbol j"),
        (["i * i", "i"], [(4,), (4,)], "cannot multiply or divide by a dimension"),
        (["i mod 0", "i"], [(4,), (4,)], "a divisor must be a positive number"),
        (["i * 4294967296 * 4294967296", "i"], [(4,), (4,)], "too large"),
    ],
)
def test_a_wrong_map_is_refused_with_its_line(maps, shapes, message):
    with pytest.raises(TVMError, match=f"^line 2, column .*{message}"):
        imported(generic("i", maps, "linalg.yield %a", [sample(*shape) for shape in shapes]))


@pytest.mark.parametrize(
    ("maps", "shapes", "message"), [*WRONG, (["(i + 1) mod 4", "i"], [(3,), (4,)], "the index 3 is out of range")]
)
def test_dynamic_sizes_are_checked_against_the_maps(maps, shapes, message):
    arrays = [sample(*shape) for shape in shapes]
    model = compiled(generic("i", maps, "linalg.yield %a", arrays, dynamic=True))
    with pytest.raises(TVMError, match=message):
        model(*arrays)

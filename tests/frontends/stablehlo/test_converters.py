"""Text written by hand, for the rules of StableHLO and the forms that JAX does not write."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from support.mlir_text import NEW_MODULE, OLD_MODULE, assert_same, calls, compiled, function, imported

import tvmlite
from tvmlite import TVMError
from tvmlite._frontends.common.imported import UnsupportedOperators
from tvmlite._frontends.mlir.parser import BRANCHES
from tvmlite._frontends.stablehlo.table import CONVERTERS

X = np.float32([[1, 5, 2], [4, 3, 6]])


def test_the_forms_of_2022():
    product, hit = compiled(OLD_MODULE)(view=X, rows=np.int32([7, 0]))
    assert_same(product, (4 * X)[[1, 0], 1:] @ X)
    assert hit.tolist() == [False, False]
    assert compiled(OLD_MODULE)(X, np.int32([1, 2]))[1].tolist() == [True, True]


def test_the_forms_of_today():
    model, x = compiled(NEW_MODULE), np.float32([[1, 3, 2, 3], [0, 8, 5, 1], [2, 7, 1, 9]])
    values, positions, greatest, edges = model(x, np.int32(40))
    assert (values.tolist(), positions.tolist()) == ([[3, 3], [8, 5], [9, 7]], [[1, 3], [1, 2], [3, 1]])
    assert (greatest.tolist(), edges.tolist()) == ([3, 8, 9], [[[5, 8]]])
    with pytest.raises(TVMError, match=r"1 rows \{are\} too few"):
        model(x[:1], np.int32(0))
    with pytest.raises(TVMError, match=r"x.*\(x_dim0, 4\)"):
        model(x[:, :3], np.int32(0))


def sort_text(comparator, length, k):
    return f"""func.func @main(%x: tensor<2x{length}xf32>, %y: tensor<f32>) -> (tensor<2x{k}xf32>, tensor<2x{k}xi32>) {{
      %line = "mhlo.iota"() {{iota_dimension = 0 : i64}} : () -> tensor<{length}xi32>
      %iota = mhlo.broadcast_in_dim %line, dims = [1] : (tensor<{length}xi32>) -> tensor<2x{length}xi32>
      %s:2 = "mhlo.sort"(%x, %iota) ({{
      ^bb0(%a: tensor<f32>, %b: tensor<f32>, %i: tensor<i32>, %j: tensor<i32>):
        {comparator}
        mhlo.return %r : tensor<i1>
      }}) : (tensor<2x{length}xf32>, tensor<2x{length}xi32>) -> (tensor<2x{length}xf32>, tensor<2x{length}xi32>)
      %0 = stablehlo.slice %s#0 [0:2, 0:{k}] : (tensor<2x{length}xf32>) -> tensor<2x{k}xf32>
      %1 = stablehlo.slice %s#1 [0:2, 0:{k}] : (tensor<2x{length}xi32>) -> tensor<2x{k}xi32>
      return %0, %1 : tensor<2x{k}xf32>, tensor<2x{k}xi32>
    }}"""


TOTAL_ORDER = "%r = mhlo.compare GT, %a, %b, TOTALORDER : (tensor<f32>, tensor<f32>) -> tensor<i1>"
NEAREST = """%0 = mhlo.subtract %a, %y : tensor<f32>  %1 = mhlo.abs %0 : tensor<f32>
    %2 = mhlo.subtract %b, %y : tensor<f32>  %3 = mhlo.abs %2 : tensor<f32>
    %r = mhlo.compare LT, %1, %3 : (tensor<f32>, tensor<f32>) -> tensor<i1>"""
LAST_FIRST = "%r = mhlo.compare GT, %i, %j : (tensor<i32>, tensor<i32>) -> tensor<i1>"


def test_a_sort_in_the_total_order():
    ascending = np.float32([-np.nan, -np.inf, -1, -0.0, 0.0, 1e-45, np.inf, np.nan])
    shuffled = ascending[[[3, 0, 7, 4, 1, 6, 2, 5], [4, 3, 2, 1, 0, 5, 6, 7]]]
    assert_same(compiled(sort_text(TOTAL_ORDER, 8, 8))(shuffled, np.float32(0))[0], np.stack([ascending[::-1]] * 2))


@pytest.mark.parametrize(
    ("comparator", "key"),
    [(TOTAL_ORDER, np.negative), (NEAREST, lambda x: abs(x - 7)), (LAST_FIRST, lambda x: -np.indices(x.shape)[1])],
)
def test_a_sliced_sort_is_one_stable_top_k(comparator, key):
    text, x = sort_text(comparator, 200, 9), np.random.default_rng(0).integers(1, 30, (2, 200)).astype("float32")
    assert [call.attrs.k for call in calls(text, "sorting.by_comparator")] == [9]
    values, positions = compiled(text)(x, np.float32(7))
    assert positions.tolist() == np.argsort(key(x), kind="stable")[:, :9].tolist()
    assert_same(values, np.take_along_axis(x, positions, 1))


def test_a_reducer_that_does_not_commute_gets_the_elements_in_order():
    body = """%zero = stablehlo.constant dense<0> : tensor<i32>
    %r = stablehlo.reduce(%a init: %zero) across dimensions = [0] : (tensor<99xi32>, tensor<i32>) -> tensor<i32>
      reducer(%old: tensor<i32>, %new: tensor<i32>) {
        %unset = stablehlo.compare EQ, %old, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
        %first = "stablehlo.if"(%unset) ({ stablehlo.return %new : tensor<i32> },
          { stablehlo.return %old : tensor<i32> }) : (tensor<i1>) -> tensor<i32>
        stablehlo.return %first : tensor<i32>
      }"""
    assert compiled(function("99xi32", body, "i32"))(np.int32([0] * 37 + list(range(5, 67)))) == 5


@pytest.mark.parametrize(("dtype", "element"), [("int64", "i64"), ("uint64", "ui64"), ("int8", "i8")])
def test_extreme_start_indices_are_clamped(dtype, element):
    body = f"%r = stablehlo.dynamic_slice %a, %b, sizes = [2] : (tensor<300xf32>, tensor<{element}>) -> tensor<2xf32>"
    model, limits = compiled(function(f"300xf32 {element}", body, "2xf32")), np.iinfo(dtype)
    for start in limits.min, limits.max:
        assert model(np.arange(300, dtype="float32"), np.array(start, dtype))[0] == min(max(start, 0), 298)


def test_a_scatter_drops_a_window_that_is_partly_outside():
    body = """%r = "stablehlo.scatter"(%a, %b, %c) ({ ^bb0(%old: tensor<f32>, %new: tensor<f32>):
      %0 = stablehlo.subtract %old, %new : tensor<f32>  stablehlo.return %0 : tensor<f32>
    }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], scatter_dims_to_operand_dims = [0],
      index_vector_dim = 1>} : (tensor<4xf32>, tensor<2xi64>, tensor<2x3xf32>) -> tensor<4xf32>"""
    model = compiled(function("4xf32 2xi64 2x3xf32", body, "4xf32"))
    assert model(np.zeros(4, "float32"), np.int64([-2, 2]), X).tolist() == [0, 0, 0, 0]
    assert model(np.zeros(4, "float32"), np.int64([-1, 1]), X).tolist() == [0, *-X[1]]
    assert not model(np.zeros(4, "float32"), np.int64([2**63 - 1, -(2**63)]), X).any()


def test_sizes_that_values_decide():
    body = """%flat = stablehlo.dynamic_reshape %a, %b : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<?x?xf32>
    %zero = stablehlo.constant dense<0> : tensor<2xi32>  %one = stablehlo.constant dense<1> : tensor<2xi32>
    %part = stablehlo.real_dynamic_slice %flat, %zero, %b, %one
      : (tensor<?x?xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<?x?xf32>
    %r, %at = stablehlo.custom_call @stablehlo.dynamic_top_k(%part, %c)
      : (tensor<?x?xf32>, tensor<i32>) -> (tensor<?x?xf32>, tensor<?x?xi32>)"""
    model = compiled(function("2x3xf32 2xi32 i32", body, "?x?xf32"))
    assert model(X, np.int32([3, 2]), np.int32(1)).tolist() == [[5], [4], [6]]
    assert model(X, np.int32([1, 6]), np.int32(0)).shape == (1, 0)
    for sizes, k, message in ([4, 2], 1, "does not hold 6"), ([3, 2], 3, "k must lie"), ([3, 2], -1, "negative"):
        with pytest.raises(TVMError, match=message):
            model(X, np.int32(sizes), np.int32(k))


def test_a_loop_whose_state_grows():
    body = """%r = stablehlo.while(%s = %a) : tensor<?xf32> cond {
      %n = stablehlo.get_dimension_size %s, dim = 0 : (tensor<?xf32>) -> tensor<i32>
      %go = stablehlo.compare LT, %n, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %go : tensor<i1>
    } do {
      %t = stablehlo.concatenate %s, %a, dim = 0 : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
      stablehlo.return %t : tensor<?xf32>
    }"""
    assert compiled(function("?xf32 i32", body, "?xf32"))(X[0], np.int32(7)).tolist() == [1, 5, 2] * 3


def test_a_region_of_an_unsupported_type_is_refused():
    body = """%r = stablehlo.custom_call @ApproxTopK(%a, %a) {called_computations = [@before],
      mhlo.backend_config = {reduction_dim = 0}} : (tensor<3xf32>, tensor<3xf32>) -> tensor<1xf32>"""
    before = function("complex<f32> i1", "%r = stablehlo.not %b : tensor<i1>", "i1").replace("main", "before")
    with pytest.raises(TVMError, match="must be real scalars, got tensor<complex<f32>>"):
        imported(function("3xf32", body, "1xf32") + before)


def test_dynamic_operands_must_agree():
    model = compiled(function("?xf32 ?xf32", "%r = stablehlo.add %a, %b : tensor<?xf32>", "?xf32"))
    assert model(X[0], X[1]).tolist() == [5, 8, 8]
    with pytest.raises(TVMError, match="each operand must have the shape"):
        model(X[0], X[1, :1])


def test_a_composite_runs_its_decomposition_and_tuples_pass_through():
    text = """func.func @main(%p: tuple<tensor<3xf32>, tensor<3xf32>>) -> tuple<tensor<3xf32>> {
      %a = stablehlo.get_tuple_element %p[1] : (tuple<tensor<3xf32>, tensor<3xf32>>) -> tensor<3xf32>
      %b = stablehlo.composite "my.flip" %a {decomposition = @"flip impl"} : (tensor<3xf32>) -> tensor<3xf32>
      %r = stablehlo.tuple %b : tuple<tensor<3xf32>>
      return %r : tuple<tensor<3xf32>>
    }
    func.func private @"flip impl"(%a: tensor<3xf32>) -> tensor<3xf32> {
      %r = stablehlo.reverse %a, dims = [0] : tensor<3xf32>
      return %r : tensor<3xf32>
    }"""
    assert compiled(text)((X[0], X[1]))[0].tolist() == [6, 3, 4]


@pytest.mark.parametrize(
    ("body", "result", "expected"),
    [
        ('stablehlo.einsum %a, %a, config = "ik,jk->ij" : (T, T)', "2x2xf32", X @ X.T),
        ("stablehlo.broadcast %a, sizes = [2] : (T)", "2x2x3xf32", [X, X]),
        ("stablehlo.broadcast_in_dim %a, dims = [2, 0] : (T)", "3x1x2xf32", X.T[:, None]),
        ('"chlo.constant_like"(%a) {value = 0x7F800000 : f32} : (T)', "2x3xf32", X * np.inf),
        ("chlo.broadcast_add %a, %b {broadcast_dimensions = array<i64: 0>} : (T, V)", "2x3xf32", X + [[4], [9]]),
        (
            '"mhlo.batch_norm_inference"(%a, %b, %b, %b, %b) {epsilon = 0.0 : f32, feature_index = 0 : i64}'
            " : (T, V, V, V, V)",
            "2x3xf32",
            (X - [[4], [9]]) * [[2], [3]] + [[4], [9]],
        ),
        (
            '"mhlo.map"(%a, %a) ({ ^bb0(%p: tensor<f32>, %q: tensor<f32>): %0 = mhlo.power %p, %q : tensor<f32>'
            "  mhlo.return %0 : tensor<f32> }) : (T, T)",
            "2x3xf32",
            X**X,
        ),
    ],
)
def test_an_operation(body, result, expected):
    line = f"%r = {body} -> tensor<{result}>".replace("T", "tensor<2x3xf32>").replace("V", "tensor<2xf32>")
    np.testing.assert_allclose(compiled(function("2x3xf32 2xf32", line, result))(X, np.float32([4, 9])), expected, 1e-6)


def test_special_functions_in_double_precision():
    def run(name, x):
        return compiled(function("?xf64", f"%r = chlo.{name} %a : tensor<?xf64> -> tensor<?xf64>", "?xf64"))(x)

    x = np.linspace(-6.01, 26, 400)
    np.testing.assert_allclose(run("erfc", x), list(map(math.erfc, x)), rtol=1e-12)
    np.testing.assert_allclose(run("lgamma", x), list(map(math.lgamma, x)), rtol=1e-13, atol=1e-13)
    np.testing.assert_allclose(run("digamma", x + 1) - run("digamma", x), 1 / x, rtol=1e-11)
    y = np.concatenate([np.linspace(-1, 1, 201), 1 - np.logspace(-15, -1, 30), np.logspace(-300, -1, 30)])
    np.testing.assert_allclose(list(map(math.erf, run("erf_inv", y))), y, rtol=1e-14)
    np.testing.assert_allclose(list(map(math.erfc, run("erf_inv", y))), 1 - y, rtol=1e-12)
    edges = np.float64([np.inf, -np.inf, np.nan, 0, -3])
    np.testing.assert_allclose(run("erfc", edges[:4]), [0, 2, np.nan, 1], rtol=1e-14)
    np.testing.assert_array_equal(run("lgamma", edges), [np.inf, np.inf, np.nan, np.inf, np.inf])
    np.testing.assert_array_equal(run("erf_inv", edges), [np.nan, np.nan, np.nan, 0, np.nan])


def test_entry_picks_a_function(tmp_path):
    path = tmp_path / "two.mlir"
    parts = (
        function("f32", f"%r = stablehlo.{op} %a : tensor<f32>", "f32").replace("main", op) for op in ("abs", "fft")
    )
    path.write_text("".join(parts))
    assert tvmlite.compile(path, entry="abs")(np.float32(-2)) == 2
    with pytest.raises(TVMError, match="two.mlir.*choose one with entry: abs, fft"):
        tvmlite.compile(path)
    with pytest.raises(TVMError, match="'sin', but the module's functions are abs, fft"):
        tvmlite.compile(path, entry="sin")


def test_all_unsupported_operations_come_in_one_error():
    body = """%0 = stablehlo.cholesky %a, lower = true : tensor<2x2xf32>
%1 = iree_linalg_ext.sort dimension(0) {maps = [affine_map<(d) -> (d)>]}
   outs(%a : tensor<2x2xf32>) { ^bb0(%e: f32): linalg.yield %e : f32 } -> tensor<2x2xf32>
%2 = stablehlo.custom_call @mine(%1) : (tensor<2x2xf32>) -> tensor<2x2xf32>
%3 = stablehlo.constant dense<(1.0, 2.0)> : tensor<complex<f32>>
%r = "stablehlo.cholesky"(%2) : (tensor<2x2xf32>) -> tensor<2x2xf32>"""
    with pytest.raises(UnsupportedOperators) as caught:
        imported(function("2x2xf32", body, "2x2xf32"))
    assert caught.value.operators == {
        "iree_linalg_ext.sort": ["line 3, column 6"],
        "stablehlo.cholesky": ["line 2, column 6", "line 7, column 6"],
        "stablehlo.constant on tensor<complex<f32>>": ["line 6, column 6"],
        "stablehlo.custom_call @mine": ["line 5, column 6"],
    }


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("stablehlo.add %a : T", "the number of operands must be 2, got 1"),
        ("stablehlo.add %a, %b : T", r"each operand must have the shape \(2, 3\), got \(3\)"),
        ("stablehlo.popcnt %a : T", "not defined on float32"),
        ("stablehlo.transpose %a, dims = [1, 0] : (T) -> T", r"%r must have the shape \(2, 3\), got \(3, 2\)"),
        ("stablehlo.transpose %a, dims = [1, 1] : (T) -> T", "permutation must hold distinct axes below 2"),
        ("stablehlo.slice %a [0:2, 1:4] : (T) -> T", "axis 1 has no slice 1:4:1"),
        ("stablehlo.dot_general %a, %b, contracting_dims = [0] x [0] : T", "must be equal, got 2 and 3"),
        ("stablehlo.iota : T", "iota_dimension is missing"),
        ("call @absent(%a) : (T) -> T", "no function @absent"),
        ("call @main(%a, %b) : T", "may not call itself"),
    ],
)
def test_a_wrong_operation_is_named_with_its_place(body, message):
    with pytest.raises(TVMError, match=rf"^line 2, column 6: \w+\.\w+: .*{message}"):
        imported(function("2x3xf32 3xf32", "%r = " + body.replace("T", "tensor<2x3xf32>"), "2x3xf32"))


def call_chain(depth, width):
    def link(level):
        body = "".join(f"%{n} = call @f{level + 1}(%a) : tensor<f32>\n" for n in range(width * (level < depth)))
        return function("f32", body + "%r = stablehlo.abs %a : tensor<f32>", "f32").replace("main", f"f{level}")

    return "".join(map(link, range(depth + 1)))


def test_the_manual_lists_each_operation():
    page = (Path(__file__).parents[3] / "docs" / "stablehlo.md").read_text()
    listed = set(re.findall(r"`([@\w.]+)`", page.partition("## Operations")[2].partition("\n## ")[0]))
    for dialect, names in re.findall(r"(?m)^\| `(\w+)` \| (.*) \|$", page.partition("## After lowering")[2]):
        listed |= {f"{dialect}.{name}" for name in re.findall(r"`([\w.]+)`", names)}
    assert {name for name in (*CONVERTERS, *BRANCHES) if not name.startswith("chlo.broadcast_")} == listed


def test_calls_have_limits():
    imported(call_chain(63, 1), entry="f0")
    with pytest.raises(TVMError, match="nest more than 64 deep"):
        imported(call_chain(2000, 1), entry="f0")
    with pytest.raises(TVMError, match="250,000 operations"):
        imported(call_chain(50, 2), entry="f0")


def test_a_constant_like_must_fit_its_type():
    def text(value):
        body = f'%r = "chlo.constant_like"(%a) {{value = {value}}} : (tensor<2xi8>) -> tensor<2xi8>'
        return function("2xi8", body, "2xi8")

    assert compiled(text("-128 : i8"))(np.int8([0, 0])).tolist() == [-128, -128]
    for value in "300 : i8", "1.5 : f32":
        with pytest.raises(TVMError, match="expected a value of i8"):
            compiled(text(value))


def test_loops_nest_as_deep_as_regions_may():
    depth, state = 60, "tensor<i32>, tensor<i32>, tensor<i32>"
    body = f"%r{depth}:2 = stablehlo.optimization_barrier %b, %v{depth} : tensor<i32>, tensor<i32>"
    for d in reversed(range(depth)):
        body = f"""%r{d}:3 = stablehlo.while(%i{d} = %zero, %v{d + 1} = %v{d}, %n{d} = %b) : {state} cond {{
          %c{d} = stablehlo.compare LT, %i{d}, %n{d} : (tensor<i32>, tensor<i32>) -> tensor<i1>
          stablehlo.return %c{d} : tensor<i1>
        }} do {{ {body}
          %j{d} = stablehlo.add %i{d}, %b : tensor<i32>  %w{d} = stablehlo.add %r{d + 1}#1, %b : tensor<i32>
          stablehlo.return %j{d}, %w{d}, %n{d} : {state} }}"""
    start = "%zero = stablehlo.constant dense<0> : tensor<i32>  %v0 = stablehlo.negate %a : tensor<i32>"
    model = compiled(function("i32 i32", f"{start} {body} %r = stablehlo.negate %r0#1 : tensor<i32>", "i32"))
    assert model(np.int32(100), np.int32(1)) == 100 - depth

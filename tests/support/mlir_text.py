"""Helpers for tests that write MLIR by hand."""

import numpy as np

import tvmlite
from support.peers import require
from tvmlite._frontends.common.imported import Options
from tvmlite._frontends.stablehlo.entry import import_stablehlo
from tvmlite._graph.ir.nodes import is_operator_call
from tvmlite._graph.ir.traverse import graph_nodes
from tvmlite.ir import structural_equal


def imported(text, **options):
    return import_stablehlo(text if isinstance(text, bytes) else text.encode(), Options(**options)).module


def compiled(text, **options):
    return tvmlite.compile(imported(text, **options))


def calls(text, name):
    """Return the calls of one operator in the graph of `text`."""
    return [node for node in graph_nodes(imported(text)["main"]) if is_operator_call(node, name)]


def function(arguments, body, result):
    """Return a main that takes %a, %b and so on, of the tensor types `arguments`, and returns the tensor %r."""
    params = ", ".join(f"%{name}: tensor<{kind}>" for name, kind in zip("abcdefg", arguments.split()))
    return f"func.func @main({params}) -> tensor<{result}> {{\n{body}\nreturn %r : tensor<{result}>\n}}\n"


def main(params, body, **results):
    """Return a main that returns each of `results`: the name of a value, and its type."""
    names, kinds = ", ".join(f"%{name}" for name in results), ", ".join(results.values())
    return f"func.func @main({params}) -> ({kinds}) {{\n{body}\nreturn {names} : {kinds}\n}}\n"


def reprinted(text, generic):
    """Return `text` as MLIR itself prints it, once it has found it valid. jaxlib has each dialect but linalg."""
    ir = require("jaxlib.mlir.ir")
    with require("jax.interpreters.mlir").make_ir_context():
        return ir.Module.parse(text).operation.get_asm(print_generic_op_form=generic)


def assert_mlir_reads_the_same(text):
    for generic in False, True:
        assert structural_equal(imported(reprinted(text, generic))["main"], imported(text)["main"], True)


def assert_same(got, expected):
    """Assert equal values, dtypes and signs of zero."""
    np.testing.assert_array_equal(got, expected, strict=True)
    np.testing.assert_array_equal(np.signbit(got), np.signbit(expected))


# The generic forms and the spellings of 2022.
OLD_MODULE = r"""
!pair = type tuple<tensor<i32>, tensor<2x3xf32>>
module @old attributes {tf.versions = {producer = 987 : i32}} {
  func private @double(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
    %0 = mhlo.constant dense<2.000000e+00> : tensor<f32>
    %1 = chlo.broadcast_multiply %x, %0 {broadcast_dimensions = dense<> : tensor<0xi64>}
      : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
    return %1 : tensor<2x3xf32>
  }
  func @run(%view: !iree_input.buffer_view, %rows: tensor<2xi32>) -> (!iree_input.buffer_view, tensor<2xi1>)
      attributes {iree.abi = "{\22v\22:1}", iree.module.export} {
    %x = iree_input.cast.buffer_view_to_tensor %view : !iree_input.buffer_view -> tensor<2x3xf32>
    %zero = constant dense<0> : tensor<i32>
    %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
    %start = "mhlo.tuple"(%zero, %x) : (tensor<i32>, tensor<2x3xf32>) -> !pair
    %end = "mhlo.while"(%start) ({
    ^bb0(%s: !pair):  // no predecessors
      %i = "mhlo.get_tuple_element"(%s) {index = 0 : i32} : (!pair) -> tensor<i32>
      %go = "mhlo.compare"(%i, %one) {comparison_direction = "LE"} : (tensor<i32>, tensor<i32>) -> tensor<i1>
      "mhlo.return"(%go) : (tensor<i1>) -> ()
    }, {
    ^bb0(%s: !pair):
      %i = mhlo.get_tuple_element %s[0] : (!pair) -> tensor<i32>
      %v = mhlo.get_tuple_element %s[1] : (!pair) -> tensor<2x3xf32>
      %j = mhlo.add %i, %one : tensor<i32>
      %w = call @double(%v) : (tensor<2x3xf32>) -> tensor<2x3xf32>
      %t = mhlo.tuple %j, %w : !pair
      "mhlo.return"(%t) : (!pair) -> ()
    }) : (!pair) -> !pair
    %y = "mhlo.get_tuple_element"(%end) {index = 1 : i32} : (!pair) -> tensor<2x3xf32>
    %picked = "mhlo.gather"(%y, %rows) {dimension_numbers = #mhlo.gather<offset_dims = [1], collapsed_slice_dims = [0],
      start_index_map = [0], index_vector_dim = 1>, indices_are_sorted = false,
      slice_sizes = dense<[1, 3]> : tensor<2xi64>} : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<2x3xf32>
    %part = "mhlo.dynamic-slice"(%picked, %zero, %one) {slice_sizes = dense<2> : tensor<2xi64>}
      : (tensor<2x3xf32>, tensor<i32>, tensor<i32>) -> tensor<2x2xf32>
    %product = "mhlo.dot"(%part, %x) {precision_config = [#mhlo<"precision DEFAULT">, #mhlo<"precision DEFAULT">]}
      : (tensor<2x2xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
    %hit = "tf.InTopKV2"(%x, %rows, %one) {device = ""} : (tensor<2x3xf32>, tensor<2xi32>, tensor<i32>) -> tensor<2xi1>
    %out = iree_input.cast.tensor_to_buffer_view %product : tensor<2x3xf32> -> !iree_input.buffer_view
    return %out, %hit : !iree_input.buffer_view, tensor<2xi1>
  }
}
"""

# The pretty forms of today.
NEW_MODULE = """
#loc1 = loc("model.py":3:4 to :9)
module @new {
  func.func public @main(%x: tensor<?x4xf32> {jax.arg_info = "x"} loc(#loc1), %i: tensor<i32>)
      -> (tensor<?x2xf32> {jax.result_info = ""}, tensor<?x2xi32>, tensor<?xf32>, tensor<1x1x2xf32>) {
    %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?x4xf32>) -> tensor<i32>
    %two = stablehlo.constant dense<2> : tensor<i32>
    %ok = stablehlo.compare GE, %n, %two, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.custom_call @shape_assertion(%ok, %n) {error_message = "{0} rows {are} too few"}
      : (tensor<i1>, tensor<i32>) -> ()
    %top:2 = chlo.top_k(%x, k = 2) : tensor<?x4xf32> -> (tensor<?x2xf32>, tensor<?x2xi32>)
    %low = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %max = stablehlo.reduce(%x init: %low) applies stablehlo.maximum across dimensions = [1]
      : (tensor<?x4xf32>, tensor<f32>) -> tensor<?xf32> loc(callsite("f"(#loc1) at fused<"x">[#loc1, unknown]))
    %row = stablehlo.dynamic_slice %x, %i, %i, sizes = [1, 4]
      : (tensor<?x4xf32>, tensor<i32>, tensor<i32>) -> tensor<1x4xf32>
    %signal = stablehlo.broadcast_in_dim %row, dims = [0, 2] : (tensor<1x4xf32>) -> tensor<1x1x4xf32>
    %taps = stablehlo.constant dense<[[[1.0, -1.0]]]> : tensor<1x1x2xf32>
    %edges = stablehlo.convolution(%signal, %taps) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0],
      window = {stride = [2], pad = [[0, 0]], reverse = [true]} {feature_group_count = 1 : i64}
      : (tensor<1x1x4xf32>, tensor<1x1x2xf32>) -> tensor<1x1x2xf32>
    return %top#0, %top#1, %max, %edges : tensor<?x2xf32>, tensor<?x2xi32>, tensor<?xf32>, tensor<1x1x2xf32>
  } loc(#loc1)
} loc(unknown)
"""

# What is left once StableHLO is lowered: the first row of x times w whose sum is positive, or else zeros.
LOWERED_MODULE = """
#row = affine_map<(d0, d1) -> (d0)>
func.func @main(%x: tensor<?x4xf32>, %w: tensor<4x2xf32>) -> tensor<2xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.000000e+00 : f32
  %n = tensor.dim %x, %c0 : tensor<?x4xf32>
  %empty = tensor.empty(%n) : tensor<?x2xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x2xf32>) -> tensor<?x2xf32>
  %y = linalg.matmul ins(%x, %w : tensor<?x4xf32>, tensor<4x2xf32>) outs(%zeros : tensor<?x2xf32>) -> tensor<?x2xf32>
  %start = tensor.splat %zero[%n] : tensor<?xf32>
  %sums = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, #row],
      iterator_types = ["parallel", "reduction"]} ins(%y : tensor<?x2xf32>) outs(%start : tensor<?xf32>) {
  ^bb0(%in: f32, %out: f32):
    %0 = arith.addf %in, %out : f32
    linalg.yield %0 : f32
  } -> tensor<?xf32>
  cf.br ^next(%c0 : index)
^found:
  %row = tensor.extract_slice %y[%i, 0] [1, 2] [1, 1] : tensor<?x2xf32> to tensor<2xf32>
  return %row : tensor<2xf32>
^next(%i: index):
  %more = arith.cmpi slt, %i, %n : index
  cf.cond_br %more, ^look, ^none
^look:
  %sum = tensor.extract %sums[%i] : tensor<?xf32>
  %positive = arith.cmpf ogt, %sum, %zero : f32
  %j = arith.addi %i, %c1 : index
  cf.cond_br %positive, ^found, ^next(%j : index)
^none:
  %nothing = tensor.from_elements %zero, %zero : tensor<2xf32>
  return %nothing : tensor<2xf32>
}
"""

import numpy as np
import pytest
from support.onnx_models import assert_matches_runtime, floats, parse

import tvmlite


def test_only_the_taken_branch_runs_and_decides_the_size():
    model = parse("""(bool c, float[n] x, int64[1] i) => (float[] y) {
        y = If (c) <then_branch = t () => (float[] a) { a = Gather (x, i) },
                    else_branch = e () => (float[] b) { b = Concat <axis = 0> (x, x) }> }""")
    assert_matches_runtime(model, [True, floats(3), [2]], [False, floats(3), [99]])


def test_a_condition_on_known_sizes_may_choose_between_ranks():
    graph = """(float[n, m] x) => (float[] y) {
        s = Shape <start = 1> (x)  c = Equal (s, one)
        y = If (c) <then_branch = t () => (float[] a) { a = Squeeze (x, one) },
                    else_branch = e () => (float[] b) { b = Identity (x) }> }"""
    model = parse(graph, one=np.int64([1]))
    assert tvmlite.compile(model, shapes={"x": (None, 1)})(floats(3, 1)).shape == (3,)
    with pytest.raises(tvmlite.TVMError, match="If whose branches give different ranks"):
        tvmlite.compile(model)


def test_loop_carries_values_stacks_others_and_stops_early():
    graph = """(int64 trips, float[n] x) => (float[] last, float[] each) {
        step = Abs (x)
        last, each = Loop (trips, yes, x) <body = b (int64 i, bool c, float[] v) => (bool go, float[] w, float[] out) {
            w = Add (v, step)  out = Mul (w, w)  top = ReduceMax <keepdims = 0> (w)  go = Less (top, limit) }> }"""
    model = parse(graph, yes=np.bool_(True), limit=np.float32(20))
    assert_matches_runtime(model, [3, floats(4)], [1000, floats(2)])
    last, each = tvmlite.compile(model)(np.int64(0), floats(4))
    assert (last.tolist(), each.shape) == (floats(4).tolist(), (0, 4))


def test_a_carried_value_may_grow_in_nested_loops():
    model = parse("""(int64 trips, float[1] x) => (float[] y) {
        y = Loop (trips, "", x) <body = outer (int64 i, bool c, float[] v) => (bool d, float[] w) {
            d = Identity (c)
            w = Loop (i, "", v) <body = inner (int64 j, bool e, float[] p) => (bool f, float[] q) {
                f = Identity (e)  k = Cast <to = 1> (j)  more = Add (x, k)  q = Concat <axis = 0> (p, more) }> }> }""")
    assert_matches_runtime(model, [0, floats(1)], [4, floats(1)])


def test_scan_along_other_axes_and_backwards():
    options = "num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1], scan_output_axes = [-1]"
    model = parse(f"""(float[?] s, float[?, ?] x) => (float[] last, float[] each) {{
        last, each = Scan (s, x) <{options}, body = b (float[] v, float[] row) => (float[] w, float[] out) {{
            w = Add (v, row)  out = Neg (w) }}> }}""")
    assert_matches_runtime(model, [floats(3), floats(3, 5)], [floats(1), floats(1, 2)])


def test_a_long_loop_stacks_every_trip():
    model = parse("""(int64 trips) => (int64[] each) {
        each = Loop (trips, "") <body = b (int64 i, bool c) => (bool d, int64 out) {
            d = Identity (c)  out = Mul (i, i) }> }""")
    np.testing.assert_array_equal(tvmlite.compile(model)(np.int64(100_000)), np.arange(100_000) ** 2)

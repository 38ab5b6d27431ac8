import numpy as np
import pytest
from support.graphs import calls_of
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
    with pytest.raises(tvmlite.TVMError, match="Output whose rank or kind depends on the branch"):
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


RANGES = """(int64 trips, int64[n] lengths) => (int64[] rows) {
    rows = Loop (trips, "") <body = b (int64 i, bool c) => (bool d, int64[] row) {
        d = Identity (c)  end = Gather (lengths, i)  row = Range (zero, end, one) }> }"""


@pytest.mark.parametrize("lengths", [[1, 3, 2], [2, 1], [0, 1], [2, 2, 2, 2, 3], [2, 2, 2, 2, 2, 0]])
def test_rows_of_different_lengths_are_refused(lengths):
    model = tvmlite.compile(parse(RANGES, zero=np.int64(0), one=np.int64(1)))
    with pytest.raises(tvmlite.TVMError, match=rf"one shape on all trips, got \({lengths[0]},\) and then"):
        model(np.int64(len(lengths)), np.int64(lengths))
    assert model(np.int64(5), np.int64([2] * 5)).tolist() == [[0, 1]] * 5


def test_a_scan_refuses_rows_of_one_size_in_different_shapes():
    model = tvmlite.compile(
        parse("""(float[6] x, int64[n, 2] shapes) => (float[] y) {
        y = Scan (shapes) <num_scan_inputs = 1, body = b (int64[2] s) => (float[] row) { row = Reshape (x, s) }> }""")
    )
    assert model(floats(6), np.int64([[2, 3], [2, 3]])).tolist() == [floats(6).reshape(2, 3).tolist()] * 2
    with pytest.raises(tvmlite.TVMError, match="one shape on all trips"):
        model(floats(6), np.int64([[2, 3], [3, 2]]))


def test_no_trips_and_fewer_than_none():
    model = parse("""(int64 trips, bool go, float[2, 3] x) => (float[] last, float[] each) {
        last, each = Loop (trips, go, x) <body = b (int64 i, bool c, float[2, 3] v)
            => (bool d, float[2, 3] w, float[2, 3] out) { d = Identity (c)  w = Neg (v)  out = Abs (v) }> }""")
    x = floats(2, 3)
    assert_matches_runtime(model, [0, True, x], [-4, True, x], [3, False, x], [5, True, x])
    assert tvmlite.compile(parse(RANGES, zero=np.int64(0), one=np.int64(1)))(0, np.int64([])).shape == (0, 0)


def test_the_body_alone_may_end_a_loop():
    graph = """(float x) => (float y) {{
        y = Loop ("", "", x) <body = b (int64 i, bool c, float v) => (bool d, float w) {{
            w = Add (v, v)  d = {} }}> }}"""
    assert_matches_runtime(parse(graph.format("Less (w, limit)"), limit=np.float32(9)), [np.float32(1)])
    with pytest.raises(tvmlite.TVMError, match="would never end"):
        tvmlite.compile(parse(graph.format("Identity (c)")))


def test_scanned_inputs_must_have_one_length():
    model = parse("""(float[n] a, float[m] b) => (float[] y) {
        y = Scan (a, b) <num_scan_inputs = 2, body = s (float p, float q) => (float r) { r = Add (p, q) }> }""")
    assert_matches_runtime(model, [floats(3), floats(3)])
    for length in 2, 4:
        with pytest.raises(tvmlite.TVMError, match=f"one length, got 3 and {length}"):
            tvmlite.compile(model)(floats(3), floats(length))


@pytest.mark.parametrize("axis", [0, 1, -1, -3])
@pytest.mark.parametrize("direction", [0, 1])
def test_each_axis_and_direction_of_a_scan(axis, direction):
    options = f"""scan_input_axes = [{axis}, {axis}], scan_input_directions = [{direction}, 1],
        scan_output_axes = [{axis}, 2], scan_output_directions = [1, {direction}]"""
    model = parse(f"""(float[a, b, c] x) => (float[] y, float[] z) {{
        y, z = Scan (x, x) <num_scan_inputs = 2, {options}, body = s (float[] p, float[] q) => (float[] r, float[] t) {{
            r = Sub (p, q)  t = Neg (p) }}> }}""")
    assert_matches_runtime(model, [floats(2, 3, 4)])


@pytest.mark.parametrize(
    "update",
    [
        "w = ScatterND (v, at, row)",
        'place = Expand (at, width)  w = ScatterElements <reduction = "add"> (v, place, row)',
        """odd = Cast <to = 9> (i)  w = If (odd) <then_branch = t () => (float[] a) { a = ScatterND (v, at, row) },
                                                 else_branch = e () => (float[] b) { b = Identity (v) }>""",
    ],
)
def test_a_loop_updates_and_stacks_in_place(update):
    graph = f"""(int64 trips, float[n, 3] x) => (float[] last, float[] each) {{
        last, each = Loop (trips, "", x) <body = b (int64 i, bool c, float[] v) => (bool d, float[] w, float[] old) {{
            d = Identity (c)  at = Reshape (i, ones)  row = Add (first, first)  {update}  old = Gather (v, i) }}> }}"""
    model = parse(graph, ones=np.int64([1, 1]), width=np.int64([1, 3]), first=floats(1, 3))
    assert_matches_runtime(model, [64, floats(64, 3)])
    compiled = tvmlite.compile(model)
    assert calls_of(compiled, "copy", 64, floats(64, 3)) == 1
    assert calls_of(compiled, "make_room", 64, floats(64, 3)) <= 6


def test_a_recurrent_layer_stacks_in_place():
    graph = "(float[t, n, 2] x) => (float[] y) { y = GRU <hidden_size = 3> (x, w, r) }"
    model = parse(graph, w=floats(1, 9, 2), r=floats(1, 9, 3))
    assert_matches_runtime(model, [floats(40, 2, 2)])
    assert calls_of(tvmlite.compile(model), "copy", floats(40, 2, 2)) == 0


def test_nested_loops_that_each_change_a_size():
    depth = 25
    text = f"r{depth} = Concat <axis = 0> (v{depth}, x)"
    for d in reversed(range(depth)):
        text = f"""r{d} = Loop (trips, "", v{d}) <body = b (int64 i{d}, bool c{d}, float[] v{d + 1})
            => (bool d{d}, float[] r{d + 1}) {{ d{d} = Identity (c{d})  {text} }}>"""
    model = tvmlite.compile(parse(f"(int64 trips, float[1] v0, float[1] x) => (float[] r0) {{ {text} }}"))
    assert model(1, np.float32([1]), np.float32([2])).tolist() == [1, 2]

"""Sequences whose lengths and positions only a run decides."""

import numpy as np
import pytest
from support.onnx_models import assert_matches_runtime, floats, parse

import tvmlite

NUMBERS = {"yes": True, "zero": 0, "one": 1, "axis": np.int64([0])}


def looping(body, rest, start="SequenceEmpty<dtype = 1>()"):
    """Return a model whose loop makes `g` of `h`, and `after` of the sequence `before`, which ends as `all`."""
    text = f"""(float[n, 2] x, int64 count) => (y) {{
        first = {start}
        last, all = Loop(count, yes, x, first) <body = b(int64 i, bool go, float[] h, seq(float[]) before)
            => (bool on, float[] g, seq(float[]) after) {{ on = Identity(go)  {body} }}>
        {rest} }}"""
    return parse(text, **NUMBERS)


APPEND, GROW = "g = Sin(h)  after = SequenceInsert(before, g)", "g = Concat<axis = 0>(h, x)"
JOIN = "y = ConcatFromSequence<axis = 0>(all)"


@pytest.mark.parametrize("axis, new_axis", [(0, 0), (-1, 0), (0, 1), (1, 1), (-1, 1)])
def test_a_loop_appends(axis, new_axis):
    model = looping(APPEND, f"y = ConcatFromSequence<axis = {axis}, new_axis = {new_axis}>(all)")
    assert_matches_runtime(model, [floats(3, 2), 9], [floats(1, 2), 1], [floats(0, 2), 2])


@pytest.mark.parametrize(
    "body",
    [
        f"{GROW}  after = SequenceInsert(before, g)",
        f"{GROW}  after = SequenceInsert(before, g, one)",
        f"{GROW}  longer = SequenceInsert(before, g)  after = SequenceErase(longer, zero)",
        f"{GROW}  less = SequenceErase(before)  more = SequenceInsert(less, h)  after = SequenceInsert(more, g, i)",
        "old = SequenceAt(before, i)  g = Cos(old)  gx = Concat<axis = 0>(g, x)  after = SequenceInsert(before, gx)",
        "g = Sin(h)  old = SequenceAt(before, one)  after = SequenceConstruct(old, g)",
        """g = Sin(h)  late = Greater(i, one)
        after = If(late) <then_branch = t() => (a) { a = SequenceInsert(before, g) },
            else_branch = e() => (b) { b = Identity(before) }>""",
        """g = Sin(h)  after = Loop(i, yes, before) <body = c(int64 j, bool more, seq(float[]) p) => (bool again, q) {
            again = Identity(more)  q = SequenceInsert(p, g) }>""",
    ],
)
def test_a_loop_changes_a_sequence(body):
    model = looping(body, JOIN, "SequenceConstruct(x, x)")
    assert_matches_runtime(model, [floats(3, 2), 5], [floats(1, 2), 0])


def test_appending_copies_only_when_the_room_doubles():
    profile = tvmlite.compile(looping(APPEND, JOIN)).profile(floats(3, 2), 5000)
    assert sum(kernel.calls for kernel in profile.kernels if "copy" in kernel.name or "room" in kernel.name) < 40


@pytest.mark.parametrize("split, keepdims", [("", 0), ("", 1), (", each", 1), (", lengths", 1)])
def test_a_split_into_as_many_parts_as_a_run_decides(split, keepdims):
    text = f"""(float[2, n] x, int64 each, int64[k] lengths) => (y, z, count) {{
        parts = SplitToSequence<axis = 1, keepdims = {keepdims}>(x{split})
        mapped = SequenceMap(parts, parts, x) <body = b(float[] p, float[] q, float[] r) => (float[] s) {{
            m = ReduceMax<keepdims = 0>(r)  s = Sum(p, q, m) }}>
        y = ConcatFromSequence<axis = -1>(mapped)  z = SequenceAt(parts, each)  count = SequenceLength(parts) }}"""
    assert_matches_runtime(parse(text), [floats(2, 7), 2, [1, 2, 4]], [floats(2, 2), 1, [1, 1]])


def test_the_branches_of_an_if_give_sequences():
    text = """(bool c, float[n] x, int64 i) => (y) {
        s = If(c) <then_branch = t() => (a) { e = Exp(x)  w = Concat<axis = 0>(x, e)  a = SequenceConstruct(e, w) },
                   else_branch = e() => (b) { b = SequenceConstruct(x) }>
        y = SequenceAt(s, i) }"""
    assert_matches_runtime(parse(text), [True, floats(3), -1], [True, floats(3), 0], [False, floats(3), -1])
    with pytest.raises(tvmlite.TVMError, match="position 1 is out of range for a sequence of 1"):
        tvmlite.compile(parse(text))(False, floats(3), 1)


@pytest.mark.parametrize("count, message", [(0, "sequence of 0"), (2, "must agree .* got the sizes 6 and 9")])
def test_what_cannot_be_joined_is_refused(count, message):
    model = looping(f"{GROW}  after = SequenceInsert(before, g)", "y = ConcatFromSequence<axis = 1>(all)")
    with pytest.raises(tvmlite.TVMError, match=message):
        tvmlite.compile(model)(floats(3, 2), count)


@pytest.mark.parametrize("length", ["3", "n"])
def test_torch_unbinds_with_a_split_of_one(length):
    text = f"""(float[2, {length}] x) => (y) {{
        parts = SplitToSequence<axis = 1, keepdims = 0>(x, one)  y = ConcatFromSequence<axis = 0>(parts) }}"""
    assert_matches_runtime(parse(text, one=1), [floats(2, 3)])

"""Ifs whose branches differ in rank, or do not both fit."""

import numpy as np
import pytest
from support.onnx_models import assert_matches_runtime, assert_same, floats, parse, session
from support.peers import data_file

import tvmlite

ONE, LAST = np.int64([1]), np.int64([-1])


def squeezed(result, x):
    """Return what torch writes for `x.squeeze(-1)`."""
    return f"""{result}_n = Shape<start = -1>({x})  {result}_is = Equal({result}_n, one)
        {result} = If({result}_is) <then_branch = t() => (p) {{ p = Squeeze({x}, last) }},
                                    else_branch = e() => (q) {{ q = Identity({x}) }}>"""


def of_x(nodes, outputs="y", **weights):
    return parse(f"(float[n, 4, t] x) => ({outputs}) {{ {nodes} }}", one=ONE, last=LAST, **weights)


@pytest.mark.parametrize(
    "rest",
    [
        "r = Relu(s)  y = Flatten(r)",
        "r = Softmax<axis = -1>(s)  m = ReduceMax<keepdims = 0>(r)  y = Mul(x, m)",
        "sizes = Shape(s)  k = ConstantOfShape(sizes)  e = Exp(k)  y = Reshape(e, last)",
        squeezed("u", "s") + squeezed("v", "x") + "w = Mul(s, v)  a = Flatten(w)  b = Flatten(u)  y = Add(a, b)",
    ],
)
def test_both_ranks_go_on_until_they_agree(rest):
    assert_matches_runtime(of_x(squeezed("s", "x") + rest), [floats(2, 4, 1)], [floats(2, 4, 3)])


def test_a_rank_that_does_not_fit_fails_only_when_it_comes():
    model = of_x(squeezed("s", "x") + "y = Conv(s, w)", w=floats(3, 4, 1))
    assert_matches_runtime(model, [floats(2, 4, 2)])
    with pytest.raises(tvmlite.TVMError, match="branch that cannot work: Conv node giving 'y'"):
        tvmlite.compile(model)(floats(2, 4, 1))


def test_an_output_has_the_rank_that_it_declares():
    model = of_x(squeezed("y", "x"), "float[n, 4, t] y")
    assert_matches_runtime(model, [floats(2, 4, 2)])
    with pytest.raises(tvmlite.TVMError, match="declared rank 3, got 2"):
        tvmlite.compile(model)(floats(2, 4, 1))


def test_a_branch_that_does_not_fit_fails_only_if_it_is_taken():
    text = """(bool c, float[1, 4] x) => (y) {
        y = If(c) <then_branch = a() => (p) { p = MatMul(x, u) }, else_branch = b() => (q) { q = MatMul(x, v) }> }"""
    x, fitting, other = floats(1, 4), floats(4, 3), floats(2, 3)
    for taken, (u, v) in (True, (fitting, other)), (False, (other, fitting)):
        model = tvmlite.compile(parse(text, u=u, v=v))
        assert_same(model(taken, x), [x @ fitting])
        with pytest.raises(tvmlite.TVMError, match="branch that cannot work: MatMul node"):
            model(not taken, x)
    with pytest.raises(tvmlite.TVMError, match="MatMul node giving 'p'"):
        tvmlite.compile(parse(text, u=other, v=other))


@pytest.mark.parametrize("node, message", [("Relu(nothing)", "gives the value 'nothing'"), ("Add(x)", "number of")])
def test_a_malformed_branch_is_refused_at_once(node, message):
    branches = f"then_branch = a() => (p) {{ p = {node} }}, else_branch = b() => (q) {{ q = Relu(x) }}"
    with pytest.raises(tvmlite.TVMError, match=message):
        tvmlite.compile(parse(f"(bool c, float[2] x) => (y) {{ y = If(c) <{branches}> }}"))


def test_many_forks_in_a_row_take_linear_time():
    layers = [squeezed(f"s{n}", f"h{n}") + f"m{n} = ReduceMean(s{n})  f{n} = Flatten(m{n})" for n in range(30)]
    nodes = " ".join(f"{layer}  h{n + 1} = Add(x, f{n})" for n, layer in enumerate(layers))
    assert_matches_runtime(of_x(f"h0 = Identity(x) {nodes}", "h30"), [floats(2, 4, 1)], [floats(2, 4, 2)])


def test_a_fork_inside_a_loop():
    body = squeezed("s", "h") + "f = Flatten(s)  r = Reshape(f, sizes)  g = Sin(r)"
    nodes = f'sizes = Shape(x)  y = Loop(three, "", x) <body = b(i, bool go, h) => (go, g) {{ {body} }}>'
    model = tvmlite.compile(of_x(nodes, three=3))
    for x in floats(2, 4, 1), floats(2, 4, 3):
        assert_same(model(x), [np.sin(np.sin(np.sin(x)))])


@pytest.mark.parametrize("shapes", [None, {"input": (1, 576)}])
def test_a_voice_detector(shapes):
    path = data_file("onnx/silero_vad.onnx")
    feeds = {"input": floats(1, 576) / 5, "state": floats(2, 1, 128) / 5, "sr": np.array(16000)}
    assert_same(tvmlite.compile(path, shapes=shapes)(**feeds), session(path).run(None, feeds), atol=1e-4)

import pickle

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.onnx_models import assert_matches_runtime, floats, parse

import tvmlite
from tvmlite import TVMError, relay, te, tir
from tvmlite._frontends.source import import_source
from tvmlite._graph.ir.nodes import is_operator_call
from tvmlite._graph.ir.traverse import graph_nodes

FUNCTION = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'


def operators_of(model):
    return [node.op.name for node in graph_nodes(import_source(model).module["main"]) if is_operator_call(node)]


def test_shape_arithmetic_leaves_nothing_to_run():
    graph = """(float[batch, length, 12] x) => (float[] y) {
        s = Shape (x)  b = Gather (s, zero)  l = Gather (s, one)  rows = Mul (b, l)  r = Unsqueeze (rows, axis)
        t = Concat <axis = 0> (r, rest)  y = Reshape (x, t) }"""
    model = parse(graph, zero=np.int64(0), one=np.int64(-2), axis=np.int64([0]), rest=np.int64([3, -1]))
    assert operators_of(model) == ["reshape"]
    assert_matches_runtime(model, [floats(2, 3, 12)], [floats(1, 1, 12)])


def test_layers_that_exporters_spell_out_become_one_operator_each():
    graph = """(float[n, 8] x) => (float[] y) {
        m = ReduceMean <axes = [-1]> (x)  d = Sub (x, m)  p = Pow (d, two)  v = ReduceMean <axes = [-1]> (p)
        e = Add (v, tiny)  s = Sqrt (e)  q = Div (d, s)  g = Mul (q, gamma)  h = Add (g, gamma)
        a = Div (h, root)  f = Erf (a)  o = Add (f, one)  k = Mul (h, o)  y = Mul (k, half) }"""
    numbers = {"two": 2, "tiny": 1e-5, "root": 2**0.5, "one": 1, "half": 0.5}
    weights = {"gamma": floats(8), **{name: np.float32(value) for name, value in numbers.items()}}
    assert operators_of(parse(graph, 11, **weights)) == ["nn.layer_norm", "nn.gelu"]
    assert_matches_runtime(parse(graph, 11, **weights), [floats(3, 8)])
    # Near misses stay as they are.
    lookalike = parse(graph.replace("axes = [-1]> (p)", "axes = [0]> (p)"), 11, **weights | {"root": np.float32(1.4)})
    assert not {"nn.layer_norm", "nn.gelu"} & set(operators_of(lookalike))


def test_functions_of_the_model_expand_with_their_attributes():
    functions = f"""{FUNCTION} leak <slope: float = 0.5> (a) => (b) {{ b = LeakyRelu <alpha: float = @slope> (a) }}
                    {FUNCTION} twice <s> (a) => (b) {{ t = local.leak <slope: float = @s> (a)  b = local.leak (t) }}"""
    model = parse("(float[2] x) => (float[] y) { y = local.twice <s = 0.25> (x) }", functions=functions)
    assert tvmlite.compile(model)(np.float32([-8, 3])).tolist() == [-1, 3]


def test_a_function_that_calls_itself_is_refused():
    functions = f"{FUNCTION} f (a) => (b) {{ b = local.f (a) }}"
    with pytest.raises(TVMError, match="a function calls itself"):
        import_source(parse("(float[2] x) => (float[] y) { y = local.f (x) }", functions=functions))


def test_nodes_may_come_in_any_order_and_in_long_chains():
    model = parse("(float[2] v0) => (float[] v3000) { }")
    model.graph.node.extend(onnx.helper.make_node("Neg", [f"v{n}"], [f"v{n + 1}"]) for n in reversed(range(3000)))
    assert operators_of(model) == ["negative"] * 3000


def test_all_unsupported_operators_are_listed_with_their_nodes():
    graph = """(float[2, 2] x, bool c) => (float[] y, float[] z) {
        [first] a = Det (x)  [second] b = com.example.Magic (a)  [third] d = Det (b)  [narrow] z = Cast <to = 17> (x)
        y = If (c) <then_branch = t () => (float[] p) { [inner] p = ImageDecoder (d) },
                    else_branch = e () => (float[] q) { q = Identity (d) }> }"""
    with pytest.raises(TVMError) as caught:
        tvmlite.compile(parse(graph))
    assert str(pickle.loads(pickle.dumps(caught.value))).splitlines() == [
        "the model uses 4 unsupported operators:",
        "  Cast on float8e4m3fn: node 'narrow'",
        "  Det: node 'first', node 'third'",
        "  ImageDecoder: node 'inner'",
        "  com.example.Magic: node 'second'",
    ]


@pytest.mark.parametrize(
    ("body", "opset", "message"),
    [
        ("y = Relu (nothing)", 18, "gives the value 'nothing'"),
        ("a = Relu (y)  y = Relu (a)", 18, "cycle"),
        ("y = Relu (x)  y = Neg (x)", 18, "two nodes give the value 'y'"),
        ("[n] y = Add (x)", 18, "Add node 'n': the number of inputs must be 2, got 1"),
        ("y, z = Relu (x)", 18, "number of outputs must be 1, got 2"),
        ("y = Relu <alpha = 1.0> (x)", 18, "got 'alpha'"),
        ("y = Softmax <axis = 1.0> (x)", 18, "'axis' must be of type INT, got FLOAT"),
        ("y = Softmax <axis = 5> (x)", 18, "axis 5 is out of range"),
        ('y = Concat <axis = 0> (x, "")', 18, "input 1 is missing"),
        ("y = Concat (x, x)", 18, "'axis' is missing"),
        ("[n] y = MatMul (x, x)", 18, "MatMul node 'n': .*3 and 2"),
        ("y = Add (x, x)", 6, "Add of opset 6, older than 7"),
        ("y = Relu (x)", 999, "opset 999"),
    ],
)
def test_faulty_graphs_are_named(body, opset, message):
    with pytest.raises(TVMError, match=message):
        tvmlite.compile(parse(f"(float[2, 3] x) => (float[] y) {{ {body} }}", opset))


@pytest.mark.parametrize("index", [5, -6])
def test_an_index_out_of_range_is_an_error(index):
    model = tvmlite.compile(parse("(float[5] x, int64[1] i) => (float[] y) { y = Gather (x, i) }"))
    with pytest.raises(TVMError, match=str(index)):
        model(floats(5), np.int64([index]))


def test_squeeze_without_axes_refuses_a_size_that_would_change_the_rank():
    model = tvmlite.compile(parse("(float[n, 1, 3] x) => (float[] y) { y = Squeeze (x) }"))
    assert model(floats(2, 1, 3)).shape == (2, 3)
    with pytest.raises(TVMError, match="compile with fixed shapes"):
        model(floats(1, 1, 3))


LAYER = parse(
    "(float[n, 3] x) => (float[] y) { p = MatMul (x, w)  y = Reshape (p, s) }", w=floats(3, 2), s=np.int64([-1])
)


@pytest.mark.parametrize("freeze_params", [True, False])
def test_from_onnx(freeze_params):
    mod, params = relay.frontend.from_onnx(LAYER, {"x": (4, 3)}, freeze_params=freeze_params)
    assert [param.name_hint for param in mod["main"].params] == ["x", *params] == ["x", "w"][: 2 - freeze_params]
    result = relay.create_executor("graph", mod, params=params).evaluate()(floats(4, 3))
    np.testing.assert_allclose(result.numpy(), (floats(4, 3) @ floats(3, 2)).ravel(), rtol=1e-5)


def test_params_bind_inputs_and_replace_initializers():
    model = tvmlite.compile(LAYER, {"x": np.ones((1, 3), "float32"), "w": np.ones((3, 2), "float32")})
    assert model().tolist() == [3, 3]
    with pytest.raises(TVMError, match="'v', which is neither"):
        tvmlite.compile(LAYER, {"v": floats(3, 2)})
    with pytest.raises(TVMError, match=r"\(2, 2\).* for 'w'"):
        tvmlite.compile(LAYER, {"w": floats(2, 2)})


CONVOLUTIONAL = parse(
    """(float[n, 2, 5, 5] x) => (float[] y) {
        c = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (x, w)  p = MaxPool <kernel_shape = [2, 2]> (c)
        s = Slice (p, i, j)  t = Transpose <perm = [0, 2, 3, 1]> (s)
        r = Reshape (t, k)  y = Softmax <axis = 1> (r) }""",
    w=floats(1, 2, 1, 1),
    i=np.int64([0]),
    j=np.int64([1]),
    k=np.int64([0, -1]),
).SerializeToString()


@settings(max_examples=300)
@given(st.dictionaries(st.integers(0, len(CONVOLUTIONAL) - 1), st.integers(0, 255), min_size=1, max_size=2))
def test_a_damaged_file_imports_or_raises_our_error(tmp_path, changes):
    path = tmp_path / "damaged.onnx"
    path.write_bytes(bytes(changes.get(place, byte) for place, byte in enumerate(CONVOLUTIONAL)))
    try:
        assert "main" in import_source(path).module
    except TVMError as error:
        assert "damaged.onnx" in str(error)


@pytest.mark.parametrize("rows", [relay.Any(), te.var("rows"), te.size_var("rows")])
def test_from_onnx_takes_the_sizes_of_tvm(rows):
    model = parse("(float[n, m] x) => (float[] y) { y = Neg (x) }")
    mod, _ = relay.frontend.from_onnx(model, {"x": (rows, tir.IntImm("int32", 3))})
    np.testing.assert_array_equal(tvmlite.compile(mod)(floats(5, 3)), -floats(5, 3))


@pytest.mark.parametrize(("opset", "message"), [("13", "must be an integer"), (999, "opset 999")])
def test_from_onnx_checks_the_opset(opset, message):
    with pytest.raises(TVMError, match=message):
        relay.frontend.from_onnx(LAYER, opset=opset)

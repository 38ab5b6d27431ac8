"""ONNX Runtime's own operators, against ONNX Runtime."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi._pybind_state import get_all_operator_schema
from support.onnx_models import assert_matches_runtime, assert_same, floats, parse, session

import tvmlite
from tvmlite._frontends.onnx.table import EXTENSIONS


@pytest.mark.parametrize("name", EXTENSIONS)
def test_a_declaration_agrees_with_onnx_runtime(name):
    domain, _, operator = name.rpartition(".")
    versions = [schema for schema in get_all_operator_schema() if (schema.domain, schema.name) == (domain, operator)]
    theirs, ours = min(versions, key=lambda schema: schema.since_version), EXTENSIONS[name].schema
    assert ours.standard.max_input <= theirs.max_input
    for key, attribute in ours.standard.attributes.items():
        assert attribute.type.name == theirs.attributes[key].type.name
        default = onnx.AttributeProto.FromString(theirs.attributes[key]._default_value)
        if default.type:
            assert onnx.helper.get_attribute_value(ours.defaults[key]) == onnx.helper.get_attribute_value(default)


@pytest.mark.parametrize(
    "call", ["com.microsoft.BiasGelu(x, a)", "LayerNormalization(x, a, a)", "SimplifiedLayerNormalization(x, a)"]
)
def test_an_operator_without_a_standard_schema(call):
    model = parse(f"(float[n, 3, 8] x) => (float[n, 3, 8] y) {{ y = {call} }}", 14, a=floats(8))
    assert_matches_runtime(model, [floats(2, 3, 8)])


@pytest.mark.parametrize(
    "call, message",
    [
        ("com.microsoft.BiasGelu(x)", "number of inputs must be 2, got 1"),
        ("com.microsoft.BiasGelu<alpha = 1.0>(x, x)", "got 'alpha'"),
        ("SimplifiedLayerNormalization<axis = 1.0>(x, x)", "'axis' must be of type INT"),
        ("com.microsoft.MurmurHash3(x)", "com.microsoft.MurmurHash3: node"),
        ("com.microsoft.nchwc.ReorderInput(x)", "nchwc.ReorderInput .*ORT_ENABLE_EXTENDED"),
    ],
)
def test_a_bad_node_is_refused(call, message):
    with pytest.raises(tvmlite.TVMError, match=message):
        tvmlite.compile(parse(f"(float[8] x) => (float[8] y) {{ y = {call} }}"))


def check_node(call, outputs="y", **inputs):
    """Compare one node of com.microsoft with ONNX Runtime. All its inputs are inputs of the model."""
    kinds = {"float32": "float", "float16": "float16", "int32": "int32"}
    declared = ", ".join(f"{kinds[x.dtype.name]}{list(x.shape)} {name}" for name, x in inputs.items())
    named = ", ".join(name for name in outputs.split(", ") if name != '""')
    model = parse(f"({declared}) => ({named}) {{ {outputs} = com.microsoft.{call} }}")
    tolerance = 1e-2 if any(x.dtype == "float16" for x in inputs.values()) else 1e-4
    assert_matches_runtime(model, list(inputs.values()), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    "activation",
    [
        *(f'activation = "{name}"' for name in ("Relu", "Tanh", "Sigmoid")),
        'activation = "LeakyRelu", activation_params = [0.2]',
        'activation = "Clip", activation_params = [-0.5, 2.0]',
        'activation = "HardSigmoid", activation_params = [0.3, 0.4]',
        "group = 1",
    ],
)
def test_fused_conv(activation):
    call = f"FusedConv<{activation}, pads = [1, 0, 1, 2], strides = [1, 2]>(x, w, b, z)"
    check_node(call, x=floats(2, 3, 5, 5), w=floats(4, 3, 3, 3), b=floats(4), z=floats(2, 4, 5, 3))


@pytest.mark.parametrize(
    "activation",
    [
        *(f'"{name}"' for name in ("Relu", "Softplus", "Softsign")),
        *(f'"{name}", activation_alpha = 0.3' for name in ("Elu", "LeakyRelu", "ThresholdedRelu")),
        '"HardSigmoid", activation_alpha = 0.3, activation_beta = 0.6',
        '"Selu", activation_alpha = 0.3, activation_gamma = 1.5',
    ],
)
def test_fused_gemm(activation):
    call = f"FusedGemm<activation = {activation}, alpha = 0.5, beta = 2.0, transA = 1>(a, b, c)"
    check_node(call, a=floats(4, 3), b=floats(4, 5), c=floats(5))


@pytest.mark.parametrize("flags", list(itertools.product([0, 1], repeat=4)))
def test_fused_matmul(flags):
    options = "transA = {}, transB = {}, transBatchA = {}, transBatchB = {}".format(*flags)
    check_node(f"FusedMatMul<alpha = 0.5, {options}>(a, b)", a=floats(3, 3, 3, 3), b=floats(81).reshape(3, 3, 3, 3))


def test_fused_matmul_does_not_transpose_a_vector():
    check_node("FusedMatMul<transA = 1, transB = 1>(a, b)", a=floats(4), b=floats(2, 3, 4))


@pytest.mark.parametrize(
    "call", ["Gelu(x)", "FastGelu(x)", "FastGelu(x, b)", "QuickGelu(x)", "QuickGelu<alpha = 1.0>(x)"]
)
def test_gelus(call):
    check_node(call, x=floats(3, 8) * 3, b=floats(8))


@pytest.mark.parametrize("element", ["float32", "float16"])
@pytest.mark.parametrize(
    "call",
    [
        "SkipLayerNormalization(x, s, g)",
        "SkipLayerNormalization<epsilon = 0.1>(x, s, g, b, c)",
        'SkipLayerNormalization(x, x, g, "", c)',
        "SkipSimplifiedLayerNormalization(x, x, g)",
        "SkipSimplifiedLayerNormalization<epsilon = 0.1>(x, s, g, c)",
    ],
)
def test_skip_normalizations(call, element):
    inputs = {"x": floats(2, 3, 8), "s": floats(3, 8), "g": floats(8), "b": floats(9)[1:], "c": floats(10)[2:]}
    check_node(call, 'y, "", "", total', **{name: x.astype(element) for name, x in inputs.items()})


@pytest.mark.parametrize("kind", ["", "Simplified"])
def test_the_statistics_of_skip_normalizations(kind):
    call = f"Skip{kind}LayerNormalization(x, x, g)"
    check_node(call, "y, mean, factor", x=floats(2, 3, 8), g=floats(8))


@pytest.mark.parametrize("rest", ['"", w, p, "", g, g', "kinds, w, p, s, g, g, mask", 'kinds, w, p, s, g, g, "", at'])
def test_embed_layer_normalization(rest):
    ids, mask = np.int32([[1, 5, 2], [0, 6, 6]]), np.int32([[1, 1, 0], [1, 0, 0]])
    tables = {"w": floats(7, 8), "p": floats(5, 8), "s": floats(2, 8), "g": floats(8)}
    numbers = {"ids": ids, "kinds": 1 - mask, "mask": mask, "at": np.int32([[4, 0, 2]])}
    check_node(f"EmbedLayerNormalization(ids, {rest})", "y, lengths, total", **numbers, **tables)


def test_what_the_optimizer_writes_gives_the_original_results(tmp_path):
    text = """(float[n, 3, 6, 6] x) => (float[n, 5] y) {
        c = Conv(x, k)  r = HardSigmoid(c)  f = Flatten(r)  g = Gemm(f, w)  e = Elu(g)  s = Sigmoid(e)  q = Mul(e, s)
        t = Transpose(v)  p = MatMul(q, t)  y = Div(p, two) }"""
    model = parse(text, k=floats(2, 3, 3, 3), w=floats(32, 4), v=floats(5, 4), two=np.float32(2))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    assert sum(node.domain == "com.microsoft" for node in onnx.load(tmp_path / "fused.onnx").graph.node) >= 3
    x = floats(2, 3, 6, 6)
    assert_same(tvmlite.compile(tmp_path / "fused.onnx")(x), session(model).run(None, {"x": x}))

"""ONNX Runtime's own operators, against ONNX Runtime."""

import onnx
import pytest
from onnxruntime.capi._pybind_state import get_all_operator_schema
from support.onnx_models import assert_matches_runtime, floats, parse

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

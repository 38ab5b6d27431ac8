"""Tensors inside a model, which the user names as its outputs."""

import numpy as np
import pytest
from support import tflite_models
from support.onnx_models import floats, parse
from support.tflite_cases import residual_network

import tvmlite
from tvmlite import TVMError, relay

X, W = floats(3, 4), floats(4, 5)
NETWORK = parse(
    """(float[n, 4] x, bool flag) => (float[] label) {
        product = MatMul (x, w)
        hidden_relu = Relu (product)
        chosen = If (flag) <then_branch = a () => (float[] inner) { inner = Neg (hidden_relu) },
                            else_branch = b () => (float[] other) { other = Abs (product) }>
        label = local.Unknown (chosen)
    }""",
    w=W,
)


def test_any_value_of_an_onnx_graph_may_be_an_output_and_what_follows_is_left_out():
    expected = {"chosen": -np.maximum(X @ W, 0), "w": W, "product": X @ W, "x": X}
    results = tvmlite.compile(NETWORK, outputs=list(expected)).run(X, True)
    assert list(results) == list(expected)
    for name, result in results.items():
        np.testing.assert_allclose(result, expected[name], atol=1e-5)
    np.testing.assert_allclose(tvmlite.compile(NETWORK, outputs=["product"])(X, True), X @ W, atol=1e-5)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (["prodcut"], "'prodcut', which is not a tensor of the model; the nearest are 'product'"),
        (["ReLU"], "the nearest are 'hidden_relu'"),
        (["zzz"], "it has 'product', 'hidden_relu'"),
        (["inner"], "only inside a branch"),
        (["label"], "local.Unknown"),
        ("product", "must be a list"),
        ([0], "must be a list"),
        ([], "one or more"),
        (["x", "x"], "each once"),
    ],
)
def test_faulty_outputs_are_named(outputs, message):
    with pytest.raises(TVMError, match=message):
        tvmlite.compile(NETWORK, outputs=outputs)


def test_a_tflite_tensor_is_what_tflite_micro_gives_for_it():
    model = residual_network("int8")
    model.add("NO_SUCH_OPERATOR", model.outputs, model.tensor((1, 5)))
    inner = int(model.operators[2]["outputs"][0])
    inputs = model.random_inputs()
    result = tvmlite.compile(model.to_bytes(), outputs=[f"t{inner}"])(*inputs)
    with pytest.raises(TVMError, match="the nearest are 'scores'"):
        tvmlite.compile(model.to_bytes(), outputs=["score"])
    model.operators, model.codes, model.outputs = model.operators[:3], model.codes[:3], [inner]
    tflite_models.assert_same(result, model.run_in_tflite_micro(*inputs))


def test_tflite_tensors_of_one_name_are_told_apart_or_refused():
    model = tflite_models.Model()
    x = model.input((2,))
    model.outputs = [model.add(kind, [x], model.tensor((2,), name="y")) for kind in ("RELU6", "RELU")]
    results = tvmlite.compile(model.to_bytes()).run(np.float32([7, -2]))
    assert {name: array.tolist() for name, array in results.items()} == {"y:0": [6, 0], "y:1": [7, 0]}
    with pytest.raises(TVMError, match="2 tensors of the model have that name"):
        tvmlite.compile(model.to_bytes(), outputs=["y"])


def test_other_sources_have_no_names_to_give():
    x = relay.var("x", shape=(2,))
    text = b"func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }"
    for source in text, tvmlite.IRModule.from_expr(relay.Function([x], x)):
        with pytest.raises(TVMError, match="have no names"):
            tvmlite.compile(source, outputs=["x"])

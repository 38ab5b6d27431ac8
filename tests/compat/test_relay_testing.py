import numpy as np
import pytest

import tvmlite


@pytest.fixture
def testing(tvm):
    return tvm.relay.testing


# The counts are those that the networks' authors and the common model zoos publish, without running statistics.
@pytest.mark.parametrize(
    "network, options, count",
    [
        ("mlp", {"batch_size": 1}, 785 * 128 + 129 * 64 + 65 * 10),
        ("mobilenet", {}, 4_231_976),
        ("squeezenet", {}, 1_248_424),
        ("squeezenet", {"version": "1.1"}, 1_235_496),
        ("densenet", {"batch_size": 1}, 7_978_856),
        ("inception_v3", {}, 23_834_568),
    ],
)
def test_a_network_has_its_published_size(testing, network, options, count):
    mod, params = getattr(testing, network).get_workload(**options)
    assert sum(np.prod(value.shape) for name, value in params.items() if "moving" not in name) == count
    assert mod["main"].body.op.name == "nn.softmax" and len(mod["main"].params) == len(params) + 1


@pytest.mark.parametrize("depth, side", [(18, 224), (34, 32), (50, 224), (20, 28), (164, 28)])
def test_a_resnet_has_as_many_layers_as_its_name_says(testing, depth, side):
    _, params = testing.resnet.get_workload(num_layers=depth, image_shape=(3, side, side))
    assert sum(name.endswith("_weight") and "_sc_" not in name for name in params) == depth
    assert params["conv0_weight"].shape[2:] == ((7, 7) if side > 32 else (3, 3))


@pytest.mark.parametrize(
    "network, options, shape",
    [
        ("resnet", {"num_layers": 8, "image_shape": (12, 12, 3), "layout": "NHWC", "num_classes": 5}, (2, 5)),
        ("dqn", {"image_shape": (4, 36, 36)}, (2, 18)),
        ("dcgan", {"ngf": 2, "layout": "NHWC"}, (2, 64, 64, 3)),
        ("lstm", {"iterations": 2, "num_hidden": 3}, (2, 3)),
    ],
)
def test_a_network_runs(testing, network, options, shape):
    mod, params = getattr(testing, network).get_workload(batch_size=2, **options)
    model = tvmlite.compile(mod, params)
    result = model(np.random.default_rng(0).random(model.inputs[0].shape, "float32"))
    assert result.shape == shape and np.isfinite(result).all() and not np.array_equal(*result)


def test_parameters_follow_the_endings_of_their_names(tvm, testing):
    x = testing.layers.conv2d(tvm.relay.var("data", shape=(1, 8, 5, 5)), name="c", channels=16, kernel_size=(3, 3))
    net = testing.layers.batch_norm_infer(x, name="n")
    values = {name: value.numpy() for name, value in testing.create_workload(net)[1].items()}
    assert 0.95 < np.abs(values["c_weight"]).max() / np.sqrt(6 / (9 * 24)) <= 1
    assert [set(values[f"n_{end}"]) for end in ("gamma", "beta", "moving_mean", "moving_var")] == [{1}, {0}, {0}, {1}]
    assert np.array_equal(testing.create_workload(net)[1]["c_weight"].numpy(), values["c_weight"])
    assert set(testing.create_workload(net, testing.init.Constant(2))[1]["c_weight"].numpy().flat) == {2}
    with pytest.raises(tvmlite.TVMError, match="must end in.*'other'"):
        testing.create_workload(tvm.relay.var("other", shape=(2,)))


def test_types_are_inferred_for_an_expression_or_a_function(tvm, testing):
    relay, n = tvm.relay, tvm.relay.ShapeVar("n")
    x, w = relay.var("x", shape=(n, 4)), relay.var("w", relay.IncompleteType())
    typed = testing.run_infer_type(relay.nn.dense(x, w, units=2))
    assert (typed.checked_type, typed.args[1].checked_type) == (relay.TensorType((n, 2)), relay.TensorType((2, 4)))
    folded = testing.run_opt_pass(relay.Function([], -relay.const(2)), relay.transform.FoldConstant())
    assert folded.body.data.numpy() == -2 and testing.rand("float64", 2, 3).shape == (2, 3)


def test_an_attribute_of_an_operator_is_swapped_for_a_while(tvm, testing):
    op, swap = tvm.relay.op.get("exp"), testing.temp_op_attr.TempOpAttr
    with swap("exp", "Colour", "red"):
        with swap("exp", "Colour", "blue"):
            assert op.get_attr("Colour") == "blue"
        assert op.get_attr("Colour") == "red"
    assert not op.has_attr("Colour")

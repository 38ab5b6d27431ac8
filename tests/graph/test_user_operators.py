import numpy as np
import pytest
from support.graphs import ANY, EXECUTORS, module, numbers, runner, tensor

import tvmlite
from tvmlite import relay, te
from tvmlite.relay.op import op as registry


@te.hybrid.script
def thinned_shape(shape, step):
    out = output_tensor((2,), "int64")  # noqa: F821
    assert shape[0] > 0, "thin needs a row"
    out[0] = (shape[0] + int64(step) - int64(1)) // int64(step)  # noqa: F821
    out[1] = shape[1]
    return out


@te.hybrid.script
def counted_shape(count):
    out = output_tensor((1,), "int64")  # noqa: F821
    out[0] = int64(count[0])  # noqa: F821
    return out


registry.register("test.thin")
registry.register("test.squares")
registry.get("test.squares").add_type_rel("Squares", lambda types, attrs: relay.TensorType([ANY], "float32"))


@registry.register_shape_func("test.thin", False)
def thin_shape(attrs, inputs, out_ndims):
    return [thinned_shape(inputs[0], tvmlite.tir.const(attrs.step))]


@registry.register_compute("test.thin")
def thin(attrs, inputs, out_type):
    return [te.compute(out_type.shape, lambda i, j: inputs[0][i * attrs.step, j])]


registry.register_shape_func("test.squares", True, lambda attrs, inputs, out_ndims: [counted_shape(inputs[0])])
registry.register_compute(
    "test.squares", lambda _, inputs, out: [te.compute(out.shape, lambda i: (i * i).astype(out.dtype))]
)


@pytest.mark.parametrize("kind", EXECUTORS)
def test_a_shape_function_of_shapes(kind):
    x = tensor("x", ANY, ANY)
    run = runner(kind, module([x], -relay.Call(registry.get("test.thin"), [-x], {"step": 2})))
    with pytest.raises(tvmlite.TVMError, match="thin needs a row"):
        run(numbers(0, 2))
    for data in numbers(5, 3), numbers(2, 0):
        np.testing.assert_array_equal(run(data), data[::2])


@pytest.mark.parametrize("kind", EXECUTORS)
def test_a_shape_function_of_values(kind):
    count = tensor("count", 1, dtype="int32")
    run = runner(kind, module([count], registry.get("test.squares")(count + count) + relay.const(1.0)))
    assert run(np.int32([2])).tolist() == [1, 2, 5, 10]
    with pytest.raises(tvmlite.TVMError, match="negative"):
        run(np.int32([-1]))


def test_static_inputs_give_a_static_type():
    thinned = relay.Call(registry.get("test.thin"), [x := tensor("x", 5, 3)], {"step": 2})
    assert thinned.checked_type.concrete_shape == (3, 3)
    np.testing.assert_array_equal(runner("vm", module([x], thinned))(numbers(5, 3)), numbers(5, 3)[::2])


def test_an_operator_needs_a_new_name_and_a_definition():
    with pytest.raises(tvmlite.TVMError, match="exists already"):
        registry.register("add")
    with pytest.raises(tvmlite.TVMError, match="built in"):
        registry.register_compute("add", thin)
    registry.register("test.undefined")
    with pytest.raises(tvmlite.TVMError, match="register_compute"):
        relay.transform.InferType()(module([x := tensor("x", 1)], registry.get("test.undefined")(x)))


@pytest.mark.parametrize("kind", EXECUTORS)
def test_a_callback_may_keep_views_of_what_the_machine_would_use_again(kind):
    kept, name = [], f"test.doubled_{kind}"

    @tvmlite.register_func(name, override=True)
    def double_in_two_steps(source, target, step):
        kept.append(np.asarray(target))
        kept[-1][step::2] = 2 * np.asarray(source)[step::2]

    def steps(ins, outs):
        calls = [tvmlite.tir.call_packed(name, ins[0], outs[0], step) for step in (0, 1)]
        return tvmlite.tir.SeqStmt(list(map(tvmlite.tir.Evaluate, calls)))

    registry.register(name)
    registry.get(name).add_type_rel("Same", lambda types, attrs: types[0])
    registry.register_compute(name, lambda _, inputs, out: [te.extern(inputs[0].shape, inputs, steps)])
    x, doubled = tensor("x", ANY), registry.get(name)
    run = runner(kind, module([x], -doubled(-doubled(-relay.concatenate([x, x], 0)))))
    data = numbers(3000)
    for factor in (1, 5):
        np.testing.assert_array_equal(run(data * factor), np.tile(data * factor, 2) * -4)
    assert np.shares_memory(kept[0], kept[1])
    np.testing.assert_array_equal(kept[1], np.tile(data, 2) * -2)

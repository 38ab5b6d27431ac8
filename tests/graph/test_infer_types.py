from functools import reduce

import pytest
from support.graphs import ANY, module, tensor

import tvmlite
from tvmlite import relay, te
from tvmlite._graph.ir.build import call, shape, size_tensor
from tvmlite._graph.ir.known_values import known_values

infer = relay.transform.InferType()
batch, seq = te.size_var("batch"), te.size_var("seq")


def result_type(body):
    return infer(tvmlite.IRModule.from_expr(body))["main"].body.checked_type


@pytest.mark.parametrize(
    "build, expected",
    [
        (lambda: tensor("x", ANY) + tensor("y", 3, 2), (3, 2)),
        (lambda: tensor("x", ANY, 1) + tensor("y", 1, 4), (ANY, 4)),
        (lambda: relay.concatenate([tensor("x", -1, 2), tensor("y", 1, ANY)], 0), (ANY, 2)),
        (lambda: relay.reshape(tensor("x", ANY, 6), (0, -1, 2)), (ANY, 3, 2)),
        (lambda: relay.nn.dense(tensor("x", ANY, ANY), tensor("w", 5, 3)), (ANY, 5)),
        (lambda: relay.nn.max_pool2d(tensor("x", ANY, 3, 8, ANY), (2, 2), (2, 2)), (ANY, 3, 4, ANY)),
        (lambda: relay.reshape(tensor("x", 6), tensor("s", 2, dtype="int64")), (ANY, ANY)),
        (lambda: relay.arange(relay.const(1), relay.const(7), relay.const(2)), (3,)),
    ],
)
def test_what_is_known_of_each_dimension_is_kept(build, expected):
    found, wanted = result_type(build()), relay.TensorType(expected)
    assert found == wanted and tvmlite.ir.structural_equal(found, wanted)
    assert tvmlite.ir.structural_hash(found) == tvmlite.ir.structural_hash(wanted)


def test_unknown_dimensions_that_are_equal_are_one_object():
    x = tensor("x", ANY, ANY)
    rows, columns = x.checked_type.shape
    assert rows is not columns
    assert relay.transpose(relay.exp(x) + x).checked_type.shape == (columns, rows)
    y = tensor("y", batch, seq, 4)
    assert shape(relay.reshape(y, (-3, 0)))[0] is shape(relay.reshape(relay.transpose(y, (1, 0, 2)), (-3, 0)))[0]
    assert shape(call("reshape", relay.reshape(y, (-1, 4)), newshape=(batch, seq, -1))) == (batch, seq, 4)


def test_an_inferred_type_declares_nothing_about_unknown_dimensions():
    x = tensor("x", ANY, batch)
    copy = relay.Var("copy", relay.concatenate([x, x], 0).checked_type)
    assert copy.type_annotation.shape == (ANY, batch)


def test_a_long_chain_of_broadcasts_keeps_small_dimensions():
    x, y = tensor("x", ANY), tensor("y", ANY)
    first = total = x + y
    for _ in range(50):
        total = total * x + y
    assert shape(total)[0] is shape(first)[0]


def test_weights_get_their_shapes_from_the_attributes():
    x, kernel, bias, weight = tensor("x", ANY, 4, 5, 5), relay.var("kernel"), relay.var("bias"), relay.var("weight")
    y = relay.nn.bias_add(relay.nn.conv2d(x, kernel, channels=6, kernel_size=(3, 3), groups=2), bias)
    main = infer(module([x, kernel, bias, weight], relay.nn.dense(relay.nn.batch_flatten(y), weight, units=7)))["main"]
    assert [param.checked_type.concrete_shape for param in main.params[1:]] == [(6, 2, 3, 3), (6,), (7, 54)]


def test_a_type_error_names_the_operator_the_types_and_the_place():
    x, y = tensor("x", ANY, 3), tensor("y", 4)
    with pytest.raises(tvmlite.TVMError) as caught:
        infer(module([x, y], relay.exp(-x + y)))
    for part in "add", "Tensor[(?, 3), float32], Tensor[(4), float32]", "in @main", "add(%0, %y);  <-- here":
        assert part in str(caught.value)


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda: tensor("x", 2) + tensor("y", 2, dtype="int32"), "float32 and int32"),
        (lambda: relay.concatenate([tensor("x", 2), tensor("y", 2, dtype="int8")], 0), "float32 and int8"),
        (lambda: -relay.var("x"), "%x cannot be inferred"),
        (lambda: relay.If(tensor("c", 2, dtype="bool"), relay.const(1), relay.const(2)), "bool of rank 0"),
        (lambda: relay.If(relay.var("c", "bool"), relay.const(1), relay.const(2.0)), "branches"),
        (lambda: relay.TupleGetItem(tensor("x", 2), 0), "no field 0"),
        (lambda: reduce(lambda inner, _: relay.Tuple([inner]), range(2000), relay.const(1)), "nest at most"),
        (lambda: -relay.Tuple([tensor("x", 2)]), "must be a tensor"),
        (lambda: relay.GlobalVar("missing")(), "@missing is not defined"),
        (lambda: relay.Function([x := tensor("x", 2)], x)(tensor("y", 3)), "do not fit"),
        (lambda: relay.Function([x := tensor("x", 2)], x, relay.TensorType([3])), "result of the function"),
        (lambda: relay.Call(relay.op.get("sum"), [tensor("x", 2)], {"axes": 0}), "no attribute 'axes'"),
        (lambda: relay.sum(tensor("x", 2), axis="first"), "sum"),
    ],
)
def test_ill_typed_graphs_are_refused(build, message):
    with pytest.raises(tvmlite.TVMError, match=message):
        result_type(build())


def test_branches_keep_the_dimensions_on_which_they_agree():
    x = tensor("x", batch, 2)
    assert result_type(relay.If(relay.var("c", "bool"), x, relay.tile(x, (1, 2)))) == relay.TensorType([batch, ANY])


def test_a_call_gives_the_sizes_of_its_arguments_to_the_result():
    x = tensor("x", ANY, 2)
    doubled = relay.Function([x], relay.concatenate([x, x], 0))
    assert result_type(doubled(tensor("y", 3, 2))) == relay.TensorType([6, 2])


def test_the_result_of_a_recursion_needs_no_annotation():
    mod, grow, x, flag = tvmlite.IRModule(), relay.GlobalVar("grow"), tensor("x", 1, 2), relay.var("c", "bool")
    mod[grow] = relay.Function([x, flag], relay.If(flag, relay.concatenate([x, grow(x, flag)], 0), x))
    assert infer(mod)["grow"].ret_type == relay.TensorType([ANY, 2])


def test_shape_arithmetic_is_known_without_running():
    sizes = relay.shape_of(tensor("x", batch, seq, 6), "int64")
    target = relay.concatenate([relay.strided_slice(sizes, [0], [2]), size_tensor([2, -1])], 0)
    assert known_values(target) == [batch, seq, 2, -1]
    assert known_values(relay.where(relay.equal(target, size_tensor([-1])), size_tensor([1]), target))[1:] == [
        seq,
        2,
        1,
    ]
    assert known_values(relay.prod(relay.const([2, 3, 4]))) == [24]
    assert known_values(tensor("y", 2, dtype="int64")) is None


def test_types_are_equal_however_their_sizes_are_spelt():
    n, m = tvmlite.te.size_var("n"), tvmlite.te.size_var("m")
    spellings = {relay.TensorType((size,)) for size in (n * 6, 2 * n * 3, n + n * 5)}
    assert len(spellings) == 1 and not spellings & {relay.TensorType((size,)) for size in (m * 6, n, 6, relay.Any())}

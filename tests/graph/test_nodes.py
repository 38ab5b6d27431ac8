import pickle

import numpy as np
import pytest
from support.graphs import ANY, module, tensor

import tvmlite
from tvmlite import relay
from tvmlite.ir import structural_equal, structural_hash


def small_function(axis=0, weight=1.0, name="x"):
    x, y = tensor(name, ANY, 2), relay.Var("y")
    return relay.Function([x], relay.Let(y, x * relay.const(weight), relay.sum(y, axis)))


def test_constants_narrow_unless_a_dtype_is_given():
    assert [relay.const(value).data.dtype for value in (1, 1.5, True, np.zeros(2), np.int8(1))] == [
        *("int32", "float32", "bool", "float32", "int8")
    ]
    assert relay.const(2**40, "int64").data.numpy() == 2**40
    with pytest.raises(tvmlite.TVMError, match="int32"):
        relay.const(2**40)


def test_a_constant_is_a_copy():
    array = np.ones(2, "float32")
    constant = relay.const(array)
    array[0] = 5
    assert constant.data.numpy().tolist() == [1, 1]


@pytest.mark.parametrize("combine", [lambda x: x + 1, lambda x: 2.0 * x, lambda x: np.ones(2) - x, lambda x: x < 1])
def test_a_number_is_no_operand(combine):
    with pytest.raises(TypeError, match="relay.const"):
        combine(tensor("x", 2))


def test_equality_is_identity():
    x = tensor("x", 2)
    assert x == x and x + x != x + x  # noqa: PLR0124


def test_calls_show_their_operator_and_all_attributes():
    call = relay.nn.softmax(tensor("x", 2, 3))
    assert (call.op.name, call.attrs.axis, call.attrs["axis"]) == ("nn.softmax", -1, -1)
    assert call.op == relay.op.get("nn.softmax") and not hasattr(call.attrs, "units")


def test_short_attributes_are_spelt_out():
    image = tensor("image", 1, 1, 4, 4)
    attrs = relay.nn.conv2d(image, image, strides=2, padding=(0, 1)).attrs
    assert (attrs.strides, attrs.padding, relay.sum(image, 1).attrs.axis) == ((2, 2), (0, 1, 0, 1), (1,))


def test_several_results_can_be_indexed_and_unpacked():
    parts = relay.split(tensor("x", 6), [1, 3])
    assert len(parts) == 3 and [part.checked_type.concrete_shape for part in parts] == [(1,), (2,), (3,)]
    assert isinstance(parts.astuple().checked_type, relay.TupleType)
    with pytest.raises(IndexError):
        parts[3]


def test_structure_ignores_names_and_sees_attributes_and_constants():
    assert structural_equal(small_function(), small_function(name="z"))
    assert structural_hash(small_function()) == structural_hash(small_function(name="z"))
    assert not structural_equal(small_function(), small_function(axis=1))
    assert not structural_equal(small_function(), small_function(weight=2.0))


def test_a_typed_module_pickles():
    mod = relay.transform.InferType()(tvmlite.IRModule.from_expr(small_function()))
    restored = pickle.loads(pickle.dumps(mod))
    assert structural_equal(mod, restored)
    assert restored["main"].checked_type.ret_type == relay.TensorType([2])


def test_the_text_puts_each_call_where_it_runs():
    x, flag = tensor("x", ANY), relay.var("a flag", "bool")
    shared = relay.sum(x, keepdims=True)
    assert str(module([x, flag], relay.If(flag, -shared + relay.const(1.0), shared))).splitlines() == [
        "def @main(%x: Tensor[(?), float32], %'a flag': bool) {",
        "  %0 = sum(%x, keepdims=True);",
        "  if (%'a flag') {",
        "    %1 = negative(%0);",
        "    add(%1, 1.0f)",
        "  } else {",
        "    %0",
        "  }",
        "}",
    ]


def test_free_variables_come_in_order_of_use():
    a, b, c = (tensor(name, 1) for name in "abc")
    assert relay.analysis.free_vars(relay.Let(a, c, a + b)) == [c, b]


def test_a_deep_graph_is_printed_typed_hashed_and_visited():
    x = y = tensor("x", ANY)
    for _ in range(5000):
        y = relay.Call(relay.op.get("negative"), [y])

    class Count(relay.ExprVisitor):
        calls = 0

        def visit_call(self, call):
            self.calls += 1
            super().visit_call(call)

    counter = Count()
    counter.visit(y)
    assert counter.calls == 5000 and len(repr(y).splitlines()) == 5001
    assert y.checked_type.shape[0] is x.checked_type.shape[0]
    assert structural_hash(y) != structural_hash(y.args[0])


def test_a_mutator_keeps_sharing_and_what_it_does_not_change():
    class AddToMultiply(relay.ExprMutator):
        def visit_op(self, op):
            return relay.op.get("multiply") if op.name == "add" else op

    x = tensor("x", 2)
    kept = -x
    total = kept + kept
    result = AddToMultiply().visit(relay.Tuple([total, total]))
    assert result[0] is result[1] and result[0].op.name == "multiply" and result[0].args == [kept, kept]


def test_an_integer_attribute_has_a_value_and_is_stored_plain():
    x = relay.var("x", shape=(1, 1, 4, 4))
    call = relay.nn.conv2d(x, x, strides=(2, 3), channels=1)
    assert [stride.value for stride in call.attrs.strides] == [2, 3] and call.attrs["channels"].value == 1
    again = relay.nn.conv2d(x, x, **dict(call.attrs))
    assert tvmlite.ir.structural_equal(again, call) and type(again.attrs.as_dict()["channels"]) is int

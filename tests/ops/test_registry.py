import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.operators import check, refused, refused_when_called, run, sample
from support.registry import library_operators

import tvmlite as tvm
from tvmlite import relay, te, topi
from tvmlite._graph.ir.build import call
from tvmlite._graph.passes.fuse import Kind, kind_of
from tvmlite._ops.base.registry import (
    REQUIRED,
    Input,
    find_dynamic_form,
    find_operator,
    get_operator,
    operator,
)
from tvmlite._ops.base.structure import Structure, structure_of


def test_annotations_tell_inputs_from_attributes():
    dense = get_operator("nn.dense")
    assert dense.inputs == (Input("data", False, False), Input("weight", False, False), Input("bias", False, True))
    assert get_operator("concatenate").inputs == (Input("a_tuple", True, False),)
    assert get_operator("dyn.reshape").attributes == {"allowzero": False}
    assert get_operator("cast").attributes == {"dtype": REQUIRED}


def test_a_dynamic_operator_names_its_parameters_as_the_static_one_does():
    def parameters(name):
        return {*get_operator(name).attributes, *(given.name for given in get_operator(name).inputs)}

    dynamic = [name for name in library_operators() if name.startswith("dyn.")]
    assert len(dynamic) > 10
    for name in dynamic:
        static = get_operator(name).static_form
        assert parameters(name) == parameters(static) and name == f"dyn.{static}" == find_dynamic_form(static).name


def test_an_unknown_operator_is_named():
    with pytest.raises(tvm.TVMError, match="unknown operator 'nn.dunce'"):
        get_operator("nn.dunce")


def test_a_false_condition_names_the_operator_and_the_shapes():
    with pytest.raises(ValueError, match=r"^add: the sizes 3 and 4 .* shapes \(2, 3\) and \(4,\)$"):
        te.placeholder((2, 3)) + te.placeholder((4,))


def test_an_open_condition_is_checked_with_the_sizes_of_the_call():
    refused_when_called(r"add: the sizes 3 and 4 .* shapes \(2, 3\) and \(4,\)", topi.add, sample((2, 3)), sample((4,)))


def test_a_condition_survives_inlining():
    refused_when_called("add: the sizes 3 and 4", lambda a, b: topi.sum(topi.exp(a + b)), sample((3,)), sample((4,)))


def test_braces_in_a_size_name_stay_text():
    a, b = te.placeholder((te.var("{0"),)), te.placeholder((2,))
    c = a + b
    with pytest.raises(tvm.TVMError, match="sizes 3 and 2"):
        tvm.build(te.create_schedule(c.op), [a, b, c])(sample((3,)), sample((2,)), sample((2,)))


@pytest.mark.parametrize(
    "call, text",
    [
        (lambda: topi.sum(np.ones(3)), "sum: data takes a te.Tensor, got ndarray"),
        (lambda: topi.concatenate([]), "concatenate: a_tuple must be a list of at least one tensor"),
        (lambda: topi.exp(te.placeholder((2,), "int32")), "exp: exp needs a float.*the inputs are int32"),
        (lambda: -te.placeholder((2,), "bool"), "negative: a bool has no negative"),
        (lambda: topi.sum(te.placeholder((2,)), axis=0.5), "sum: an axis must be a constant integer"),
    ],
)
def test_an_argument_of_the_wrong_type_is_refused(call, text):
    with pytest.raises(TypeError, match=text) as caught:
        call()
    assert isinstance(caught.value, tvm.TVMError)


def test_an_element_passed_as_a_scalar_keeps_its_bounds_check():
    x = sample((3,))
    check(lambda a: a + a[2], x + x[2], x)
    with pytest.raises(tvm.TVMError):
        run(lambda a: a + a[3], x)


def test_operators_work_inside_a_tag_scope():
    with te.tag_scope("mine"):
        assert topi.exp(te.placeholder((2,))).op.tag == "mine"


@pytest.mark.parametrize(
    "op, structure",
    [
        (lambda x: topi.exp(x) + te.placeholder((te.var("m"),)), Structure.ELEMENTWISE),
        (topi.transpose, Structure.INJECTIVE),
        (topi.nn.softmax, Structure.REDUCTION),
        (lambda x: topi.nn.relu(topi.nn.dense(x, te.placeholder((3, 4)))), Structure.CONTRACTION),
        (lambda x: topi.nn.dense(x, x), Structure.CONTRACTION),
        (lambda x: topi.sort(x) + 1, Structure.OPAQUE),
    ],
)
def test_structure_is_read_from_the_stages(op, structure):
    assert structure_of([op(te.placeholder((te.var("n"), 4)))]) is structure


def test_every_error_names_the_function_that_was_called():
    refused(r"^cast: unknown dtype 'real'.*\(2,\)", lambda a: topi.cast(a, "real"), (2,))
    refused("^flip: axis 1 is out of range", lambda a: topi.flip(a, 1), (2,))
    refused("^one_hot: ", lambda a: topi.one_hot(a, 1, 0, [2, 3], 0, "int32"), (2,), dtype="int32")
    refused("^nn.batch_matmul: by oshape", lambda a: topi.nn.batch_matmul(a, a, 2), (1, 2, 2))


def test_properties_name_parameters_that_the_operator_has():
    for entry in map(get_operator, library_operators()):
        inputs = {given.name for given in entry.inputs}
        assert set(entry.one_dtype) <= inputs and entry.updates in {None, *inputs}
        assert set(entry.scalars) <= inputs | set(entry.attributes)


def test_an_unknown_property_is_refused():
    with pytest.raises(TypeError, match="is_veiw"):
        operator("test.misspelt", is_veiw=True)(lambda: None)
    assert find_operator("test.misspelt") is None


def test_passes_go_by_properties_and_not_by_names():
    x, drop = relay.var("x", shape=(2,)), get_operator("nn.dropout")
    assert kind_of(call(replace(drop, name="test.other"), x)) is Kind.VIEW
    assert kind_of(call(replace(drop, is_view=False), x)) is Kind.ELEMENTWISE


def test_the_manual_has_a_row_for_each_published_operator():
    root = Path(__file__).parents[2]
    hook = runpy.run_path(root / "tools" / "operator_tables.py")
    page = hook["on_page_markdown"]((root / "docs" / "operators.md").read_text())
    assert "| `nn.relu` | `nn.relu` | Return max(x, 0). |" in page
    rows = [line.split("|") for line in hook["tables"]().splitlines() if line.startswith("| ")]
    in_topi, in_relay = ({path.strip("`") for row in rows for path in row[n].split()} for n in (1, 2))
    assert in_topi >= set(hook["functions_of"](topi))
    assert in_relay >= set(hook["functions_of"](relay)) & set(library_operators())

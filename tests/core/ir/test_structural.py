import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tvmlite as tvm
from tvmlite import te, tir
from tvmlite._core.ir.node import Record
from tvmlite._core.ir.protocols import Structured
from tvmlite.ir import assert_structural_equal, structural_equal, structural_hash

x, y, z = te.var("x"), te.var("y"), te.var("z")


def equal(a, b, map_free_vars=False):
    """Return whether two values are equal, having checked that all the functions agree, both ways round."""
    result = structural_equal(a, b, map_free_vars)
    assert structural_equal(b, a, map_free_vars) == result
    assert (structural_hash(a, map_free_vars) == structural_hash(b, map_free_vars)) == result
    return result


def test_free_variables_match_by_identity_unless_mapped():
    assert not equal(x + y, y + x)
    assert equal(x + y, y + x, True)
    assert not equal(x + x, x + y, True)
    assert not equal(x, te.size_var("x"), True)
    assert not equal(x, te.var("x", "int64"), True)
    assert not structural_equal(x, te.var("x"))


def test_a_shared_node_is_no_shortcut_under_a_mapping():
    shared = x * 2
    assert not equal([x, shared], [y, shared], True)
    assert not equal([shared, x], [shared, y], True)


def test_bound_variables_match_by_place():
    assert equal(tir.Let(x, 1, x + z), tir.Let(y, 1, y + z))
    assert not equal(tir.Let(x, 1, x + z), tir.Let(y, 1, x + z))
    assert not equal(tir.Let(x, 1, y), tir.Let(y, 1, y))


def test_constants_are_exact():
    assert equal(tir.const(float("nan")), tir.const(float("nan")))
    assert not equal(tir.const(0.0), tir.const(-0.0))
    assert not equal(tir.const(1.0, "float64"), tir.const(1 + 1e-15, "float64"))
    assert not equal(tir.const(1, "int8"), tir.const(1, "uint8"))


def test_containers_and_python_values():
    assert equal(te.placeholder((4, x)).shape, (4, x))
    assert equal({"a": x + 1, "b": ["s"]}, {"b": [tir.StringImm("s")], "a": x + 1})
    assert not equal([1, [2]], [[1], 2])
    assert not equal([1], [1, 1])
    assert equal(tvm.nd.array([1, 2]), tvm.nd.array([1, 2]))
    assert not equal(tvm.nd.array([1, 2]), tvm.nd.array([1, 3]))


def scaling(name="A", factor=2.0, kind="serial", scope="local", function="exp"):
    n = te.var(name + "_size")
    buffer = tir.decl_buffer((n,), name=name)
    ib = tir.ir_builder.create()
    values = ib.buffer_ptr(buffer)
    with ib.for_range(0, n, name.lower(), kind=kind) as i:
        cell = ib.allocate("float32", 1, name + "_cell", scope=scope)
        cell[0] = getattr(tir, function)(values[i])
        values[i] = cell[0] * factor
    return tir.PrimFunc([buffer], ib.get())


@pytest.mark.parametrize("change", [{"factor": 3.0}, {"kind": "parallel"}, {"scope": "global"}, {"function": "log"}])
def test_functions_differ_by_anything_but_names(change):
    assert equal(scaling(), scaling("B"))
    assert not equal(scaling(), scaling(**change))


def test_modules_match_by_name_in_any_order():
    f, g = scaling(), scaling(factor=3.0)
    assert equal(tvm.IRModule({"f": f, "g": g}), tvm.IRModule({"g": scaling(factor=3.0), "f": scaling()}))
    assert not equal(tvm.IRModule({"f": f, "g": g}), tvm.IRModule({"f": g, "g": f}))


def test_tensors_compare_by_their_definitions():
    def row_sums(A, reducer=te.sum):
        k = te.reduce_axis((0, 4))
        return te.compute((4,), lambda i: reducer(A[i, k], axis=k))

    A, B = te.placeholder((4, 4), name="A"), te.placeholder((4, 4), name="B")
    assert equal(row_sums(A), row_sums(A))
    assert not equal(row_sums(A).op, row_sums(A, te.max).op)
    assert not equal(row_sums(A), row_sums(B))
    assert equal(row_sums(A), row_sums(B), True)


def test_the_first_difference_is_shown_with_its_place():
    with pytest.raises(ValueError) as error:
        assert_structural_equal(tvm.IRModule({"f": scaling()}), tvm.IRModule({"f": scaling(factor=3.0)}))
    assert isinstance(error.value, tvm.TVMError)
    for part in "<root>['f'].body.body.body.seq[1].value.b", "lhs: 2.0", "rhs: 3.0", "A_cell[0] * 3.0":
        assert part in str(error.value)


shapes = st.recursive(
    st.integers(0, 2), lambda smaller: st.tuples(st.sampled_from([tir.Add, tir.Mul]), smaller, smaller), max_leaves=4
)


@given(shapes, shapes)
def test_equality_under_a_mapping_is_equality_after_renumbering(a, b):
    def build(shape, leaf):
        return leaf(shape) if isinstance(shape, int) else shape[0](build(shape[1], leaf), build(shape[2], leaf))

    def renumbered(shape):
        seen = {}
        return build(shape, lambda n: (x, y, z)[seen.setdefault(n, len(seen))])

    lhs, rhs = (build(shape, (x, y, z).__getitem__) for shape in (a, b))
    assert equal(lhs, rhs, True) == renumbered(a).same_as(renumbered(b))


def test_depth_and_sharing():
    def grow(value, last):
        for n in range(100_000):
            value = value * value if n % 1000 == 0 else value + n
        return value + last

    assert equal(grow(x, 1), grow(y, 1), True)
    with pytest.raises(ValueError) as error:
        assert_structural_equal(grow(x, 1), grow(y, 1))
    assert len(str(error.value)) < 3000


def test_the_hash_is_the_same_in_every_process():
    code = """
from tvmlite import ir, te
n, padding = te.var("n"), [te.var("other") for _ in range({})]
A = te.placeholder((n,), name="A")
print(ir.structural_hash([n + 1, te.compute((n,), lambda i: te.exp(A[i]), attrs=dict(key="value"))]))
"""
    assert len({subprocess.check_output([sys.executable, "-c", code.format(count)]) for count in (0, 99)}) == 1


class RecordOfLambda(Record):
    def __init__(self, variable, body):
        self._assemble((variable, body))

    def _declared(self):
        return self._children[:1]


class ObjectOfLambda(Structured):
    def __init__(self, variable, body):
        self.variable, self.body = variable, body

    def _declared(self):
        return [self.variable]

    def _structure(self):
        return self.body


@pytest.mark.parametrize("make", [RecordOfLambda, ObjectOfLambda])
def test_a_class_says_which_variables_it_binds(make):
    assert equal(make(x, x + z), make(y, y + z))
    assert not equal(make(x, x + z), make(y, x + z))

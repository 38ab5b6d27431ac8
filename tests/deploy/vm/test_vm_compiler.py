"""Control flow, sizes and failures, on the virtual machine and on the interpreter."""

import numpy as np
import pytest
from support.graphs import ANY, EXECUTORS, module, numbers, runner, tensor

import tvmlite
from tvmlite import relay, te
from tvmlite._graph.ir.build import call, shape
from tvmlite.relay.loops import while_loop

pytestmark = pytest.mark.parametrize("kind", EXECUTORS)
zero, one = relay.const(0), relay.const(1)


def scalar(name):
    return relay.var(name, "int32")


def test_only_the_branch_that_is_taken_runs(kind):
    x, builder = tensor("x", ANY), relay.ScopeBuilder()
    length = builder.let("length", relay.take(relay.shape_of(x), zero))
    with builder.if_scope(relay.equal(length, relay.const(4))):
        builder.ret(relay.reshape(x, (2, 2)))
    with builder.else_scope():
        builder.ret(relay.expand_dims(x, 0))
    run = runner(kind, module([x], -builder.get()))
    assert [run(numbers(n)).shape for n in (4, 3, 0)] == [(2, 2), (1, 3), (1, 0)]


def test_a_loop_grows_a_tensor_and_uses_what_is_around_it(kind):
    x, count = tensor("x", ANY), scalar("count")
    step = relay.concatenate([x, -x], 0)
    loop = while_loop(
        lambda i, rows: i < count,
        [scalar("i"), tensor("rows", ANY)],
        lambda i, rows: [i + one, relay.concatenate([rows, step * i.astype("float32")], 0)],
    )
    run = runner(kind, module([x, count], relay.TupleGetItem(loop(zero, x), 1)))
    assert run(np.float32([2]), 3).tolist() == [2, 0, 0, 2, -2, 4, -4]
    assert run(np.float32([2, 3]), 0).tolist() == [2, 3]


def test_nested_loops(kind):
    n = scalar("n")

    def add_row(i, total):
        inner = while_loop(lambda j, t: j < i, [scalar("j"), scalar("t")], lambda j, t: [j + one, t + j * n])
        return [i + one, relay.TupleGetItem(inner(zero, total), 1)]

    outer = while_loop(lambda i, total: i < n, [scalar("i"), scalar("total")], add_row)
    assert runner(kind, module([n], outer(zero, zero)))(5) == (5, sum(j * 5 for i in range(5) for j in range(i)))


def test_recursion_goes_deeper_than_the_stack_of_python(kind):
    mod, total, n, m = tvmlite.IRModule(), relay.GlobalVar("total"), scalar("n"), scalar("m")
    mod[total] = relay.Function([n], relay.If(n > zero, n + total(n - one), zero), relay.scalar_type("int32"))
    mod["main"] = relay.Function([m], total(m))
    assert runner(kind, mod)(1200) == 1200 * 1201 // 2


def test_mutual_recursion(kind):
    mod, even, odd = tvmlite.IRModule(), relay.GlobalVar("main"), relay.GlobalVar("odd")
    for name, other, at_zero in (even, odd, True), (odd, even, False):
        n = scalar("n")
        mod[name] = relay.Function([n], relay.If(n > zero, other(n - one), relay.const(at_zero)))
    run = runner(kind, mod)
    assert [bool(run(n)) for n in (0, 7, 10)] == [True, False, True]


def test_a_function_with_a_loop_is_called_twice(kind):
    mod, power, base, x = tvmlite.IRModule(), relay.GlobalVar("cube"), scalar("base"), scalar("x")
    loop = while_loop(lambda i, p: i < relay.const(3), [scalar("i"), scalar("p")], lambda i, p: [i + one, p * base])
    mod[power] = relay.Function([base], relay.TupleGetItem(loop(zero, one), 1))
    mod["main"] = relay.Function([x], power(x) + power(x + one))
    assert runner(kind, mod)(2) == 8 + 27


def test_a_function_with_named_sizes_serves_several(kind):
    n, mod, x = te.size_var("n"), tvmlite.IRModule(), tensor("x", ANY)
    a, b, outer = tensor("a", n), tensor("b", n), relay.GlobalVar("outer")
    mod[outer] = relay.Function([a, b], call("reshape", relay.expand_dims(a, 1) * b, newshape=[n * n]))
    mod["main"] = relay.Function([x], outer(square := outer(x, x), -square))
    assert runner(kind, mod)(np.float32([1, 2])).tolist() == [-a * b for a in (1, 2, 2, 4) for b in (1, 2, 2, 4)]


def test_functions_are_arguments_and_results(kind):
    integer = relay.scalar_type("int32")
    f, a, b, c, x = relay.Var("f", relay.FuncType([integer], integer)), *map(scalar, "abcx")
    twice, adder = relay.Function([f, a], f(f(a))), relay.Function([b], relay.Function([c], b + c))
    assert runner(kind, module([x], twice(adder(x), one)))(10) == 21


def test_a_size_in_an_attribute_follows_the_node_that_gives_it(kind):
    x = tensor("x", ANY)
    found = relay.argwhere(relay.nn.dropout(x))
    run = runner(kind, module([x], call("ones", shape=(2 * shape(found)[0],), dtype="int8")))
    assert run(np.float32([1, 0, 3])).tolist() == [1] * 4


def test_a_new_shape_that_is_a_tensor_holds_codes(kind):
    x, codes = tensor("x", ANY, ANY, ANY, 5), tensor("codes", 2, dtype="int64")
    run = runner(kind, module([x, codes], relay.reshape(x, codes)))
    shapes = [run(numbers(2, 3, 4, 5), given).shape for given in ([-3, -3], [-3, -1], [0, -1], [-1, -3], [40, 0])]
    assert shapes == [(6, 20), (6, 20), (2, 60), (10, 12), (40, 3)]
    assert run(numbers(0, 3, 4, 5), [-3, -1]).shape == (0, 20)


def test_named_sizes_and_formulas_are_checked(kind):
    n = te.size_var("n")
    x, y, z = tensor("x", 2 * n), tensor("y", n, 3), tensor("z", n)
    run = runner(kind, module([x, y, z], relay.sum(x) + relay.sum(y, 1) * z))
    for wrong, name in ((4, (2, 3), 1), "'z'"), ((3, (2, 3), 2), "'x'"), ((4, (2, 4), 2), "'y'"):
        with pytest.raises(tvmlite.TVMError, match=name):
            run(*(np.ones(extents, "float32") for extents in wrong))
    assert run(*(np.ones(extents, "float32") for extents in (4, (2, 3), 2))).tolist() == [7, 7]


@pytest.mark.parametrize("place", ["let", "argument", "result"])
def test_an_annotation_that_says_more_is_checked(kind, place):
    x, pair = tensor("x", ANY), tensor("pair", 2)
    bodies = {"let": relay.Let(pair, x, -pair), "argument": relay.Function([pair], -pair)(x), "result": -x}
    run = runner(kind, module([x], bodies[place], relay.TensorType([2]) if place == "result" else None))
    with pytest.raises(tvmlite.TVMError, match="2"):
        run(numbers(3))
    assert run(np.float32([1, 2])).tolist() == [-1, -2]


@pytest.mark.parametrize(
    "build, good, bad, message",
    [
        (lambda x, k: relay.reshape(x, (-1, 2)), (4, 1), (3, 1), "reshape"),
        (lambda x, k: relay.reshape(x, relay.stack([k, k], 0)), (4, 2), (4, 3), "reshape"),
        (lambda x, k: relay.repeat(x, 2**62, 0), (0, 1), (4, 1), "too large"),
        (lambda x, k: relay.arange(zero, one, k), (1, 1), (1, 0), "step"),
        (lambda x, k: relay.topk(x, k, ret_type="values"), (3, 3), (3, 4), "topk"),
        (lambda x, k: relay.nn.dense(x, relay.const(numbers(2, 3))), (3, 0), (4, 0), "nn.dense"),
        (lambda x, k: relay.exp(x + relay.const(numbers(2, 3))), (1, 0), (2, 0), "broadcast"),
        (lambda x, k: relay.zeros(relay.stack([k, k], 0), "float32"), (1, 2), (1, 2**31 - 1), "allocate|large"),
    ],
)
def test_a_failure_leaves_the_function_working(kind, build, good, bad, message):
    x, k = tensor("x", ANY), scalar("k")
    run = runner(kind, module([x, k], build(x, k)))
    before = run(numbers(good[0]), good[1])
    with pytest.raises(tvmlite.TVMError, match=message):
        run(numbers(bad[0]), bad[1])
    np.testing.assert_array_equal(run(numbers(good[0]), good[1]), before)


def test_results_share_memory_with_nothing(kind):
    x, data = tensor("x", ANY), numbers(5000)
    y, constant = -x, relay.const(numbers(5000))
    function = relay.create_executor(kind, module([x], relay.Tuple([x, y, y, relay.expand_dims(y, 0), constant])))
    function = function.evaluate()
    arrays = [data, constant.array, *(np.asarray(result) for _ in range(2) for result in function(data))]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])


def test_variables_must_be_bound_once(kind):
    x, y = tensor("x", 1), tensor("y", 1)
    with pytest.raises(tvmlite.TVMError, match="%y is used outside"):
        runner(kind, module([x], x + y))
    with pytest.raises(tvmlite.TVMError, match="%x is bound twice"):
        runner(kind, module([x, x], x))

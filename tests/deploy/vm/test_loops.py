"""What loops cost on the virtual machine: updates in place, invariants, nesting, and Ctrl-C."""

import signal

import numpy as np
import pytest
from support.graphs import ANY, calls_of, module, numbers, runner, tensor

import tvmlite
from tvmlite import relay

zero, one = relay.const(0), relay.const(1)


def repeat(count, start, step):
    """Return the values after `count` trips of `step(i, *values)`."""
    variables = [relay.var("i", "int32"), *(tensor("v", *[ANY] * len(x.checked_type.shape)) for x in start)]
    loop = relay.loops.while_loop(lambda i, *_: i < count, variables, lambda i, *values: [i + one, *step(i, *values)])
    last = loop(zero, *start)
    return [relay.TupleGetItem(last, position + 1) for position in range(len(start))]


def put(table, position, value):
    return relay.scatter_nd(table, relay.reshape(position, (1, 1)), relay.reshape(value, (1,)))


def count_up(i, table):
    return [put(table, i, i.astype("float32"))]


@pytest.fixture
def x():
    return tensor("x", ANY)


@pytest.fixture
def n():
    return relay.var("n", "int32")


def test_an_input_is_copied_once_and_stays_as_it_was(x, n, tmp_path):
    tvmlite.compile(module([x, n], *repeat(n, [x], count_up))).save(tmp_path / "model")
    model, data = tvmlite.load(tmp_path / "model"), np.full(50, -1, "float32")
    assert model(data, 48).tolist() == [*range(48), -1, -1]
    assert calls_of(model, "copy", data, 48) == 1
    assert (data == -1).all()


def test_a_constant_stays_as_it_was(n):
    model = tvmlite.compile(module([n], *repeat(n, [relay.const(np.float32([7, 7, 7]))], count_up)))
    assert [model(trips).tolist() for trips in (3, 1)] == [[0, 1, 2], [0, 7, 7]]


def test_what_is_carried_twice_or_read_later_is_copied_once(x, n):
    start = -x
    changed, same = repeat(n, [start, start], lambda i, a, b: [*count_up(i, a), b])
    model, data = tvmlite.compile(module([x, n], relay.Tuple([changed, same, relay.expand_dims(start, 0)]))), numbers(9)
    np.testing.assert_equal(model(data, 9), (np.arange(9), -data, -data[None]))
    assert calls_of(model, "copy", data, 9) == 1


def test_an_inner_loop_may_use_the_shape_of_what_it_updates(x, n):
    def outer(i, table):
        return repeat(n, [table], lambda j, inner: [put(inner, j, relay.ndarray_size(table).astype("float32"))])

    model = tvmlite.compile(module([x, n], *repeat(n, [-x], outer)))
    assert model(numbers(5), 5).tolist() == [5] * 5
    assert calls_of(model, "copy", numbers(5), 5) == 0


def test_a_loop_that_reads_runs_before_one_that_updates(x, n):
    def outer(i, table, total):
        (changed,) = repeat(one, [table], lambda j, inner: count_up(i, inner))
        return [changed, *repeat(one, [total], lambda j, partial: [partial + relay.take(table, i)])]

    model = tvmlite.compile(module([x, n], relay.Tuple(repeat(n, [-x, relay.const(0.0)], outer))))
    np.testing.assert_equal(model(numbers(6), 6), (np.arange(6), -numbers(6).sum()))
    assert calls_of(model, "copy", numbers(6), 6) == 0


def test_a_recursion_of_the_module_updates_in_place(x, n):
    mod, fill, table, i = tvmlite.IRModule(), relay.GlobalVar("fill"), tensor("table", ANY), relay.var("i", "int32")
    mod[fill] = relay.Function([table, i], relay.If(i < zero, table, fill(*count_up(i, table), i - one)))
    mod["main"] = relay.Function([x, n], fill(x, n))
    model = tvmlite.compile(mod)
    assert model(numbers(8), 7).tolist() == list(range(8))
    assert calls_of(model, "copy", numbers(8), 7) == 1


def test_what_no_trip_changes_is_computed_once(x, n):
    def outer(i, total):
        return repeat(n, [total], lambda j, t: [t + relay.sort(x) * relay.max(x * i.astype("float32"))])

    model, data = tvmlite.compile(module([x, n], *repeat(n, [x], outer))), np.float32([3, 1, 2])
    assert model(data, 4).tolist() == (data + np.sort(data) * 3 * 4 * sum(range(4))).tolist()
    assert [calls_of(model, name, data, 4) for name in ("sort", "max")] == [1, 4]


def test_a_loop_whose_result_only_another_loop_uses_runs_once(x, n):
    (table,) = repeat(n, [x], count_up)
    model = tvmlite.compile(module([x, n], *repeat(n, [x], lambda i, total: [total + table])))
    assert model(np.zeros(3, "float32"), 3).tolist() == [0, 3, 6]
    assert calls_of(model, "scatter", numbers(3), 3) == 3


def test_an_invariant_runs_only_if_a_trip_needs_it(x, n):
    pairs = relay.sum(relay.reshape(x, (-1, 2)))
    model = tvmlite.compile(module([x, n], *repeat(n, [x], lambda i, v: [relay.If(i > one, v + pairs, v)])))
    assert [model(np.float32([1]), trips).tolist() for trips in (0, 2)] == [[1], [1]]
    with pytest.raises(tvmlite.TVMError, match="reshape"):
        model(np.float32([1]), 3)
    assert model(np.float32([1, 2]), 4).tolist() == [7, 8]


def test_a_loop_that_calls_the_function_around_it_keeps_its_own_values(x, n):
    mod, main = tvmlite.IRModule(), relay.GlobalVar("main")
    (total,) = repeat(n, [x], lambda i, v: [v + relay.sort(x) + main(x + x, n - one)])
    mod[main] = relay.Function([x, n], total, x.type_annotation)

    def expected(data, trips):
        return data + trips * (np.sort(data) + expected(2 * data, trips - 1)) if trips else data

    assert tvmlite.compile(mod)(np.float32([2, 1]), 3).tolist() == expected(np.float32([2, 1]), 3).tolist()


def test_loops_nest_deeply(x, n):
    def nest(depth, value):
        if not depth:
            return relay.concatenate([value, x], 0)
        variables = [relay.var("i", "int32"), tensor("v", ANY)]
        loop = relay.loops.while_loop(lambda i, v: i < n, variables, lambda i, v: [i + one, nest(depth - 1, v)])
        return relay.TupleGetItem(loop(zero, value), 1)

    assert tvmlite.compile(module([x, n], nest(50, -x)))(np.float32([4]), 1).tolist() == [-4, 4]


@pytest.fixture
def interrupt():
    """Give a function that sends what Ctrl-C does, once the process has worked for a moment."""
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    yield lambda: signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, previous)


@pytest.mark.parametrize("kind", ["debug", "vm", "profile"])
@pytest.mark.parametrize("size", [1, 400])
def test_ctrl_c_stops_a_loop(n, interrupt, kind, size):
    matrix, identity = tensor("matrix", ANY, ANY), np.eye(size, dtype="float32")
    mod = module([matrix, n], *repeat(n, [matrix], lambda i, v: [relay.nn.dense(v, relay.sort(matrix))]))
    run = tvmlite.compile(mod).profile if kind == "profile" else runner(kind, mod)
    run(identity, 1)
    with pytest.raises(KeyboardInterrupt):
        interrupt()
        run(identity, 2**31 - 1)
    assert kind == "profile" or run(np.float32([[2]]), 3).tolist() == [[16]]


def test_ctrl_c_stops_a_loop_whose_condition_is_constant(x, interrupt):
    endless = relay.loops.while_loop(lambda v: relay.const(True), [x], lambda v: [-v])
    model = tvmlite.compile(module([x], relay.abs(relay.TupleGetItem(endless(x), 0))))
    with pytest.raises(KeyboardInterrupt):
        interrupt()
        model(numbers(2))


def test_ctrl_c_stops_a_model_between_kernels(interrupt):
    matrix = product = tensor("matrix", ANY, ANY)
    for _ in range(2000):
        product = relay.nn.dense(product, matrix)
    # The last kernel fails, which would hide an interrupt that came only at the end.
    model = tvmlite.compile(module([matrix], relay.reshape(product, (1,))))
    with pytest.raises(KeyboardInterrupt) as stop:
        interrupt()
        model(np.zeros((1500, 1500), "float32"))
    assert stop.value.__context__ is None
    assert model(np.ones((1, 1), "float32")).tolist() == [1]

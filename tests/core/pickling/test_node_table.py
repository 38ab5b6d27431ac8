import copy
import io
import pickle
import pickletools

import numpy as np
import pytest

import tvmlite as tvm
from tvmlite import te, tir
from tvmlite.ir import assert_structural_equal


def round_trip(value, protocol=None):
    data = pickle.dumps(value, protocol)
    assert b"tvmlite._" not in data
    return pickle.loads(data)


def every_kind_of_node():
    n, v, k = te.size_var("n"), te.var("v", "float32"), te.reduce_axis((0, 4))
    buffer = tir.decl_buffer((n,), name="B", strides=[te.var("s")], offset_factor=4)
    ib = tir.ir_builder.create()
    ib.scope_attr(k, "pragma_note", "text")
    cell = ib.allocate("uint64", 1)
    cell[0] = 2**64 - 1
    with ib.for_range(0, n, kind="unroll") as i, ib.while_loop(cell[0] > 0):
        ib.emit(buffer.vstore(i, tir.Shuffle([buffer.vload(i, "float32x4")], [3, 0]) + tir.Let(v, -0.0, tir.exp(v))))
        ib.emit(tir.AssertStmt(i < 3, "message", tir.call_extern("int32", "f", tir.Select(i > 1, i, 0))))
    return [tir.PrimFunc([buffer], ib.get(), attrs={"a": 1}), te.max(te.placeholder((4,))[k], axis=k)]


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_every_kind_of_node_comes_back(protocol):
    nodes = every_kind_of_node()
    restored = round_trip(nodes, protocol)
    assert_structural_equal(restored, nodes, map_free_vars=True)
    assert repr(restored) == repr(nodes)


def test_a_pickle_names_one_function():
    names = [
        argument for op, argument, _ in pickletools.genops(pickle.dumps(every_kind_of_node(), 2)) if op.name == "GLOBAL"
    ]
    assert [name for name in names if "tvmlite" in name] == ["tvmlite.ir restore"]


def test_identity_holds_across_separately_reachable_nodes():
    x, call = te.var("x"), tir.call_extern("int32", "f")
    first, parts, last = round_trip((x + call, {"x": x, "call": call}, x + call))
    assert first.a.value is parts["x"] and first.b is parts["call"] and last is first
    assert parts["x"] is not x


def test_picklers_may_take_turns():
    chain = [te.var("x")]
    for _ in range(3000):
        chain.append(chain[-1] + 1)
    files = io.BytesIO(), io.BytesIO()
    picklers = [pickle.Pickler(file) for file in files]
    for position in 1000, 3000, 2000:
        for pickler in picklers:
            pickler.dump(chain[position])
    for file in files:
        unpickler = pickle.Unpickler(io.BytesIO(file.getvalue()))
        short, long, middle = (unpickler.load() for _ in range(3))
        for _ in range(1000):
            short, long = short + 1, long.a
        assert short is middle is long


def test_a_pickler_that_failed_leaves_the_next_one_unharmed():
    A = te.placeholder((4,), name="A")
    B = te.compute((4,), lambda i: A[i], attrs={"unpicklable": lambda: None})
    failed, idle = pickle.Pickler(io.BytesIO()), pickle.Pickler(io.BytesIO())
    failed.dump(A)
    idle.dump(te.var("x"))
    idle.dump(A.shape[0])
    with pytest.raises((pickle.PicklingError, AttributeError)):
        failed.dump(B)
    assert round_trip(A).name == "A"


def test_a_deep_chain_and_each_of_its_links_pickle_in_linear_space():
    chain = [te.var("x")]
    for _ in range(100_000):
        chain.append(chain[-1] * 3)
    assert_structural_equal(round_trip(chain[-1]), chain[-1], map_free_vars=True)
    assert len(pickle.dumps(chain[:5000])) < 5000 * 200


def long_schedule(length):
    tensors = [te.placeholder((8,), name="A")]
    for _ in range(length):
        tensors.append(te.compute((8,), lambda i: tensors[-1][i] + 1))
    schedule = te.create_schedule(tensors[-1].op)
    for producer, consumer in zip(tensors[1:], tensors[2:]):
        schedule[producer].compute_at(schedule[consumer], consumer.op.axis[0])
    return schedule, tensors


def test_two_thousand_stages():
    schedule, tensors = round_trip(long_schedule(2000))
    assert schedule[tensors[1]].attach_stage is schedule[tensors[2]]
    assert tensors[2].op.input_tensors[0] is tensors[1] is tensors[1].op.output(0)
    twin = copy.deepcopy(schedule)
    assert twin[tensors[1]].attach_stage is twin[tensors[2]] is not schedule[tensors[2]]


@pytest.mark.parametrize("duplicate", [round_trip, copy.deepcopy])
def test_a_copied_schedule_goes_on_alone(duplicate):
    A, k = te.placeholder((te.var("n"), 9), name="A"), te.reduce_axis((0, 9), "k")
    B = te.compute(A.shape[:1], lambda i: te.sum(A[i, k], axis=k), name="B")
    schedule = te.create_schedule(B.op)
    schedule[schedule.cache_read(A, "local", [B])].transform_layout(lambda i, j: [j, i])
    schedule.rfactor(B, schedule[B].split(k, 4)[1])
    schedule[B].parallel(schedule[B].op.axis[0])
    before = str(tvm.lower(schedule, [A, B]))
    twin, args = duplicate((schedule, [A, B]))
    assert str(tvm.lower(twin, args)) == before
    twin[args[1]].split(twin[args[1]].op.axis[0], 2)
    assert str(tvm.lower(schedule, [A, B])) == before
    a, b = np.arange(27, dtype="float32").reshape(3, 9), np.empty(3, "float32")
    tvm.build(twin, args)(a, b)
    np.testing.assert_array_equal(b, a.sum(1))


def test_a_module_comes_back():
    module = tvm.IRModule({"f": every_kind_of_node()[0]})
    assert_structural_equal(round_trip(module), module, map_free_vars=True)


def test_a_later_format_and_an_unknown_class_are_refused():
    with pytest.raises(tvm.TVMError, match="version 3"):
        tvm.ir.restore(3, "empty", "te.Stage")
    with pytest.raises(tvm.TVMError, match="te.Novelty"):
        tvm.ir.restore(1, "empty", "te.Novelty")


def test_a_bare_loop_kind_names_no_private_module():
    saved = tir.ForKind.PARALLEL.__reduce_ex__(4)
    assert saved[0] is tvm.ir.restore and saved[0](*saved[1]) is tir.ForKind.PARALLEL

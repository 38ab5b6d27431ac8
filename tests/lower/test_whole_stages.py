import numpy as np
import pytest
from support.kernels import integers, run

import tvmlite
from tvmlite import te, tir


def two_stage_scan(steps, width):
    X, state = te.placeholder((steps, width), "int32", "X"), te.placeholder((steps, width), "int32", "state")
    first = te.compute((1, width), lambda _, j: X[0, j], "first")
    doubled = te.compute((steps, width), lambda t, j: state[t - 1, j] * 2, "doubled")
    update = te.compute((steps, width), lambda t, j: doubled[t, j] + X[t, j], "update")
    return X, doubled, update, te.scan(first, update, state, [X])


def doubling(x):
    out = x.copy()
    for t in range(1, len(x)):
        out[t] += out[t - 1] * 2
    return out


SCHEDULES = {
    "default": lambda s, doubled, update, scan: None,
    "inlined": lambda s, doubled, update, scan: (s[doubled].compute_inline(), s[update].compute_inline()),
    "attached": lambda s, doubled, update, scan: s[doubled].compute_at(
        s[update], s[update].split(update.op.axis[1], 4)[0]
    ),
    "vector": lambda s, doubled, update, scan: s[update].vectorize(s[update].split(update.op.axis[1], 4)[1]),
    "time split": lambda s, doubled, update, scan: s[scan].unroll(s[scan].split(scan.op.scan_axis, 3)[1]),
    "cached": lambda s, doubled, update, scan: (
        s.cache_read(scan.op.state_placeholder[0], "local", [doubled]),
        s.cache_write(update, "local"),
    ),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_scan_of_several_stages(name):
    X, *stages = two_stage_scan(te.var("steps"), te.var("width"))
    s = te.create_schedule(stages[-1].op)
    SCHEDULES[name](s, *stages)
    for shape in (8, 7), (1, 3):
        x = integers(*shape)
        run(s, [X, stages[-1]], [x], doubling(x))


def test_a_scan_of_several_states_with_a_reduction_and_two_first_steps():
    W = te.placeholder((3, 3), "int32")
    a, b = te.placeholder((6, 3), "int32"), te.placeholder((6,), "int32")
    k = te.reduce_axis((0, 3))
    firsts = te.compute((2, 3), lambda t, j: t + j), te.compute((2,), lambda t: 1)
    next_a = te.compute((6, 3), lambda t, j: te.sum(a[t - 2, k] * W[k, j], axis=k))
    next_b = te.compute((6,), lambda t: b[t - 1] + next_a[t, 0])
    A, B = te.scan(firsts, [next_a, next_b], [a, b])
    w, rows, totals = integers(3, 3), [np.arange(3), np.arange(1, 4)], [1, 1]
    for _ in range(4):
        rows.append(rows[-2] @ w)
        totals.append(totals[-1] + rows[-1][0])
    for s in None, te.auto_schedule([A, B]):
        run(s, [W, A, B], [w], [np.array(rows), np.array(totals)])


@pytest.mark.parametrize("back", [0, 2])
def test_a_step_reads_only_steps_that_exist(back):
    state = te.placeholder((5,), "int32", "state")
    scan = te.scan(te.compute((1,), lambda _: 1), te.compute((5,), lambda t: state[t - back] + 1), state)
    with pytest.raises(tvmlite.TVMError, match="'state' out of range"):
        tvmlite.lower(te.create_schedule(scan.op), [scan])


def test_the_steps_of_a_scan_keep_their_order():
    X, doubled, _, scan = two_stage_scan(4, 4)
    s = te.create_schedule(scan.op)
    outer, inner = s[scan].split(scan.op.scan_axis, 2)
    for mistake in lambda: s[scan].parallel(outer), lambda: s[scan].reorder(inner, outer):
        with pytest.raises(tvmlite.TVMError, match="in order"):
            mistake()
    s[doubled].compute_at(s[scan], outer)
    with pytest.raises(tvmlite.TVMError, match="time loop"):
        tvmlite.lower(s, [X, scan])


def test_an_extern_of_several_outputs_between_computes():
    def split(ins, outs):
        ib = tir.ir_builder.create()
        source, even, odd = map(ib.buffer_ptr, (*ins, *outs))
        with ib.for_range(0, outs[0].shape[0], kind="parallel") as i:
            even[i], odd[i] = source[2 * i], source[2 * i + 1]
        return ib.get()

    n = te.var("n")
    A = te.placeholder((2 * n,), "int32")
    B = te.compute(A.shape, lambda i: A[i] + 1)
    even, odd = te.extern([(n,), (n,)], [B], split)
    C = te.compute((n,), lambda i: even[i] * odd[i])
    s = te.create_schedule(C.op)
    s[B].compute_inline()
    a = integers(10)
    run(s, [A, C], [a], (a[::2] + 1) * (a[1::2] + 1))


def test_the_declared_buffers_of_an_extern_are_bound_and_checked():
    A = te.placeholder((3, 4), "int32")

    def corner(strides):
        declared = tir.decl_buffer((te.var(), te.var()), "int32", "view", strides=strides, offset_factor=1)
        last = [size - 1 for size in declared.shape]
        return te.extern((1,), [A], lambda ins, outs: outs[0].vstore([0], ins[0].vload(last)), in_buffers=[declared])

    a = integers(3, 4)
    run(None, [A, corner([te.var(), 1])], [a], a[-1, -1:])
    with pytest.raises(tvmlite.TVMError, match="stride of dimension 0.* as 5, but it is 4"):
        run(None, [A, corner([5, 1])], [a], a[-1, -1:])


def test_a_step_may_read_an_earlier_step_of_an_inner_stage():
    X, state = te.placeholder((6,), "int32", "X"), te.placeholder((6,), "int32", "state")
    doubled = te.compute((6,), lambda t: state[t] * 2, "doubled")
    update = te.compute((6,), lambda t: doubled[t - 1] + te.if_then_else(t > 1, doubled[t - 2], 0), "update")
    result = te.scan(te.compute((1,), lambda _: X[0]), update, state)
    run(None, [X, result], [np.ones(6, "int32")], np.array([1, 2, 6, 16, 44, 120]))


def test_only_the_steps_of_a_scan_see_its_state():
    X, doubled, update, result = two_stage_scan(4, 3)
    (first,), (state,) = result.op.init, result.op.state_placeholder
    other_scan = te.scan(first, te.compute((4, 3), lambda t, j: state[t - 1, j]), state)
    for hidden in state, doubled, other_scan:
        total = te.compute((4, 3), lambda t, j, hidden=hidden: result[t, j] + hidden[t, j])
        s = te.create_schedule(total.op)
        s[doubled].compute_inline()
        with pytest.raises(tvmlite.TVMError, match="has a value only within a step"):
            tvmlite.lower(s, [X, total])


def test_two_tensors_cannot_have_one_buffer():
    A, shared = te.placeholder((4,), name="A"), tir.decl_buffer((4,), name="shared")
    B = te.compute((4,), lambda i: A[i] + 1)
    with pytest.raises(tvmlite.TVMError, match="'shared' to two tensors"):
        tvmlite.lower(te.create_schedule(B.op), [shared], binds={B: shared, A: shared})
    with pytest.raises(tvmlite.TVMError, match="'shared' to two tensors"):
        te.extern((4,), [A], lambda ins, outs: outs[0].vstore(0, 1.0), in_buffers=shared, out_buffers=shared)


def cache_twice(s, state, step):
    s.cache_read(s.cache_read(state, "shared", [step]), "local", [step])


SCAN_PRIMITIVES = {
    "none": lambda s, state, step: None,
    "cache_read": lambda s, state, step: s.cache_read(state, "local", [step]),
    "cache_read twice": cache_twice,
    "cache_read of another": lambda s, state, step: s.cache_read(step.op.input_tensors[0], "local", [step]),
    "cache_read, laid out": lambda s, state, step: s[s.cache_read(state, "local", [step])].transform_layout(
        lambda t, j: [j, t]
    ),
    "cache_write": lambda s, state, step: s.cache_write(step, "local"),
    "cache_write of tiles": lambda s, state, step: (
        s[step].split(s[step].fuse(*step.op.axis), 3),
        s.cache_write(step, "local"),
    ),
    "rfactor": lambda s, state, step: s.rfactor(step, step.op.reduce_axis[0]),
    "rfactor, cached": lambda s, state, step: s.cache_write(s.rfactor(step, step.op.reduce_axis[0]), "local"),
    "transform_layout": lambda s, state, step: s[step].transform_layout(lambda t, j: [j, t // 2, t % 2]),
}


@pytest.mark.parametrize("name", SCAN_PRIMITIVES)
@pytest.mark.parametrize("in_first_value", [False, True])
def test_no_primitive_hides_a_read_of_a_later_step(name, in_first_value):
    parents, state, k = te.placeholder((5,), "int32"), te.placeholder((5, 2), "int32"), te.reduce_axis((0, 2))

    def element(t, j):
        if in_first_value:
            return te.sum(k, axis=k, init=state[parents[t], j] * 2)
        return te.sum(state[parents[t], j] + k, axis=k)

    step = te.compute((5, 2), element)
    result = te.scan(te.compute((1, 2), lambda _, j: j), step, state)
    s = te.create_schedule(result.op)
    SCAN_PRIMITIVES[name](s, state, step)
    kernel = run(s, [parents, result], [np.int32([0, 0, 1, 0, 2])], np.array([[0, 1], [1, 3], [3, 7], [1, 3], [7, 15]]))
    for later in 2, 3:
        with pytest.raises(tvmlite.TVMError, match=f"index {later} along axis 0, where the steps known so far are 2"):
            kernel(np.int32([0, 0, later, 0, 2]), np.empty((5, 2), "int32"))


def test_the_state_of_a_scan_keeps_its_layout():
    X, *_, result = two_stage_scan(4, 3)
    s = te.create_schedule(result.op)
    s[result.op.state_placeholder[0]].transform_layout(lambda t, j: [j, t])
    with pytest.raises(tvmlite.TVMError, match="state of a scan"):
        tvmlite.lower(s, [X, result])

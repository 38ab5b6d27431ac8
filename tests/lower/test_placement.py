import inspect
import pickle

import numpy as np
import pytest
from support.kernels import chain, integers, nodes, product, row_sums, run

import tvmlite
from tvmlite import te, tir


def sizes(s, args):
    return sorted(int(node.extents[0]) for node in nodes(s, args, tir.Allocate))


def test_a_producer_computes_just_the_region_that_is_read():
    A, B = chain((100, 50), 1, lambda T, i, j: T[i, j] * 2)
    C = te.compute((98, 50), lambda i, j: B[i, j] + B[i + 2, j])
    s = te.create_schedule(C.op)
    _, column, _, _ = s[C].tile(*C.op.axis, 8, 16)
    s[B].compute_at(s[C], column)
    assert sizes(s, [A, C]) == [10 * 16]
    a = integers(100, 50)
    run(s, [A, C], [a], 2 * (a[:-2] + a[2:]))


def test_dead_tensors_give_their_storage_to_later_ones():
    tensors = chain((1000,), 9, lambda T, i: T[999 - i] + 1)
    args = [tensors[0], tensors[-1]]
    assert sizes(te.create_schedule(args[1].op), args) == [1000, 1000]
    a = integers(1000)
    run(None, args, [a], a[::-1] + 9)


def test_storage_align_pads_a_stride():
    A, B, C = chain((3, 32), 2, lambda T, i, j: T[i, j] + 1)
    s = te.create_schedule(C.op)
    s[B].storage_align(B.op.axis[0], 16, 3)
    assert sizes(s, [A, C]) == [3 * 35]


def test_prefetch_and_pragmas_keep_the_result():
    A, B, C = product(9, 40, 7)
    s = te.create_schedule(C.op)
    s[C].prefetch(A, C.op.axis[0], 2)
    s[C].pragma(C.op.axis[0], "auto_unroll_max_step", 8)
    s[C].pragma(C.op.axis[1], "parallel_launch_point")
    assert "prefetch" in str(tvmlite.lower(s, [A, B, C]))
    assert [loop.loop_var.name for loop in nodes(s, [A, B, C], tir.For)] == ["j", "i"]
    a, b = integers(9, 7), integers(7, 40)
    run(s, [A, B, C], [a, b], a @ b)


def test_inlining_narrows_an_index_as_a_store_does():
    B = te.compute((4,), lambda i: i * 2**30)
    C = te.compute((4,), lambda i: B[i] // 2**30)
    s = te.create_schedule(C.op)
    s[B].compute_inline()
    run(s, [C], [], np.int32([0, 1, -2, -1]))


def test_a_second_consumer_must_see_the_data():
    A, B, C = chain((8,), 2, lambda T, i: T[i] + 1)
    D = te.compute((8,), lambda i: B[i] * C[i], "D")
    s = te.create_schedule(D.op)
    s[B].compute_at(s[D], D.op.axis[0])
    line = inspect.currentframe().f_lineno - 1
    with pytest.raises(tvmlite.TVMError, match=f"(?s)stage 'T0'.*'i' of 'D'.*consumer 'T1'.*:{line}:"):
        tvmlite.lower(s, [A, D])
    s[C].compute_at(s[D], D.op.axis[0])
    a = integers(8)
    run(s, [A, D], [a], (a + 1) * (a + 2))


@pytest.mark.parametrize(
    "mistake, words",
    [
        (lambda s, A, B, C, D: (s[C].compute_at(s[B], B.op.axis[0]), [A, D]), "does not read it"),
        (lambda s, A, B, C, D: (s[B].compute_at(s[C], C.op.axis[0]), s[C].compute_inline(), [A, D]), "is inlined"),
        (lambda s, A, B, C, D: (s[C].compute_at(s[D], D.op.axis[0]), [A, C, D]), "in args"),
        (lambda s, A, B, C, D: (s[C].compute_inline(), [A, C, D]), "in args"),
        (lambda s, A, B, C, D: ([D],), "'A', which is not in args"),
        (lambda s, A, B, C, D: ([A, A, D],), "twice"),
        (lambda s, A, B, C, D: ([A, 3, D],), "got int"),
        (lambda s, A, B, C, D: ([A, A + 1, D],), "no stage"),
    ],
)
def test_an_impossible_placement_is_refused(mistake, words):
    tensors = chain((8,), 3, lambda T, i: T[i] + 1)
    s = te.create_schedule(tensors[-1].op)
    with pytest.raises(tvmlite.TVMError, match=words):
        tvmlite.build(s, mistake(s, *tensors)[-1])


@pytest.mark.parametrize("target", ["llvm", "c"])
@pytest.mark.parametrize("inline", [False, True])
def test_a_schedule_that_leaves_an_argument_unwritten_can_be_shown_but_not_built(inline, target):
    A, B, C = chain((8,), 2, lambda T, i: T[i] + 1)
    s = te.create_schedule(C.op)
    s[B].compute_inline() if inline else s[B].compute_at(s[C], C.op.axis[0])
    module = tvmlite.lower(s, [A, B, C])
    assert str(module).count("for ") == 1
    for inputs in module, module["main"], pickle.loads(pickle.dumps(module)):
        with pytest.raises(tvmlite.TVMError, match="(?s)'T0'.*in args.*test_placement.py"):
            tvmlite.build(inputs, target=target)


@pytest.mark.parametrize("primitive", ["unroll", "vectorize"])
def test_a_huge_tile_is_refused_with_the_limit(primitive):
    A, B = chain((10**6,), 1, lambda T, i: T[i] + 1)
    s = te.create_schedule(B.op)
    getattr(s[B], primitive)(B.op.axis[0])
    with pytest.raises(tvmlite.TVMError, match="stage 'T0'.*limit is 4096"):
        tvmlite.lower(s, [A, B])


def test_a_range_must_stay_inside_the_loop_that_it_depends_on():
    A = te.placeholder((5,), "int32")

    def prefix(i):
        k = te.reduce_axis((0, i + 1), "k")
        return te.sum(A[k], axis=k)

    B = te.compute((5,), prefix)
    s = te.create_schedule(B.op)
    a = integers(5)
    run(s, [A, B], [a], a.cumsum())
    s[B].reorder(B.op.reduce_axis[0], B.op.axis[0])
    with pytest.raises(tvmlite.TVMError, match="'k' depends on 'i'"):
        tvmlite.lower(s, [A, B])


@pytest.mark.parametrize("how", ["root", "inline", "attached"])
def test_two_thousand_stages(how):
    tensors = chain((8,), 2000, lambda T, i: T[i] + i)
    s = te.create_schedule(tensors[-1].op)
    for producer, consumer in zip(tensors[1:-1], tensors[2:]):
        if how == "inline":
            s[producer].compute_inline()
        elif how == "attached":
            s[producer].compute_at(s[consumer], consumer.op.axis[0])
    a = integers(8)
    run(s, [tensors[0], tensors[-1]], [a], a + 2000 * np.arange(8))


def test_an_inlined_chain_of_stencils_does_not_blow_up():
    tensors = [te.placeholder((40,), "int32")]
    for _ in range(30):
        tensors.append(te.compute((tensors[-1].shape[0] - 1,), lambda i: tensors[-1][i] - tensors[-1][i + 1]))
    s = te.create_schedule(tensors[-1].op)
    te.schedule.AutoInlineInjective(s)
    a = integers(40)
    run(s, [tensors[0], tensors[-1]], [a], np.diff(a, 30))


@pytest.mark.parametrize("is_vector", [False, True])
def test_shared_branches_stay_shared(is_vector):
    def iterate(x, where):
        for _ in range(60):
            x = where(x % 2 == 0, x // 2, x * 3 + 1)
        return x

    A = te.placeholder((16,), "int32")
    B = te.compute((16,), lambda i: iterate(te.if_then_else(i > 0, A[i - 1], 7), te.if_then_else))
    s = te.create_schedule(B.op)
    if is_vector:
        s[B].vectorize(B.op.axis[0])
    a = integers(16)
    run(s, [A, B], [a], iterate(np.r_[7, a[:-1]], np.where))


def test_a_symbolic_factor_is_checked_when_the_kernel_runs():
    A, k, B = row_sums(3, 10)
    factor = te.var("factor")
    s = te.create_schedule(B.op)
    s.rfactor(B, s[B].split(k, factor)[1])
    a = integers(3, 10)
    kernel = run(s, [factor, A, B], [4, a], a.sum(1))
    with pytest.raises(tvmlite.TVMError, match="at least 1, got 0"):
        kernel(0, a, np.empty(3, "int32"))


LATER_PRIMITIVES = {
    "split": (lambda s, C, i, j, k: s[C].split(i, 4), 5),
    "fuse with the next": (lambda s, C, i, j, k: s[C].fuse(i, j), 5),
    "tile": (lambda s, C, i, j, k: s[C].tile(i, j, 2, 3), 5),
    "reorder": (lambda s, C, i, j, k: s[C].reorder(k, i), 1),
    "cache_write": (lambda s, C, i, j, k: s.cache_write(C, "local"), 5),
    "split and cache_write": (lambda s, C, i, j, k: (s[C].split(i, 4), s.cache_write(C, "local")), 5),
    "cache_write at the axis": (lambda s, C, i, j, k: s[s.cache_write(C, "local")].compute_at(s[C], i), 5),
    "rfactor": (lambda s, C, i, j, k: s.rfactor(C, s[C].split(k, 2)[1], 2), 6),
    "transform_layout": (lambda s, C, i, j, k: s[C].transform_layout(lambda i, j: [j, i // 2, i % 2]), 5),
}


@pytest.mark.parametrize("name", LATER_PRIMITIVES)
def test_a_stage_follows_the_axis_that_it_is_computed_at(name):
    A, k = te.placeholder((6, 5), "int32"), te.reduce_axis((0, 5))
    B = te.compute(A.shape, lambda i, k: A[i, k] * 2, "B")
    C = te.compute((6, 7), lambda i, j: te.sum(B[i, k] * (j + k), axis=k), "C")
    D = te.compute(C.shape, lambda i, j: C[i, j] + 1, "D")
    (primitive, size), s, a = LATER_PRIMITIVES[name], te.create_schedule(D.op), integers(6, 5)
    s[B].compute_at(s[C], C.op.axis[0])
    primitive(s, C, *C.op.axis, k)
    s, args = pickle.loads(pickle.dumps((s, [A, D])))
    run(s, args, [a], a * 2 @ np.add.outer(range(5), range(7)) + 1)
    (storage,) = (node for node in nodes(s, args, tir.Allocate, simple_mode=True) if node.buffer_var.name == "B")
    assert int(storage.extents[0]) == size

"""Schedules for a GPU lower to loop IR that gives the unscheduled result, in whatever order its threads run."""

import pickle
from random import Random

import pytest
from support.kernels import integers, nodes, product, row_sums
from support.lowered import check_lowered

import tvmlite
from tvmlite import te, tir


def bind(stage, axes, tags):
    for axis, tag in zip(axes, tags.split(), strict=True):
        stage.bind(axis, te.thread_axis(tag))


def tiled_product(rows, columns, depth):
    """Return a schedule with virtual threads, panels that a block loads together, and registers."""
    A, B, C = product(rows, columns, depth)
    s = te.create_schedule(C.op)
    panels = [s.cache_read(T, "shared", [C]) for T in (A, B)]
    registers = [s.cache_read(T, "local", [C]) for T in panels]
    total = s.cache_write(C, "local")
    by, bx, i, j = s[C].tile(*s[C].op.axis, 8, 4)
    (vy, i), (tx, j) = s[C].split(i, nparts=2), s[C].split(j, nparts=2)
    ty, i = s[C].split(i, nparts=2)
    s[C].reorder(vy, ty, tx, i, j)
    bind(s[C], [by, bx, vy, ty, tx], "blockIdx.y blockIdx.x vthread threadIdx.y threadIdx.x")
    s[total].compute_at(s[C], tx)
    outer, inner = s[total].split(s[total].op.reduce_axis[0], 4)
    s[total].reorder(outer, inner, *s[total].op.axis)
    for panel, register in zip(panels, registers):
        s[panel].compute_at(s[total], outer)
        s[register].compute_at(s[total], inner)
        y, rest = s[panel].split(s[panel].fuse(*s[panel].op.axis), nparts=2)
        x, rest = s[panel].split(rest, nparts=2)
        bind(s[panel], [y, x], "threadIdx.y threadIdx.x")
        s[panel].vectorize(s[panel].split(rest, 2)[1])
        s[panel].double_buffer()
    return s, [A, B, C]


@pytest.mark.parametrize("symbolic", [False, True])
def test_a_block_loads_its_panels_together(symbolic):
    a, b, sizes = integers(9, 6), integers(6, 5), {te.var("m"): 9, te.var("n"): 5, te.var("depth"): 6}
    module = tvmlite.lower(*tiled_product(*(sizes if symbolic else sizes.values())))
    check_lowered(module, [a, b], a @ b, sizes)
    assert 'A.shared = allocate(int32[32], "shared")' in str(module) and str(module).count("storage_sync") == 2


@pytest.mark.parametrize("writer", [None, 0, 3])
@pytest.mark.parametrize("factored", [False, True])
def test_a_reduction_across_threads(factored, writer):
    (A, k, B), a, tx = row_sums(5, 11), integers(5, 11), te.thread_axis("threadIdx.x")
    s = te.create_schedule(B.op)
    lane = s[B].split(k, 4)[1]
    if factored:
        partial = s.rfactor(B, lane)
        s[partial].compute_at(s[B], lane := s[B].op.reduce_axis[0])
    bind(s[B], s[B].split(s[B].op.axis[0], 2), "blockIdx.x threadIdx.y")
    s[B].bind(lane, tx)
    if writer is not None:
        s[B].set_store_predicate(tx.var.equal(writer))
    module = tvmlite.lower(s, [A, B])
    check_lowered(module, [a], a.sum(1))
    assert f"if threadIdx.x == {writer or 0}:" in str(module)


def test_each_thread_gets_the_result_of_a_reduction_that_it_keeps_to_itself():
    A, a, k = te.placeholder((3, 4), "int32"), integers(3, 4), te.reduce_axis((1, 4))
    top = te.compute((3,), lambda i: te.max(A[i, k], axis=k, init=2))
    B = te.compute((3, 4), lambda i, j: A[i, j] - top[i])
    s = te.create_schedule(B.op)
    bind(s[B], B.op.axis[1:], "threadIdx.x")
    s[top].compute_at(s[B], B.op.axis[1])
    bind(s[top], [k], "threadIdx.x")
    check_lowered(tvmlite.lower(s, [A, B]), [a], a - a[:, 1:].max(1, keepdims=True, initial=2))


@pytest.mark.parametrize("environment", [False, True])
def test_each_step_of_a_scan_is_a_launch(environment):
    X, state, x = te.placeholder((4, 7), "int32"), te.placeholder((4, 7), "int32"), integers(4, 7)
    first, step = te.compute((1, 7), lambda _, i: X[0, i]), te.compute((4, 7), lambda t, i: state[t - 1, i] + X[t, i])
    sums = te.scan(first, step, state, [X])
    s, threads = te.create_schedule(sums.op), [te.thread_axis("blockIdx.x"), te.thread_axis((0, 4), "threadIdx.x")]
    for stage in s[first], s[step]:
        for axis, thread in zip(stage.split(stage.op.axis[1], 4), threads):
            stage.bind(axis, thread)
    if environment:
        s[sums].env_threads(threads)
        s[s.cache_read(X, "local", [step])].compute_at(s[sums], threads[1])
    check_lowered(tvmlite.lower(s, [X, sums]), [x], x.cumsum(0))


@pytest.mark.parametrize("seed", range(40))
def test_any_bindings_and_scopes_give_the_unscheduled_result_or_are_refused(seed):
    random, a = Random(seed), integers(5, 7)
    A, k = te.placeholder((5, 7), "int32"), te.reduce_axis((0, 3), "k")
    B = te.compute((5, 7), lambda i, j: A[4 - i, j] * 2, "B")
    C = te.compute((5, 5), lambda i, j: te.sum(B[i, j + k], axis=k), "C")
    D = te.compute((5, 5), lambda i, j: C[i, j] + C[i, 4 - j], "D")
    s = te.create_schedule(D.op)
    for stage, reader in (s[D], None), (s[C], s[D]), (s[B], s[C]):
        for axis in random.sample(stage.leaf_iter_vars, 2):
            stage.split(axis, **{random.choice(["factor", "nparts"]): random.choice([2, 3])})
        stage.reorder(*random.sample(stage.leaf_iter_vars, len(stage.leaf_iter_vars)))
        is_attached = reader is not None and random.random() < 0.8
        if is_attached:
            stage.compute_at(reader, random.choice(reader.leaf_iter_vars))
            stage.set_scope(random.choice(["", "", "shared", "shared", "local", "warp"]))
        tags = ["threadIdx.x", "threadIdx.y", *(() if is_attached else ("blockIdx.x", "vthread"))]
        for axis, tag in zip(random.sample(stage.leaf_iter_vars, 4), random.sample(tags, random.randint(0, len(tags)))):
            if tag.startswith("thread") or axis.iter_type == tir.IterVar.DataPar:
                bind(stage, [axis], tag)
    try:
        module = tvmlite.lower(s, [A, D])
    except tvmlite.TVMError as error:
        assert "stage " in str(error) and __file__ in str(error)
        return
    c = sum(2 * a[::-1, k : k + 5] for k in range(3))
    check_lowered(module, [a], c + c[:, ::-1])


MISTAKES = {
    "needs a data axis": lambda s, B, k, copy: bind(s[B], [k], "blockIdx.x"),
    "both 'i' and 'k'": lambda s, B, k, copy: bind(s[B], [k], "threadIdx.x"),
    "got 'threadIdx.w'": lambda s, B, k, copy: bind(s[B], [k], "threadIdx.w"),
    "got str": lambda s, B, k, copy: s[B].bind(k, "threadIdx.y"),
    "8 iterations, and there are 4": lambda s, B, k, copy: s[B].bind(k, te.thread_axis((0, 4), "threadIdx.y")),
    "'shared' in common": lambda s, B, k, copy: bind(copy, copy.op.axis[:1], "blockIdx.x"),
    "'local' in common": lambda s, B, k, copy: (copy.set_scope("local"), bind(copy, copy.op.axis[:1], "threadIdx.x")),
    "same elements": lambda s, B, k, copy: s[B].set_store_predicate(s[B].bound_threads()[B.op.axis[0]].var < 2),
    "te.scan": lambda s, B, k, copy: s[B].env_threads(te.thread_axis("blockIdx.x")),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_wrong_binding_is_refused(words):
    A, k, B = row_sums(6, 8)
    s = te.create_schedule(B.op)
    copy = s[s.cache_read(A, "shared", [B])]
    bind(s[B], B.op.axis, "threadIdx.x")
    copy.compute_at(s[B], B.op.axis[0])
    with pytest.raises(tvmlite.TVMError, match=f"(?s){words}.*test_threads.py"):
        MISTAKES[words](s, B, k, copy)
        tvmlite.lower(s, [A, B])


def test_a_barrier_is_refused_in_a_loop_that_differs_by_thread():
    A = te.placeholder((4,), "int32")
    B = te.compute((4,), lambda i: te.sum(A[(k := te.reduce_axis((0, i)))], axis=k))
    s = te.create_schedule(B.op)
    bind(s[B], B.op.axis, "threadIdx.x")
    s[s.cache_read(A, "shared", [B])].compute_at(s[B], s[B].op.reduce_axis[0])
    with pytest.raises(tvmlite.TVMError, match="(?s)must wait for each other.*test_threads.py"):
        tvmlite.lower(s, [A, B])


@te.hybrid.script
def doubled(a):
    b = output_tensor(a.shape, a.dtype)  # noqa: F821
    for i in bind("threadIdx.x", 4):
        b[i] = a[i] * 2
    return b


def test_scripts_and_the_builder_have_threads_too():
    def by_hand(ins, outs):
        builder, tx = tir.ir_builder.create(), te.thread_axis("threadIdx.x")
        builder.scope_attr(tx, "thread_extent", 4)
        builder.emit(outs[0].vstore(tx.var, ins[0][tx.var] * 2))
        return builder.get()

    A, a = te.placeholder((4,), "int32"), integers(4)
    assert (doubled(a) == 2 * a).all()
    for B in doubled(A), te.extern((4,), [A], by_hand):
        s = te.create_schedule(B.op)
        check_lowered(tvmlite.lower(s, [A, B]), [a], 2 * a)
        assert [loop.thread_binding.thread_tag for loop in nodes(s, [A, B], tir.For)] == ["threadIdx.x"]


@pytest.mark.parametrize("target", ["llvm", "c", "cuda"])
def test_a_bound_schedule_can_be_stored_and_lowered_but_not_built(target):
    s, args = pickle.loads(pickle.dumps(tiled_product(8, 4, 4)))
    with tvmlite.target.Target(target):
        module = pickle.loads(pickle.dumps(tvmlite.lower(s, args)))
    assert 'for blockIdx.x in thread_extent(1, "blockIdx.x"):' in str(module)
    for inputs in (s, args), (module,):
        with pytest.raises(tvmlite.TVMError, match="for CPUs"):
            tvmlite.build(*inputs, target=target)

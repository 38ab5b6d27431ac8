import inspect

import pytest
from support.kernels import chain, integers, product, row_sums, run

import tvmlite
from tvmlite import te, tir


def names(stage):
    return [axis.var.name for axis in stage.leaf_iter_vars]


def test_the_leaves_are_the_loop_order():
    _, _, C = product(8, 8, 8)
    stage, (i, j), (k,) = te.create_schedule(C.op)[C], C.op.axis, C.op.reduce_axis
    assert stage.leaf_iter_vars == [i, j, k]
    io, jo, ii, ji = stage.tile(i, j, 2, 4)
    stage.reorder(k, ii)
    assert names(stage) == ["i.outer", "j.outer", "k", "j.inner", "i.inner"]
    stage.parallel(stage.fuse(jo, io))
    stage.fuse()
    assert names(stage) == ["singleton", "i.outer.j.outer.fused", "k", "j.inner", "i.inner"]
    assert stage.iter_var_attrs[stage.leaf_iter_vars[1]].iter_type == tir.IterVar.Parallelized
    assert len(stage.relations) == 4 and len(stage.all_iter_vars) == 9


def test_cache_write_and_rfactor_leave_the_stage_that_scripts_expect():
    _, k, B = row_sums(8, 8)
    s = te.create_schedule(B.op)
    s[B].split(B.op.axis[0], 2)
    cache = s.cache_write(B, "local")
    assert (cache.name, cache.shape, names(s[cache]), names(s[B])) == (
        "B.local",
        [4, 2],
        ["i.outer.c", "i.inner.c", "k"],
        ["i"],
    )
    partial = s.rfactor(cache, s[cache].split(k, 4)[1], factor_axis=1)
    assert (partial.name, partial.shape, s[cache].op.name) == ("B.local.rf", [4, 4, 2], "B.local.repl")
    assert len(s[cache].op.reduce_axis) == len(partial.op.reduce_axis) == 1 and s[cache].origin_op is cache.op


MISTAKES = {
    "reduction axis. Apply rfactor": lambda s, C, i, j, k: s[C].vectorize(k),
    "factor from 1": lambda s, C, i, j, k: s[C].split(i, 0),
    "nparts from 1": lambda s, C, i, j, k: s[C].split(i, nparts=-3),
    "integer factor": lambda s, C, i, j, k: s[C].split(i, 2.5),
    "exactly one": lambda s, C, i, j, k: s[C].split(i, 2, 2),
    "sizes alone": lambda s, C, i, j, k: s[C].split(i, j + 1),
    "already split": lambda s, C, i, j, k: (s[C].split(i, 2), s[C].split(i, 2)),
    "already fused": lambda s, C, i, j, k: (s[C].fuse(i, j), s[C].parallel(i)),
    "another stage": lambda s, C, i, j, k: s[C].unroll(te.reduce_axis((0, 2), "i")),
    "replaced it": lambda s, C, i, j, k: (s.cache_write(C, "local"), s[C].unroll(k)),
    "needs an axis": lambda s, C, i, j, k: s[C].unroll(i.var),
    "adjacent": lambda s, C, i, j, k: s[C].fuse(i, k),
    "one kind": lambda s, C, i, j, k: s[C].fuse(j, k),
    "twice": lambda s, C, i, j, k: s[C].reorder(i, i),
    "inline a reduction": lambda s, C, i, j, k: s[C].compute_inline(),
    "its own loop": lambda s, C, i, j, k: s[C].compute_at(s[C], i),
    "data axis": lambda s, C, i, j, k: s.rfactor(C, i),
    "factor_axis from -3 to 2": lambda s, C, i, j, k: s.rfactor(C, k, 3),
    "reader of 'C'": lambda s, C, i, j, k: s.cache_read(C, "local", [C]),
    "tag of a GPU thread": lambda s, C, i, j, k: s[C].bind(i, j),
    "one to one": lambda s, C, i, j, k: s[C].transform_layout(lambda i, j: [i + j]),
    "decl_tensor_intrin": lambda s, C, i, j, k: s[C].tensorize(i, None),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_refusal_names_the_stage_the_reason_and_the_line(words):
    _, _, C = product(8, 8, 8)
    with pytest.raises(tvmlite.TVMError, match=words) as error:
        MISTAKES[words](te.create_schedule(C.op), C, *C.op.axis, *C.op.reduce_axis)
    assert "stage 'C'" in str(error.value)
    assert f"{__file__}:{inspect.getsourcelines(MISTAKES[words])[1]}" in str(error.value)


def test_a_refused_primitive_changes_nothing():
    A, B, C = product(5, 6, 7)
    s = te.create_schedule(C.op)
    with pytest.raises(tvmlite.TVMError):
        s[C].tile(*C.op.axis, 2, 0)
    assert names(s[C]) == ["i", "j", "k"]
    a, b = integers(5, 7), integers(7, 6)
    run(s, [A, B, C], [a, b], a @ b)


def test_normalize_gives_a_schedule_of_its_own():
    A, B, C = chain((8,), 2, lambda T, i: T[i] + 1)
    s = te.create_schedule(C.op)
    outer, inner = s[C].split(C.op.axis[0], 4)
    s[B].compute_at(s[C], outer)
    twin = s.normalize()
    twin[C].split(inner, 2)
    assert (len(s[C].leaf_iter_vars), len(twin[C].leaf_iter_vars)) == (2, 3) and twin[B].attach_stage is twin[C]
    a = integers(8)
    run(twin, [A, C], [a], a + 2)


def test_groups_nest_and_are_placed_together():
    A, B, C, D, E = chain((12,), 4, lambda T, i: T[i] + 1)
    s = te.create_schedule(E.op)
    inner = s.create_group(outputs=C, inputs=B, include_inputs=True)
    outer = s.create_group(outputs=D, inputs=A)
    assert (s[B].group, s[C].group, inner.group, s[D].group, s[E].group) == (inner, inner, outer, outer, None)
    outer.compute_at(s[E], s[E].split(E.op.axis[0], 5)[0])
    assert str(tvmlite.lower(s, [A, E])).count("int32[5]") == 3
    a = integers(12)
    run(s, [A, E], [a], a + 4)


def test_auto_inline_leaves_outputs_reductions_and_scheduled_stages():
    A, B, C, D = chain((4, 4), 3, lambda T, i, j: T[i, j] + 1)
    k = te.reduce_axis((0, 4))
    R = te.compute((4,), lambda i: te.sum(D[i, k], axis=k), "R")
    E = te.compute((4,), lambda i: R[i] * 2, "E")
    s = te.create_schedule(E.op)
    s[C].unroll(C.op.axis[1])
    te.schedule.AutoInlineInjective(s)
    text = str(tvmlite.lower(s, [A, E]))
    assert [name in text for name in ("T0", "T1", "T2", "R[")] == [False, True, False, True]


def test_a_group_counts_what_it_holds_directly():
    _, first, second, last = chain((4,), 3, lambda T, i: T[i] + 1)
    s = te.create_schedule(last.op)
    inner, outer = s.create_group(second, first), s.create_group(second, first, include_inputs=True)
    s.cache_write(second, "local")
    assert (inner.num_child_stages, outer.num_child_stages) == (2, 2)

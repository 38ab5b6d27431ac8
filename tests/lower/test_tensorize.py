import itertools

import numpy as np
import pytest
from support.kernels import chain, integers, nodes, product, run

import tvmlite
from tvmlite import te, tir

# Each intrinsic adds this to a result once, which shows where it ran.
MARK = 1000


def loops(ib, extents):
    """Yield the variables of nested loops, once, inside them."""
    if not extents:
        yield ()
        return
    with ib.for_range(0, extents[0]) as first:
        for rest in loops(ib, extents[1:]):
            yield (first, *rest)


def product_intrinsic(m, n, depth, parts=("body", "reset", "update"), strides=None, **buffer_options):
    A, B, C = product(m, n, depth)
    strides = strides or {}
    binds = {
        T: tir.decl_buffer(T.shape, "int32", T.name, strides=strides.get(T.name, [te.var(), 1]), **buffer_options)
        for T in (A, B, C)
    }

    def emit(ins, outs):
        (a, b), (c,) = ins, outs

        def code(resets, updates):
            ib = tir.ir_builder.create()
            for i, j in loops(ib, [m, n]):
                if resets:
                    ib.emit(c.vstore([i, j], MARK))
                for (k,) in loops(ib, [depth]) if updates else ():
                    ib.emit(c.vstore([i, j], c.vload([i, j]) + a.vload([i, k]) * b.vload([k, j])))
            return ib.get()

        made = {"body": code(True, True), "reset": code(True, False), "update": code(False, True)}
        return tuple(made[name] if name in parts else None for name in made)

    return te.decl_tensor_intrin(C.op, emit, "tile", binds=binds)


def tensorized_product(sizes, tile, intrinsic):
    A, B, C = product(*sizes)
    s = te.create_schedule(C.op)
    io, jo, ii, ji = s[C].tile(*C.op.axis, *tile[:2])
    ko, ki = s[C].split(C.op.reduce_axis[0], tile[2])
    s[C].reorder(io, jo, ko, ii, ji, ki)
    s[C].tensorize(ii, intrinsic)
    return s, [A, B, C]


@pytest.mark.parametrize("tile", list(itertools.product([1, 2], [1, 4], [1, 3])))
@pytest.mark.parametrize("steps", [1, 2])
@pytest.mark.parametrize("strides", ["symbolic", "constant", "wrong on unit axes"])
def test_every_combination_of_unit_axes(tile, steps, strides):
    (m, n, depth), sizes = tile, (4, 8, tile[2] * steps)
    declared = {"A": [sizes[2], 1], "B": [8, 1], "C": [8, 1]}
    if strides == "symbolic":
        declared = {name: [te.var(), te.var()] for name in declared}
    elif strides != "constant":
        shapes = {"A": (m, depth), "B": (depth, n), "C": (m, n)}
        declared = {name: [99 if e == 1 else s for e, s in zip(shapes[name], declared[name])] for name in declared}
    a, b = integers(4, sizes[2]), integers(sizes[2], 8)
    intrinsic = product_intrinsic(*tile, strides=declared, offset_factor=1)
    run(*tensorized_product(sizes, tile, intrinsic), [a, b], a @ b + MARK)


@pytest.mark.parametrize("parts", [("body", "reset", "update"), ("body", "update"), ("reset", "update")])
@pytest.mark.parametrize("offset_factor", [0, 1])
def test_a_reduction_loop_outside_the_intrinsic(parts, offset_factor):
    a, b = integers(4, 9), integers(9, 8)
    intrinsic = product_intrinsic(2, 4, 3, parts, offset_factor=offset_factor)
    run(*tensorized_product((4, 8, 9), (2, 4, 3), intrinsic), [a, b], a @ b + MARK)


def test_tiles_at_a_ragged_edge_run_as_plain_loops():
    a, b = integers(5, 7), integers(7, 9)
    expected = a @ b
    expected[:4, :8] += MARK
    for sizes in (5, 9, 7), [te.var() for _ in range(3)]:
        run(*tensorized_product(sizes, (2, 4, 3), product_intrinsic(2, 4, 3)), [a, b], expected)


@pytest.mark.parametrize(
    "intrinsic, words",
    [
        (lambda: product_intrinsic(2, 4, 3, ["body"]), "'k.outer' is outside it"),
        (lambda: product_intrinsic(2, 8, 3), r"cover \[2, 4\].*covers \[2, 8\]"),
        (lambda: product_intrinsic(2, 4, 3, strides={"B": [5, 1]}), "as 5, but it is 8"),
        (lambda: product_intrinsic(2, 4, 3, strides={"B": None}), "compact.* as 4, but it is 8"),
    ],
)
def test_a_mismatch_is_refused(intrinsic, words):
    with pytest.raises(tvmlite.TVMError, match=f"(?s)stage 'C'.*{words}.*test_tensorize.py"):
        tvmlite.lower(*tensorized_product((4, 8, 9), (2, 4, 3), intrinsic()))


def test_what_sizes_decide_is_checked_when_the_kernel_runs():
    intrinsic = product_intrinsic(2, 4, 3, strides={"B": [8, 1]}, offset_factor=1)
    a, b = integers(2, 3), integers(3, 8)
    kernel = run(*tensorized_product((2, te.var("n"), 3), (2, 4, 3), intrinsic), [a, b], a @ b + MARK)
    with pytest.raises(tvmlite.TVMError, match="as 8, but it is 4"):
        kernel(a, integers(3, 4), np.empty((2, 4), "int32"))


def scaling_intrinsic(length, combine):
    X, scale = te.placeholder((length,), "int32", "X"), te.var("scale")
    Y = te.compute((length,), lambda i: combine(X[i], scale))

    def emit(ins, outs, scalars):
        ib = tir.ir_builder.create()
        for (i,) in loops(ib, [length]):
            ib.emit(outs[0].vstore([i], combine(ins[0].vload([i]), scalars[0]) + MARK))
        return ib.get()

    return te.decl_tensor_intrin(Y.op, emit, scalar_params=[scale], default_buffer_params={"offset_factor": 1})


def test_different_bodies_are_both_shown():
    A, B = chain((3, 8), 1, lambda T, i, j: T[i, j] - i)
    s = te.create_schedule(B.op)
    s[B].tensorize(B.op.axis[1], scaling_intrinsic(8, lambda x, scale: x * scale))
    with pytest.raises(tvmlite.TVMError, match=r"(?s)stage: +A\[i0, i1\] - .*intrinsic: X\[i\] \* "):
        tvmlite.lower(s, [A, B])


@pytest.mark.parametrize("length", [8, te.var("length")])
def test_sizes_and_scalar_parameters_are_matched(length):
    A, B = chain((3, 8), 1, lambda T, i, j: T[i, j] * (i + 2))
    s = te.create_schedule(B.op)
    s[B].tensorize(B.op.axis[1], scaling_intrinsic(length, lambda x, scale: x * scale))
    a = integers(3, 8)
    run(s, [A, B], [a], a * np.c_[2:5] + MARK)


def test_a_tensorized_stage_inside_its_consumer_reads_a_cache():
    A, B, C = product(4, 8, 3)
    D = te.compute(C.shape, lambda i, j: C[i, j] * 2)
    s = te.create_schedule(D.op)
    _, column, _, _ = s[D].tile(*D.op.axis, 2, 4)
    s[s.cache_read(B, "local", [C])].compute_at(s[D], column)
    s[C].compute_at(s[D], column)
    s[C].tensorize(C.op.axis[0], product_intrinsic(2, 4, 3, ["body"], strides={"B": None, "C": None}))
    a, b = integers(4, 3), integers(3, 8)
    run(s, [A, B, D], [a, b], (a @ b + MARK) * 2)


def test_an_intrinsic_called_directly():
    A, scaled = te.placeholder((3, 12), "int32"), scaling_intrinsic(8, lambda x, scale: x * scale)
    B = te.compute((3, 8), lambda i: scaled(A[i, 2:10], i + 2))
    a = integers(3, 12)
    run(None, [A, B], [a], a[:, 2:10] * np.c_[2:5] + MARK)
    with pytest.raises(tvmlite.TVMError, match=r"needs the shape \[8\]"):
        te.compute((3, 8), lambda i: scaled(A[i, 0:7], 1))


def test_an_intrinsic_called_directly_inside_a_reduction():
    A, B, k = te.placeholder((5, 2, 2, 3), "int32"), te.placeholder((2, 3, 4), "int32"), te.reduce_axis((0, 2))
    tile = product_intrinsic(2, 4, 3, offset_factor=1)
    C = te.compute((5, 2, 4), lambda i: tile(A[i, k, 0:2, 0:3], B[k, 0:3, 0:4], reduce_axis=k))
    s = te.create_schedule(C.op)
    s[C].parallel(s[C].split(C.op.axis[0], 2)[0])
    a, b = integers(5, 2, 2, 3), integers(2, 3, 4)
    run(s, [A, B, C], [a, b], np.einsum("nkij,kjl->nil", a, b) + MARK)


@pytest.mark.parametrize("pointer", [lambda buffer: buffer.access_ptr("rw"), lambda buffer: buffer.data])
def test_a_pointer_to_a_view_starts_at_the_view(pointer):
    X = te.placeholder((4,), "int32")
    copy = te.decl_tensor_intrin(
        te.compute((4,), lambda i: X[i]).op,
        lambda ins, outs: tir.call_extern(
            "handle", "memcpy", pointer(outs[0]), pointer(ins[0]), tir.const(16, "int64")
        ),
    )
    A, B = chain((3, 4), 1, lambda T, i, j: T[2 - i, j])
    s = te.create_schedule(B.op)
    s[B].tensorize(B.op.axis[1], copy)
    assert len(nodes(s, [A, B], tir.For)) == 1
    a = integers(3, 4)
    a.flags.writeable = False
    run(s, [A, B], [a], a[::-1])


def test_a_second_tensorize_of_an_axis_replaces_the_first():
    A, V = te.placeholder((4,)), te.placeholder((4,))
    B, pattern = te.compute((4,), lambda i: A[i] + 1), te.compute((4,), lambda i: V[i] + 1)
    s = te.create_schedule(B.op)
    for code in (lambda *_: tir.call_extern("int32", "first")), (lambda *_: tir.call_extern("int32", "second")):
        s[B].tensorize(B.op.axis[0], te.decl_tensor_intrin(pattern.op, code))
    assert [call.name for call in nodes(s, [A, B], tir.Call)] == ["second"]

"""A builder's parallel or vector loop means what the serial one does, and stays concurrent where that is plain."""

from functools import partial
from random import Random

import numpy as np
import pytest
from support.kernels import nodes, run

import tvmlite
from tvmlite import te, tir, topi

ROWS, COLUMNS = 24, 20


def elementwise(ib, kind, a, out, m, n):
    with ib.for_range(0, m * n, kind=kind) as i:
        out[i] = a[i] + out[i]


def backwards(ib, kind, a, out, m, n):
    with ib.for_range(0, m * n, kind=kind) as i:
        out[m * n - 1 - i] = a[i]


def fused(ib, kind, a, out, m, n):
    with ib.for_range(0, m * n, kind=kind) as i:
        out[i // n, i % n] = a[i]


def along_rows(ib, kind, a, out, m, n):
    with ib.for_range(0, m, kind=kind) as i:
        start = ib.let("start", i * n)
        out[start] = a[start]
        with ib.for_range(1, n) as j:
            out[start + j] = out[start + j - 1] + a[i, j]


def down_columns(ib, kind, a, out, m, n):
    with ib.for_range(0, n, kind=kind) as j:
        out[j] = a[j]
        with ib.for_range(1, m) as i:
            out[i * n + j] = out[(i - 1) * n + j] + a[i, j]


def chunks(ib, kind, a, out, m, n):
    with ib.for_range(0, (m * n + 6) // 7, kind=kind) as task, ib.for_range(task * 7, te.min(task * 7 + 7, m * n)) as i:
        out[i] = a[i]


def guarded_tiles(ib, kind, a, out, m, n):
    with ib.for_range(0, m, kind=kind) as i, ib.for_range(0, (n + 7) // 8 * 8) as j, ib.if_scope(j < n):
        out[i * n + j] = a[i, j]


def histogram_of_each_row(ib, kind, a, out, m, n):
    with ib.for_range(0, m, kind=kind) as i, ib.for_range(0, n) as j:
        out[i, a[i, j]] += 1


def from_the_row_before(ib, kind, a, out, m, n):
    with ib.for_range(1, m) as t, ib.for_range(1, n - 1, kind=kind) as j:
        out[t * n + j] = out[(t - 1) * n + j - 1] + out[(t - 1) * n + j + 1] + a[t, j]


def own_scratch(ib, kind, a, out, m, n):
    with ib.for_range(0, m * n, kind=kind) as i:
        scratch = ib.allocate("int32", 1)
        scratch[0] = a[i]
        out[i] = scratch[0] * 2


def written_out(ib, kind, a, out, m, n):
    with ib.for_range(0, m * n // 200, kind=kind) as i:
        for k in range(200):
            out[i * 200 + k] += a[i * 200 + k]


def vectors(ib, kind, a, out, m, n):
    with ib.for_range(0, m * n // 4, kind=kind) as i:
        out[tir.Ramp(i * 4, 1, 4)] = a[tir.Ramp(i * 4, 1, 4)]


def pointer_to(ib, source, offset):
    pointer = ib.pointer("int32")
    ib.emit(partial(tir.LetStmt, pointer.asobject().data, source.asobject().access_ptr("rw", offset=offset)))
    return pointer


def pointer_to_each_row(ib, kind, a, out, m, n):
    with ib.for_range(0, m, kind=kind) as i:
        row = pointer_to(ib, out, i * n)
        with ib.for_range(0, n) as j:
            row[j] = a[i, j]


def running_sum(ib, kind, a, out, m, n):
    with ib.for_range(1, m * n, kind=kind) as i:
        out[i] = out[i - 1] + a[i]


def total(ib, kind, a, out, m, n):
    with ib.for_range(0, m * n, kind=kind) as i:
        out[0] += a[i]


def histogram(ib, kind, a, out, m, n):
    with ib.for_range(0, m * n, kind=kind) as i:
        out[ib.let("bin", a[i])] += 1


def shared_scratch(ib, kind, a, out, m, n):
    scratch = ib.allocate("int32", 1)
    with ib.for_range(0, m * n, kind=kind) as i:
        scratch[0] = a[i]
        out[i] = scratch[0] * 2


def overlapping_rows(ib, kind, a, out, m, n):
    with ib.for_range(0, m - 1, kind=kind) as i, ib.for_range(0, n + 1) as j:
        out[i * n + j] += a[i, 0]


def two_views(ib, kind, a, out, m, n):
    with ib.for_range(0, n, kind=kind) as i:
        out[i, 0] = out[i] + out[i * n] + a[i]
        out[i] += 1


def overlapping_vectors(ib, kind, a, out, m, n):
    with ib.for_range(0, m * n // 4, kind=kind) as i:
        out[tir.Ramp(i * 3, 1, 4)] = a[tir.Ramp(i * 4, 1, 4)]


def through_a_pointer(ib, kind, a, out, m, n):
    shifted = pointer_to(ib, out, 1)
    with ib.for_range(0, m * n - 1, kind=kind) as i:
        shifted[i] = out[i] + a[i]


def pointer_to_one_place(ib, kind, a, out, m, n):
    with ib.for_range(0, m * n, kind=kind) as i:
        pointer_to(ib, out, 0)[0] += a[i]


INDEPENDENT = [
    *(elementwise, backwards, fused, along_rows, down_columns, chunks, guarded_tiles, histogram_of_each_row),
    *(from_the_row_before, own_scratch, written_out, vectors, pointer_to_each_row),
]
DEPENDENT = [
    *(running_sum, total, histogram, shared_scratch, overlapping_rows, two_views, overlapping_vectors),
    *(through_a_pointer, pointer_to_one_place),
]


def declare(write, kind, symbolic=False):
    shape = (te.var("m"), te.var("n")) if symbolic else (ROWS, COLUMNS)

    def body(ins, outs):
        ib = tir.ir_builder.create()
        write(ib, kind, ib.buffer_ptr(ins[0]), ib.buffer_ptr(outs[0]), *shape)
        return ib.get()

    A = te.placeholder(shape, "int32")
    B = te.extern(shape, [A], body)
    return te.create_schedule(B.op), [A, B]


def has_threads(schedule, args):
    return any(loop.kind == tir.ForKind.PARALLEL for loop in nodes(schedule, args, tir.For))


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("write", INDEPENDENT + DEPENDENT)
def test_only_an_independent_loop_keeps_its_threads(write, symbolic):
    assert has_threads(*declare(write, "parallel", symbolic)) == (write in INDEPENDENT)


@pytest.mark.parametrize("write", INDEPENDENT + DEPENDENT)
def test_every_kind_of_loop_gives_the_serial_result(write):
    a = np.random.default_rng(0).integers(0, COLUMNS, (ROWS, COLUMNS), "int32")
    results = {kind: np.zeros_like(a) for kind in ("serial", "parallel", "vectorize")}
    for kind, result in results.items():
        tvmlite.build(*declare(write, kind))(a, result)
        np.testing.assert_array_equal(result, results["serial"])


def test_a_function_that_is_built_by_hand_is_checked_too():
    ib, buffers = tir.ir_builder.create(), [tir.decl_buffer((64,), "int32") for _ in range(2)]
    running_sum(ib, "vectorize", *map(ib.buffer_ptr, buffers), 8, 8)
    sums = np.zeros(64, "int32")
    tvmlite.build(tvmlite.IRModule.from_expr(tir.PrimFunc(buffers, ib.get())))(np.ones(64, "int32"), sums)
    assert sums.tolist() == list(range(64))


def test_a_loop_that_only_calls_a_function_keeps_its_threads():
    def write(ib, kind, a, out, m, n):
        with ib.for_range(0, m, kind=kind) as i:
            ib.emit(tir.call_extern("int32", "fill", out.asobject().access_ptr("w", offset=i * n)))

    assert has_threads(*declare(write, "parallel"))


def test_the_loops_of_the_library_keep_their_threads():
    keys, weights = te.placeholder((te.var("rows"), 500), "int32"), te.placeholder((500,))
    (ordered,) = topi.sort_by([keys], lambda a, b: weights[a[0]] < weights[b[0]], axis=1)
    assert has_threads(te.create_schedule(ordered.op), [keys, weights, ordered])


def keeps_threads_rightly(random):
    """Draw a loop, and return whether it stays parallel. If so, try every pair of its iterations for a dependence."""
    count, width, step = random.randint(2, 5), random.randint(1, 4), random.randint(-5, 5)

    def draw_index():
        a, b = random.choice([step] * 5 + [0, 1]), random.choice([0, 1, 1, 2, 5, -6])
        c, modulus = random.choice([0, 0, 1, 3, 40]), random.choice([1000, 1000, 1000, 7])
        return lambda i, j: (a * i + b * j + c + 50) % modulus

    stores, load, limit = [draw_index() for _ in range(random.randint(1, 2))], draw_index(), random.randint(1, 8)

    def write(ib, kind, a, out, m, n):
        with ib.for_range(1, count + 1, kind=kind) as i, ib.for_range(0, width) as j, ib.if_scope(i + j <= limit):
            for store in stores:
                out[store(i, j)] = out[load(i, j)] + 1

    if not has_threads(*declare(write, "parallel")):
        return False
    points = [(i, j) for i in range(1, count + 1) for j in range(width) if i + j <= limit]
    written = {(store(i, j), i) for store in stores for i, j in points}
    touched = written | {(load(i, j), i) for i, j in points}
    assert all(i == other for place, i in written for same, other in touched if place == same)
    return True


def test_no_drawn_loop_with_a_dependence_keeps_its_threads():
    assert sum(keeps_threads_rightly(Random(seed)) for seed in range(600)) > 40


@pytest.mark.parametrize("kind", ["vectorize", "parallel"])
def test_the_rows_of_a_view_may_overlap(kind):
    def overlap_add(ins, outs):
        ib, view = tir.ir_builder.create(), tir.decl_buffer((16, 3), "int32", data=outs[0].data, strides=(1, 1))
        frames, sums, windows = map(ib.buffer_ptr, (ins[0], outs[0], view))
        with ib.for_range(0, 18) as i:
            sums[i] = 0
        with ib.for_range(0, 16, kind=kind) as i, ib.for_range(0, 3) as j:
            windows[i, j] = windows[i, j] * 2 + frames[i, j]
        return ib.get()

    frames, data = te.placeholder((16, 3), "int32"), np.arange(48, dtype="int32").reshape(16, 3)
    sums, expected = te.extern((18,), [frames], overlap_add), np.zeros(18, "int32")
    for i, j in np.ndindex(16, 3):
        expected[i + j] = expected[i + j] * 2 + data[i, j]
    run(None, [frames, sums], [data], expected)

"""Building and calling small kernels."""

from contextlib import ExitStack

import numpy as np

import tvmlite
from support.guards import guarded_like
from tvmlite import te, tir

rng = np.random.default_rng(0)


def integers(*shape, dtype="int32"):
    return rng.integers(-9, 10, shape).astype(dtype)


def run(schedule, args, inputs, expected, target="llvm"):
    """Check that the kernel gives `expected`, one array or a list, and writes nothing around it."""
    schedule = schedule or te.create_schedule(args[-1].op)
    expected = expected if isinstance(expected, list) else [expected]
    tensors = [argument for argument in args if isinstance(argument, te.Tensor)][-len(expected) :]
    kernel = tvmlite.build(schedule, args, target)
    with ExitStack() as guards:
        outputs = [guards.enter_context(guarded_like(np.asarray(e, t.dtype))) for e, t in zip(expected, tensors)]
        kernel(*inputs, *outputs)
    for output, wanted in zip(outputs, expected):
        np.testing.assert_array_equal(output, wanted)
    return kernel


def nodes(schedule, args, classes, **options):
    """Return the nodes of the lowered kernel that are instances of `classes`."""
    found = []
    body = tvmlite.lower(schedule, args, **options)["main"].body
    tir.stmt_functor.post_order_visit(body, lambda node: found.append(node) if isinstance(node, classes) else None)
    return found


def product(m, n, depth, dtype="int32"):
    A, B = te.placeholder((m, depth), dtype, "A"), te.placeholder((depth, n), dtype, "B")
    k = te.reduce_axis((0, depth), "k")
    return A, B, te.compute((m, n), lambda i, j: te.sum(A[i, k] * B[k, j], axis=k), name="C")


def row_sums(rows, columns, dtype="int32"):
    A, k = te.placeholder((rows, columns), dtype, "A"), te.reduce_axis((0, columns), "k")
    return A, k, te.compute((rows,), lambda i: te.sum(A[i, k], axis=k), name="B")


def chain(shape, length, step, dtype="int32"):
    """Return a placeholder and `length` stages, each `step(previous, *indices)`."""
    tensors = [te.placeholder(shape, dtype, "A")]
    for number in range(length):
        tensors.append(te.compute(shape, lambda *index: step(tensors[-1], *index), f"T{number}"))
    return tensors

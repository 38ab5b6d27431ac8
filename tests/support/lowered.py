"""Runs lowered loop IR in Python, GPU threads too, and fails on any access outside an allocation or an argument."""

import math
from itertools import zip_longest

import numpy as np

from support.evaluation import Evaluation
from tvmlite import tir

# What storage holds before it is written.
STALE = 12345


class _Evaluation(Evaluation):
    def place(self, access):
        """Return the array and the index of an access, or None if this lane is masked."""
        if access.predicate is not None and not self(access.predicate):
            return None
        array, index = self.variables[access.buffer.data], self(access.indices[0])
        assert 0 <= index < len(array), f"{access.buffer.name}[{index}] is out of range"
        return array, index

    def __call__(self, node):
        if not isinstance(node, tir.BufferLoad):
            return super().__call__(node)
        array, index = self.place(node) or ([STALE], 0)
        return int(array[index])


def _steps(stmt, names, order):
    """Run a statement, and yield at each barrier."""
    value = _Evaluation(names, None)
    if isinstance(stmt, tir.SeqStmt):
        for part in stmt.seq:
            yield from _steps(part, names, order)
    elif isinstance(stmt, tir.For):
        values = range(value(stmt.min), value(stmt.min) + value(stmt.extent))
        iterations = [_steps(stmt.body, names | {stmt.loop_var: each}, order) for each in values]
        if stmt.thread_binding is None:
            for iteration in iterations:
                yield from iteration
        elif stmt.thread_binding.thread_tag.startswith("blockIdx"):
            for block in order(iterations):
                list(block)
        else:
            # Each thread runs as far ahead of the others as the barriers let it.
            for reached in zip_longest(*order(iterations)):
                assert all(reached), "only some threads reach a barrier"
                yield True
    elif isinstance(stmt, tir.IfThenElse):
        case = stmt.then_case if value(stmt.condition) else stmt.else_case
        yield from () if case is None else _steps(case, names, order)
    elif isinstance(stmt, tir.Allocate):
        storage = np.full(math.prod(max(value(extent), 0) for extent in stmt.extents), STALE)
        yield from _steps(stmt.body, names | {stmt.buffer_var: storage}, order)
    elif isinstance(stmt, tir.LetStmt):
        yield from _steps(stmt.body, names | {stmt.var: value(stmt.value)}, order)
    elif isinstance(stmt, tir.AssertStmt | tir.AttrStmt):
        assert isinstance(stmt, tir.AttrStmt) or value(stmt.condition), stmt.message
        yield from _steps(stmt.body, names, order)
    elif isinstance(stmt, tir.BufferStore):
        lanes = [_Evaluation(names, None, lane) for lane in range(stmt.value.type.lanes)]
        for (array, index), result in [(at, lane(stmt.value)) for lane in lanes if (at := lane.place(stmt))]:
            array[index] = result
    elif isinstance(stmt.value, tir.Call):
        assert stmt.value.op.name == "tir.tvm_storage_sync"
        yield True


def check_lowered(module, inputs, expected, sizes=None):
    """Check that a function of integer arrays gives `expected`, whichever way round its threads run."""
    function = module["main"]
    for order in list, reversed:
        arrays = [np.array(array).ravel() for array in inputs] + [np.full(np.size(expected), STALE)]
        names = {buffer.data: array for buffer, array in zip(function.arguments, arrays, strict=True)}
        list(_steps(function.body, names | (sizes or {}), order))
        np.testing.assert_array_equal(arrays[-1], np.ravel(expected))

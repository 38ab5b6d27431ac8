"""The parameters of a kernel, and the prologue that solves and checks their sizes."""

from collections.abc import Container, Sequence
from functools import reduce
from itertools import takewhile
from operator import or_

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.arith.indices import constant
from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.expr import IntImm, PrimExpr, SizeVar, Var
from tvmlite._core.ir.intrinsics import message, quoted
from tvmlite._core.ir.node import is_pure
from tvmlite._core.ir.operators import as_index, is_index
from tvmlite._core.ir.stmt import NOTHING, AssertStmt, LetStmt, SeqStmt, Stmt, sequence
from tvmlite._core.ir.walk import collect
from tvmlite._runtime.signature import ArrayParam, ScalarParam, Symbol

_SEPARATE_CHECKS = 16


class Parameters:
    """The sizes that each call decides. The binder finds the plain ones; the prologue solves and checks the rest."""

    def __init__(self, arguments: Sequence[Var | Buffer], written: Container[int]) -> None:
        self.symbol_names: list[str] = []
        self._scalars = dict.fromkeys(one for one in arguments if isinstance(one, Var))
        self._symbols: dict[Var, Symbol] = {}
        self._offsets: dict[Var, None] = {}
        # A size that is no plain variable, the variable that holds what the call gave for it, and where it stands.
        self._formulas: list[tuple[PrimExpr, Var, str]] = []
        self._of_inputs: set[Symbol | int] = set()
        # Arrays come first, since a scalar may also be one of their sizes.
        arrays = {n: self._array(one, n in written) for n, one in enumerate(arguments) if isinstance(one, Buffer)}
        self.params = tuple(self._scalar(one) if isinstance(one, Var) else arrays[n] for n, one in enumerate(arguments))
        # A scalar argument has a slot already, so its symbol needs another variable.
        sizes = (Var(size.name, size.type) if size in self._scalars else size for size in self._symbols)
        self.slots = (*(one.data if isinstance(one, Buffer) else one for one in arguments), *sizes)

    def _size(self, size: PrimExpr, owner: str, what: str) -> int | Symbol:
        if isinstance(size, IntImm):
            return size.value
        variable = size if isinstance(size, Var) else Var(str(size), "int64")
        if variable is not size:
            self._formulas.append((size, variable, f"argument {quoted(owner)}: the {what}"))
        if variable not in self._symbols:
            self._symbols[variable] = Symbol(len(self._symbols))
            self.symbol_names.append(variable.name)
        return self._symbols[variable]

    def _array(self, buffer: Buffer, writes: bool) -> ArrayParam:
        shape = tuple(self._size(size, buffer.name, f"size of axis {n}") for n, size in enumerate(buffer.shape))
        strides = tuple(self._size(step, buffer.name, f"stride of axis {n}") for n, step in enumerate(buffer.strides))
        if not writes:
            self._of_inputs.update(shape, strides)
        if isinstance(buffer.elem_offset, Var):
            self._offsets[buffer.elem_offset] = None
        elif constant(buffer.elem_offset) != 0:
            raise TVMValueError(
                f"argument {buffer.name!r} starts at its first element, but has the elem_offset {buffer.elem_offset}"
            )
        return ArrayParam(buffer.name, buffer.dtype, shape, writes, strides or None, bool(buffer.buffer_type))

    def _scalar(self, variable: Var) -> ScalarParam:
        symbol = self._symbols.get(variable)
        return ScalarParam(variable.name, variable.dtype, None if symbol is None else symbol.index)

    def with_prologue(self, body: Stmt) -> Stmt:
        """Return `body` after the statements that give the other sizes their values, and check them all."""
        values = self._solve()
        checks = _sign_checks([size for size in (*values, *self._scalars) if isinstance(size, SizeVar)])
        output_checks: list[Stmt] = []
        for size, given, what in self._formulas:
            text = message(f"{what} must be {quoted(given.name)} = {{0}}, got {{1}}", size, given)
            group = checks if self._symbols[given] in self._of_inputs else output_checks
            group.append(AssertStmt(size.equal(given), text, NOTHING))
        lets = list(values.items())
        for offset in self._offsets:
            if self._is_given(offset):
                template = f"an array starts at its first element, so {quoted(offset.name)} must be 0, got {{0}}"
                checks.append(AssertStmt(offset.equal(0), message(template, offset), NOTHING))
            else:
                lets.append((offset, as_index(0)))
        # Inputs that an operator refuses leave no right size for its output, so its own message comes first.
        steps = list(body.seq) if isinstance(body, SeqStmt) else [body]
        conditions = list(takewhile(_checks_only_sizes, steps))
        body = sequence([*checks, *conditions, *output_checks, *steps[len(conditions) :]])
        for variable, value in reversed(lets):
            body = LetStmt(variable, value, body)
        return body

    def _is_given(self, variable: Var) -> bool:
        return variable in self._scalars or variable in self._symbols

    def _solve(self) -> dict[Var, PrimExpr]:
        """Find the variables that appear only inside formulas, such as n in a size n + 1."""
        solved: dict[Var, PrimExpr] = {}
        count = None
        while count != len(solved):
            count = len(solved)
            for size, given, _ in self._formulas:
                unknown = [one for one in collect(size, Var) if not self._is_given(one) and one not in solved]
                line = Analyzer().as_linear(size, unknown[0]) if len(unknown) == 1 and is_index(unknown[0]) else None
                if line is not None and constant(line[0]):
                    solved[unknown[0]] = (given - line[1]) // line[0]
        return solved


def _sign_checks(sizes: list[Var]) -> list[Stmt]:
    """Return the checks that no size is negative. Many sizes share one."""
    if len(sizes) > _SEPARATE_CHECKS:
        return [AssertStmt(reduce(or_, sizes) >= 0, message("every size must be at least 0"), NOTHING)]
    texts = (message(f"the size {quoted(size.name)} must be at least 0, got {{0}}", size) for size in sizes)
    return [AssertStmt(size >= 0, text, NOTHING) for size, text in zip(sizes, texts)]


def _checks_only_sizes(stmt: Stmt) -> bool:
    return isinstance(stmt, AssertStmt) and stmt.body is NOTHING and is_pure(stmt.condition) and is_pure(stmt.message)

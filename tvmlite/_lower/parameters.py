"""The parameters of a kernel, and the prologue that solves and checks their sizes."""

from functools import reduce
from itertools import takewhile
from operator import or_

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.expr import IntImm, PrimExpr, SizeVar, Var
from tvmlite._core.ir.function import PrimFunc
from tvmlite._core.ir.intrinsics import message, quoted
from tvmlite._core.ir.node import is_pure
from tvmlite._core.ir.operators import is_index
from tvmlite._core.ir.stmt import NOTHING, AssertStmt, LetStmt, SeqStmt, Stmt, sequence
from tvmlite._core.ir.walk import collect
from tvmlite._lower.loops import constant
from tvmlite._runtime.signature import ArrayParam, ScalarParam, Symbol

_SEPARATE_CHECKS = 16


class Parameters:
    """The sizes that each call decides. The binder finds the plain ones; the prologue solves and checks the rest."""

    def __init__(self, function: PrimFunc) -> None:
        self.scalars = {param: None for param in function.arguments if isinstance(param, Var)}
        self.symbols: dict[Var, Symbol] = {}
        self.slots: list[Var] = []
        self.names: list[str] = []
        self.offsets: dict[Var, None] = {}
        self.formulas: list[tuple[PrimExpr, Var, str]] = []
        self.of_inputs: set[Var] = set()

    def _entry(self, size: PrimExpr, owner: str, what: str) -> int | Symbol:
        if isinstance(size, IntImm):
            return size.value
        variable = size if isinstance(size, Var) else Var(str(size), "int64")
        if variable is not size:
            self.formulas.append((size, variable, f"argument {quoted(owner)}: the {what}"))
        if variable not in self.symbols:
            self.symbols[variable] = Symbol(len(self.slots))
            self.names.append(variable.name)
            # A scalar argument has a slot already.
            self.slots.append(Var(variable.name, variable.type) if variable in self.scalars else variable)
        return self.symbols[variable]

    def array_param(self, buffer: Buffer, writes: bool) -> ArrayParam:
        shape = tuple(self._entry(size, buffer.name, f"size of axis {n}") for n, size in enumerate(buffer.shape))
        strides = tuple(self._entry(step, buffer.name, f"stride of axis {n}") for n, step in enumerate(buffer.strides))
        if not writes:
            self.of_inputs.update(self.slots[size.index] for size in (*shape, *strides) if isinstance(size, Symbol))
        if isinstance(buffer.elem_offset, Var):
            self.offsets[buffer.elem_offset] = None
        elif constant(buffer.elem_offset) != 0:
            raise TVMValueError(
                f"argument {buffer.name!r} starts at its first element, but has the elem_offset {buffer.elem_offset}"
            )
        return ArrayParam(buffer.name, buffer.dtype, shape, writes, strides or None, bool(buffer.buffer_type))

    def scalar_param(self, variable: Var) -> ScalarParam:
        if variable in self.symbols:
            return ScalarParam(variable.name, variable.dtype, self.symbols[variable].index)
        return ScalarParam(variable.name, variable.dtype)

    def with_prologue(self, body: Stmt) -> Stmt:
        known, solved = {*self.scalars, *self.symbols}, self._solve()
        checks = _sign_checks([size for size in (*solved, *self.scalars) if isinstance(size, SizeVar)])
        output_checks: list[Stmt] = []
        for size, given, what in self.formulas:
            text = message(f"{what} must be {quoted(given.name)} = {{0}}, got {{1}}", size, given)
            (checks if given in self.of_inputs else output_checks).append(AssertStmt(size.equal(given), text, NOTHING))
        for offset in self.offsets:
            if offset in known:
                text = message(
                    f"an array starts at its first element, so {quoted(offset.name)} must be 0, got {{0}}", offset
                )
                checks.append(AssertStmt(offset.equal(0), text, NOTHING))
        # Inputs that an operator refuses leave no right size for its output, so its own message comes first.
        steps = list(body.seq) if isinstance(body, SeqStmt) else [body]
        conditions = list(takewhile(_checks_only_sizes, steps))
        body = sequence([*checks, *conditions, *output_checks, *steps[len(conditions) :]])
        for variable, value in reversed([*solved.items(), *((o, 0) for o in self.offsets if o not in known)]):
            body = LetStmt(variable, value, body)
        return body

    def _solve(self) -> dict[Var, PrimExpr]:
        """Find the variables that appear only inside formulas, such as n in a size n + 1."""
        solved: dict[Var, PrimExpr] = {}
        count = None
        while count != len(solved):
            count = len(solved)
            for size, given, _ in self.formulas:
                unknown = [v for v in collect(size, Var) if not (v in self.scalars or v in self.symbols or v in solved)]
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

"""Kernels as C99 functions: for the runtime, or standalone with no runtime, no heap and little stack."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from tvmlite._codegen.c.expressions import Expressions
from tvmlite._codegen.c.statements import Statements
from tvmlite._codegen.c.syntax import Code, c_type
from tvmlite._codegen.c.unit import Unit
from tvmlite._codegen.queries import imported_sources
from tvmlite._codegen.ranges import Ranges
from tvmlite._codegen.reports import Reports
from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.dtype import HANDLE, INT64
from tvmlite._core.ir.expr import Call, StringImm
from tvmlite._core.ir.function import PrimFunc
from tvmlite._core.ir.walk import collect
from tvmlite._lower.kernel import LoweredKernel, prepare_kernel
from tvmlite._lower.safety.escapes import lent_to_python
from tvmlite._runtime.abi import C_DECLARATIONS
from tvmlite._runtime.signature import ArrayParam, Signature


@dataclass(frozen=True)
class StaticKernel:
    """A standalone function. If it can fail it returns a status, of which k stands for `checks[k - 1]`."""

    name: str
    workspace_bytes: int
    can_fail: bool
    checks: tuple[str, ...]

    def call(self, arguments: Sequence[str], workspace: str) -> str:
        """Return a call. `workspace` is a pointer to bytes, aligned to `WORKSPACE_ALIGNMENT`."""
        passed = [*arguments, workspace] if self.workspace_bytes else arguments
        return f"{self.name}({', '.join(passed)})"


class KernelUnit(Unit):
    """A C source file that kernels are added to."""

    def add_static(self, function: PrimFunc, name: str, returns_status: bool = False) -> StaticKernel:
        """Define a lowered function of constant shapes, with a typed parameter for each of its arguments.

        With `returns_status`, an extern call that stands as a statement and gives an int32 other than 0 ends it.
        """
        kernel = prepare_kernel(function, 1)
        if kernel.signature.symbols:
            raise TVMValueError(f"standalone C needs constant shapes, got the sizes {list(kernel.signature.symbols)}")
        body = self._begin(kernel, has_runtime=False, returns_status=returns_status)
        body.define(name, kernel.body)
        return StaticKernel(name, body.workspace_bytes, body.values.can_fail, tuple(body.values.reports.checks))

    def add_kernel(self, kernel: LoweredKernel, symbol: str) -> Signature:
        """Define `int32_t symbol(Slot *args, Runtime *runtime)`."""
        if C_DECLARATIONS not in self.definitions:
            self.definitions.append(C_DECLARATIONS)
        body = self._begin(kernel, has_runtime=True, returns_status=False)
        body.define(f"{symbol}_body", kernel.body)
        body.define_entry(f"int32_t {symbol}(Slot *args, Runtime *runtime)", f"{symbol}_body", "args", [])
        return body.values.reports.complete(kernel.signature)

    def _begin(self, kernel: LoweredKernel, has_runtime: bool, returns_status: bool) -> Statements:
        for source in imported_sources(kernel.body, "import_c"):
            self.add_source(source)
        externs = [call.args[0] for call in collect(kernel.body, Call) if call.op.name.endswith("_extern")]
        self.reserved |= self.imported_names() | {name.value for name in externs if isinstance(name, StringImm)}
        lent = lent_to_python(kernel.body) if has_runtime else set()
        body = Statements(Expressions(self, Ranges(kernel), Reports(), has_runtime), returns_status, lent)
        for var, param in zip_longest(kernel.slots, kernel.signature.params):
            if isinstance(param, ArrayParam):
                is_const = not param.writes and param.dtype != "handle"
                pointee = f"const {c_type(param.dtype)}" if is_const else c_type(param.dtype)
                value = body.add_parameter(param.name, Code("", HANDLE, pointee=pointee), is_distinct=True)
            else:
                value = body.add_parameter(var.name, Code("", INT64 if var.type.is_index else var.type))
            body.values.variables[var] = [value]
        return body

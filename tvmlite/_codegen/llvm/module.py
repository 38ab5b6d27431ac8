"""What the functions of one kernel share: declarations, constants, alias tags and reports."""

from collections.abc import Sequence

from tvmlite._codegen.llvm.imports import Import
from tvmlite._codegen.llvm.values import Value, quote
from tvmlite._codegen.ranges import Ranges
from tvmlite._codegen.reports import Reports
from tvmlite._core.ir.dtype import HANDLE
from tvmlite._core.ir.expr import Var
from tvmlite._lower.kernel import LoweredKernel
from tvmlite._lower.safety.escapes import lent_to_python
from tvmlite._runtime.abi import KERNEL_PREFIX
from tvmlite._targets.aarch64 import tuned_as
from tvmlite._targets.machine import Machine
from tvmlite._targets.target import Target

_METADATA = (
    '!0 = !{!"branch_weights", i32 2000, i32 1}',
    '!1 = !{!"storage"}',
    # Every loop claims to be peeled enough already: LLVM can abort when it peels a last iteration.
    "!2 = distinct !{!2, !3}",
    '!3 = !{!"llvm.loop.peeled.count", i32 64}',
)


class ModuleText:
    """A module of LLVM text in the making. If it `is_final`, no optimiser will improve it, nor has to understand it."""

    def __init__(self, kernel: LoweredKernel, target: Target, imports: Sequence[Import], is_final: bool) -> None:
        self.target, self.machine, self.is_final = target, target.machine, is_final
        self.ranges, self.reports = Ranges(kernel), Reports()
        self.imported = {name: signature for item in imports for name, signature in item.functions.items()}
        self.declarations: dict[str, str] = {}
        self.functions: list[str] = []
        self.tags: dict[Var, str] = {}
        self.lent = lent_to_python(kernel.body)
        self.size = self.largest_function = 0  # In instructions.
        self.scalar_work = self.other_work = 0.0  # Instructions run in loops that an optimiser could speed up, or not.
        self.is_trusted = all(item.is_trusted for item in imports)  # LLVM is certain not to abort on it.
        self.user_intrinsics: list[str] = []
        self._strings: dict[str, str] = {}
        self._metadata = list(_METADATA)

    def new_tag(self) -> str:
        """Return the suffix that tells LLVM that an access overlaps none with another tag."""
        number = len(self._metadata)
        self._metadata.append(f'!{number} = !{{!"storage{number}", !1, i64 0}}')
        self._metadata.append(f"!{number + 1} = !{{!{number}, !{number}, i64 0}}")
        return f", !tbaa !{number + 1}"

    def string(self, text: str) -> Value:
        """Return the address of a C string."""
        return Value(HANDLE, self._strings.setdefault(text, f"@{KERNEL_PREFIX}.text{len(self._strings)}"))

    def text(self) -> str:
        strings = [
            f"{name} = private constant [{len(text.encode(errors='surrogatepass')) + 1} x i8] c{quote(text + chr(0))}"
            for text, name in self._strings.items()
        ]
        attributes = f"attributes #0 = {{ nounwind {_attributes(self.machine)} }}"
        return "\n".join([*strings, *self.functions, *self.declarations.values(), attributes, *self._metadata, ""])


def _attributes(machine: Machine) -> str:
    if machine.is_arm:
        # A CPU's name would turn on features beyond those that the code records.
        return f'"target-cpu"="generic" "tune-cpu"="{tuned_as(machine.cpu.name)}"'
    # Vectors of 512 bits are split in two unless a function asks for them.
    widths = '"min-legal-vector-width"="512" "prefer-vector-width"="512"'
    # In a frame that is not aligned, each spilled vector may straddle two cache lines.
    return f"alignstack={machine.vector_bytes} {widths}" if machine.vector_bytes > 16 else widths

"""Shows what passes do, and how long they take."""

import sys
import time
from dataclasses import dataclass

from tvmlite._core.ir.ir_module import IRModule
from tvmlite._core.transform.passes import ModulePass, Pass, PassContext, PassInfo


def PrintIR(header: str = "", show_meta_data: bool = False) -> Pass:
    """Return a pass that prints the module to standard error."""

    def show(mod: IRModule, context: PassContext) -> IRModule:
        print(f"PrintIR({header}):\n{mod}", file=sys.stderr)
        return mod

    return ModulePass(show, PassInfo(0, "PrintIR"))


@dataclass
class _Run:
    name: str
    depth: int
    start: float
    seconds: float = 0.0
    in_other_passes: float = 0.0


class PassTimingInstrument:
    """Times the passes that run in a `PassContext` which has it among its `instruments`."""

    def __init__(self) -> None:
        self._runs: list[_Run] = []
        self._open: list[_Run] = []

    def enter_pass_ctx(self) -> None:
        """Forget the earlier passes."""
        self._runs, self._open = [], []

    def run_before_pass(self, mod: IRModule, info: PassInfo) -> None:
        """Start the clock of a pass."""
        self._runs.append(_Run(info.name, len(self._open), time.perf_counter()))
        self._open.append(self._runs[-1])

    def run_after_pass(self, mod: IRModule, info: PassInfo) -> None:
        """Stop the clock of a pass."""
        # The passes inside this one that raised are still open.
        while self._open:
            run = self._open.pop()
            run.seconds = time.perf_counter() - run.start
            if self._open:
                self._open[-1].in_other_passes += run.seconds
            if run.name == info.name:
                return

    def render(self) -> str:
        """Return a line for each pass: its time, in brackets that without the passes that it ran, and its share."""
        total = sum(run.seconds for run in self._runs if run.depth == 0) or 1.0
        return "".join(
            "\t" * run.depth + f"{run.name}: {run.seconds * 1e6:.0f}us "
            f"[{(run.seconds - run.in_other_passes) * 1e6:.0f}us] ({run.seconds / total:.2%})\n"
            for run in self._runs
        )

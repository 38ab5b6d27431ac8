"""Compiled kernels as data: what the code generator makes, what files hold, and what links into a process."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from tvmlite._core.errors import TVMError
from tvmlite._core.phases import phase
from tvmlite._core.run.launch import Entry
from tvmlite._runtime.cpu import Cpu
from tvmlite._runtime.platform import PLATFORM
from tvmlite._runtime.registry import call_from_kernel
from tvmlite._runtime.signature import Signature


@dataclass(frozen=True, eq=False)
class Program:
    """The code of some kernels. `functions` maps each one's symbol to its signature, the entry first.

    `code` is an object file or a shared library. A program in C has none: its `source` is compiled with `options`
    when it is linked. `recipe` is whatever the code generator needs to build the kernels again for another CPU.
    """

    functions: dict[str, Signature]
    cpu: Cpu
    target: str
    language: Literal["llvm", "c"] = "llvm"
    source: str | Callable[[], str] | None = field(default=None, repr=False)
    code: bytes = field(default=b"", repr=False)
    options: tuple[str, ...] = ()
    recipe: Any = field(default=None, repr=False)

    @property
    def name(self) -> str:
        """The name of the entry."""
        return next(iter(self.functions.values())).name

    def text(self) -> str:
        """Return the LLVM or C text."""
        if self.source is None:
            raise TVMError(f"{self.name}: the module was loaded from a file, which holds no source")
        return self.source if isinstance(self.source, str) else self.source()

    def link(self) -> tuple[Entry, ...]:
        """Load the code into this process, and return the kernels in the order of `functions`."""
        if obstacle := self.cpu.obstacle():
            raise TVMError(f"cannot run {self.name}: {obstacle}")
        with phase("link"):
            library = self._load()
        return tuple(
            Entry(library[symbol], signature, library, [partial(call_from_kernel, c) for c in signature.callbacks])
            for symbol, signature in self.functions.items()
        )

    def _load(self) -> Any:
        if self.code and not PLATFORM.object_format.is_shared_library(self.code):
            from tvmlite._runtime.linking.jit import link_object

            return link_object(self.code, self.functions)
        from tvmlite._runtime.linking.shared_library import SharedLibrary, compile_c

        return SharedLibrary(self.code) if self.code else compile_c(self.text(), self.options)

    def describe(self) -> dict[str, Any]:
        """Return, as JSON, all that is needed beside `code` to run the kernels."""
        return {
            "functions": {symbol: signature.to_json() for symbol, signature in self.functions.items()},
            "cpu": {"triple": self.cpu.triple, "name": self.cpu.name, "features": sorted(self.cpu.features)},
            "target": self.target,
            "language": self.language,
            "options": self.options,
            "source": None if self.code else self.text(),
        }

    @staticmethod
    def from_description(description: dict[str, Any], code: bytes | memoryview) -> "Program":
        """Undo `describe`."""
        cpu = description["cpu"]
        return Program(
            functions={symbol: Signature.from_json(data) for symbol, data in description["functions"].items()},
            cpu=Cpu(cpu["triple"], cpu["name"], frozenset(cpu["features"])),
            target=description["target"],
            language=description["language"],
            source=description["source"],
            code=bytes(code),
            options=tuple(description["options"]),
        )

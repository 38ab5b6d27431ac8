"""Compiled kernels as data: what the code generator makes, what files hold, and what links into a process."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from tvmlite._core.errors import TVMError
from tvmlite._core.hooks import hook
from tvmlite._core.phases import phase
from tvmlite._core.run.launch import Entry
from tvmlite._runtime.cpu import Cpu
from tvmlite._runtime.device import kind_of
from tvmlite._runtime.global_functions import call_from_kernel
from tvmlite._runtime.linking.mapped_code import map_object
from tvmlite._runtime.platform import PLATFORM
from tvmlite._runtime.signature import Signature


class Maker(Protocol):
    """What the run time asks of the back end that made a program. A form is named as a file's extension is."""

    source_forms: tuple[str, ...]  # Those that are text to read.
    file_forms: Mapping[str, str]  # Those that can be saved, and how a comment starts in each.

    @abstractmethod
    def render(self, program: "Program", form: str) -> bytes:
        """Return the source of `program` in one of those forms."""

    @abstractmethod
    def with_manifest(self, program: "Program") -> "Program":
        """Return `program` with a source that describes itself, for a file that a user may link."""

    @abstractmethod
    def recipe_of(self, functions: Sequence[Any]) -> bytes:
        """Return lowered functions as data."""

    @abstractmethod
    def rebuild(self, programs: Sequence["Program"]) -> list["Program"]:
        """Compile again, for this CPU, one program, or several of one target that have a function each."""


class Library(Protocol):
    """Code in this process, which gives the address of a symbol."""

    def __getitem__(self, symbol: str) -> int: ...


@dataclass(frozen=True, eq=False)
class Program:
    """The code of some kernels. `functions` maps each one's symbol to its signature, the entry first.

    `code` is an object file or a shared library. A program in C has none: its `source` is compiled with `options`
    when it is linked. `recipe` is the loop IR as data, from which another CPU builds the kernels again.
    """

    functions: dict[str, Signature]
    cpu: Cpu
    target: str
    source: str | Callable[[], str] | None = field(default=None, repr=False)
    code: bytes = field(default=b"", repr=False)
    options: tuple[str, ...] = ()
    recipe: bytes | Callable[[], bytes] = field(default=b"", repr=False)

    @property
    def name(self) -> str:
        """The name of the entry."""
        return next(iter(self.functions.values())).name

    @property
    def kind(self) -> str:
        """The kind of the target."""
        return kind_of(self.target)

    @property
    def maker(self) -> Maker:
        """The back end. Asking for it imports the compiler, which loading and running never do."""
        return hook("backend_of")(self.kind)

    def text(self) -> str:
        """Return the LLVM or C text."""
        if self.source is None:
            raise TVMError(f"{self.name}: the module was loaded from a file, which holds no source")
        return self.source if isinstance(self.source, str) else self.source()

    def loop_ir(self) -> bytes:
        """Return the recipe, which is empty if the program came from a file that has none."""
        return self.recipe if isinstance(self.recipe, bytes) else self.recipe()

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

    def _load(self) -> Library:
        if self.code and not PLATFORM.object_format.is_shared_library(self.code):
            from tvmlite._runtime.linking.jit import link_object

            return map_object(self.code, self.functions) or link_object(self.code, self.functions)
        from tvmlite._runtime.linking.shared_library import SharedLibrary, compile_c

        return SharedLibrary(self.code) if self.code else compile_c(self.text(), self.options)

    def describe(self) -> dict[str, Any]:
        """Return, as JSON, all that is needed beside `code` to run the kernels."""
        return {
            "functions": {symbol: signature.to_json() for symbol, signature in self.functions.items()},
            "cpu": {"triple": self.cpu.triple, "name": self.cpu.name, "features": sorted(self.cpu.features)},
            "asks_only_for_needs": True,
            "target": self.target,
            "language": self.kind,
            "options": self.options,
            "source": None if self.code else self.text(),
        }

    @staticmethod
    def from_description(description: dict[str, Any], code: bytes | memoryview) -> "Program":
        """Undo `describe`."""
        triple, name, features = (description["cpu"][key] for key in ("triple", "name", "features"))
        cpu, code = Cpu(triple, name, frozenset(features)), bytes(code)
        return Program(
            functions={symbol: Signature.from_json(data) for symbol, data in description["functions"].items()},
            cpu=cpu if description.get("asks_only_for_needs") else cpu.for_old_code(code),
            target=description["target"],
            source=description["source"],
            code=code,
            options=tuple(description["options"]),
        )

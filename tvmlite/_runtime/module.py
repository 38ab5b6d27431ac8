"""Module, which `build` returns: named kernels that can be called, timed, pickled and saved."""

import operator
import pickle
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tvmlite._core.errors import TVMAttributeError, TVMError, TVMTypeError, TVMValueError
from tvmlite._core.hooks import hook
from tvmlite._core.run.binder import Binder, fast_calls
from tvmlite._core.run.launch import Entry
from tvmlite._runtime.disk import AnyPath
from tvmlite._runtime.file_format import FileFormat, sealed_kind
from tvmlite._runtime.measuring.timing import Timed
from tvmlite._runtime.program import Program

PICKLE = FileFormat("pickled module", 2)
# The name by which TVM knows a module's entry.
ENTRY_NAME = "__tvm_main__"


@fast_calls
class CompiledFunction(Binder):
    """A linked kernel as a callable that checks its arguments."""

    def __init__(self, entry: Entry) -> None:
        super().__init__(entry.signature)
        self._entry = entry

    def _link(self) -> Entry:
        return self._entry


@fast_calls
class PackedFunc(Binder):
    """One kernel of a module."""

    def __init__(self, module: "Module", index: int) -> None:
        signature = module._signatures[index]
        super().__init__(signature)
        self._module, self._index, self._name = module, index, signature.name

    def _link(self) -> Entry:
        return self._module._entries[self._index]

    def __reduce__(self) -> tuple[object, ...]:
        from tvmlite._core.pickling.pickles import seal_reduction
        from tvmlite._core.pickling.seals import Reduced

        # The module seals itself, and stays outside so that its functions share it.
        name = Reduced(seal_reduction((str, (self._name,))))
        return operator.getitem, (self._module, name)

    def __copy__(self, memo: object = None) -> "PackedFunc":
        return self

    __deepcopy__ = __copy__

    def __repr__(self) -> str:
        return f"PackedFunc({self._name!r})"


@fast_calls
class Module(Binder, Timed):
    """Compiled kernels. Calling the module calls the first; `module[name]` is any of them.

    Arguments are the kernel's arrays and scalars, in order. An array is a NumPy array, an NDArray, or anything with
    DLPack or the buffer protocol. Outputs are written in place.
    """

    entry_name = ENTRY_NAME

    def __init__(self, program: Program) -> None:
        self._program = program
        self._packed = b""
        self._signatures = list(program.functions.values())
        self._indices = {ENTRY_NAME: 0} | {signature.name: index for index, signature in enumerate(self._signatures)}
        super().__init__(self._signatures[0])
        # Link now, so that a missing extern shows at once. C text and code for another CPU are of use unlinked.
        self._linked = program.link() if program.code and program.cpu.obstacle() is None else None

    @property
    def _entries(self) -> tuple[Entry, ...]:
        if self._linked is None:
            self._linked = self._program.link()
        return self._linked

    def _link(self) -> Entry:
        return self._entries[0]

    @property
    def entry_func(self) -> PackedFunc:
        """The kernel that a call of the module runs."""
        return PackedFunc(self, 0)

    @property
    def type_key(self) -> str:
        """The language of the source, "llvm" or "c", or "library" for a module loaded from a file."""
        return "library" if self._program.source is None else self._program.kind

    @property
    def imported_modules(self) -> list["Module"]:
        """Always empty. TVM keeps the code for a GPU here."""
        return []

    def get_function(self, name: str, query_imports: bool = False) -> PackedFunc:
        """Return the kernel called `name`."""
        if not isinstance(name, str):
            raise TVMTypeError(f"expected the name of a function, got {type(name).__name__} {name!r}")
        if name not in self._indices:
            names = ", ".join(repr(signature.name) for signature in self._signatures)
            raise TVMAttributeError(f"the module has no function {name!r}: expected one of {names}")
        return PackedFunc(self, self._indices[name])

    def __getitem__(self, name: str) -> PackedFunc:
        return self.get_function(name)

    def __contains__(self, name: str) -> bool:
        return name in self._indices

    def get_source(self, fmt: str = "") -> str:
        """Return the module as LLVM text ("ll"), assembly ("asm" or "s") or, for the "c" target, C ("c").

        "h" gives the C header of the library that `export_library` writes.
        """
        program = self._program
        if fmt == "h":
            from tvmlite._runtime.exporting.c_api import header

            return header(program)
        if fmt == "":
            return program.text()
        forms = program.maker.source_forms
        if fmt not in forms:
            raise TVMValueError(f"get_source: expected one of the formats {(*forms, 'h')}, got {fmt!r}")
        return program.maker.render(program, fmt).decode()

    def save(self, file_name: AnyPath, fmt: str = "") -> None:
        """Write an object file ("o"), LLVM text ("ll"), assembly ("s"), C ("c") or the C header ("h").

        The file's extension is the default format.
        """
        from tvmlite._runtime.exporting.kernel_files import save

        save(self._program, file_name, fmt)

    def export_library(
        self,
        file_name: AnyPath,
        fcompile: Callable[..., object] | None = None,
        addons: Sequence[AnyPath] | None = None,
        **kwargs: object,
    ) -> None:
        """Write a shared library, for `runtime.load_module` or a C program.

        It is linked by `fcompile(output, files, **kwargs)`, by default `contrib.cc.create_shared`, which takes `cc` and
        `options`. `addons` are further files to link. A name that ends in ".tar" gets a tar file of the unlinked code.
        """
        from tvmlite._runtime.exporting.kernel_files import export_library

        export_library(self._program, file_name, fcompile, addons or (), kwargs)

    def _pack(self) -> bytes:
        program = self._program
        source = None if program.source is None else program.text()
        return PICKLE.pack(program.describe() | {"source": source}, [program.code, program.loop_ir()])

    def __reduce__(self) -> tuple[object, ...]:
        self._packed = self._packed or self._pack()
        return restore_module, (self._packed,)

    def __copy__(self, memo: object = None) -> "Module":
        return self

    __deepcopy__ = __copy__

    def __repr__(self) -> str:
        return f"Module({self.type_key}, {', '.join(repr(signature.name) for signature in self._signatures)})"


def load_module(path: AnyPath, fmt: str = "") -> Any:
    """Load what `export_library` wrote, an object file or LLVM text from `save`, or a library linked from those.

    Kernels give a `Module`, and a graph gives what `relay.build` does. The contents decide the format, so `fmt` is not
    needed. A file holds machine code: load only those that you trust.
    """
    from tvmlite._runtime.exporting.kernel_files import load, unpacked

    with unpacked(path) as file:
        return hook("load_graph")(file) if sealed_kind(file) == "model" else Module(load(file))


def restore_module(data: bytes) -> Module:
    """Return the module that a pickle holds, built again if this CPU cannot run its code. Pickles call this."""
    description, (code, recipe) = PICKLE.unpack(data, "the pickled module")
    # The recipe stays bytes until a CPU needs it, so most workers never import the compiler.
    program = replace(Program.from_description(description, code), recipe=bytes(recipe))
    if recipe[:1] == pickle.PROTO:
        program = replace(program, recipe=partial(_recipe_of_format_1, program, bytes(recipe)))
    if obstacle := program.cpu.obstacle():
        if not recipe:
            raise TVMError(f"cannot restore {program.name}: {obstacle}, and a module from a file cannot be rebuilt")
        (program,) = program.maker.rebuild([program])
    return Module(program)


def _recipe_of_format_1(program: Program, pickled: bytes) -> bytes:
    functions, _ = pickle.loads(pickled)
    return program.maker.recipe_of(functions)


# Pickles name this function, so it goes by its public name.
restore_module.__module__ = "tvmlite.runtime"

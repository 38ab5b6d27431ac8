"""A table of named functions, which may be loop IR or graphs."""

from collections.abc import Mapping
from typing import Any

from tvmlite._core.errors import TVMKeyError, TVMTypeError, TVMValueError
from tvmlite._core.hooks import hook
from tvmlite._core.ir.function import PrimFunc
from tvmlite._core.ir.node import Record
from tvmlite._core.ir.protocols import Structured
from tvmlite._core.portable import Portable

# A PrimFunc, or a graph's Function, which the core cannot name. That one has `_to_text(name)`, for `astext`.
ModuleFunction = Any


class GlobalVar(Record):
    """The name of a function in a module. Calling it makes a graph call."""

    __slots__ = ("_checked",)

    def __init__(self, name_hint: str, type_annot: object = None, span: None = None) -> None:
        self._assemble((), str(name_hint))
        self._checked = type_annot

    @property
    def checked_type(self) -> Any:
        """The type of the function, once type inference has found it."""
        return getattr(self, "_checked", None)

    @property
    def name_hint(self) -> str:
        return self._payload

    def __call__(self, *args: Record) -> Any:
        return hook("call_global")(self, args)

    def __repr__(self) -> str:
        return f"@{self.name_hint}"


def _name_of(key: object) -> str:
    if not isinstance(key, str | GlobalVar):
        raise TVMTypeError(f"a module's keys are names and GlobalVars, got {type(key).__name__}")
    return key if isinstance(key, str) else key.name_hint


class IRModule(Structured, Portable):
    """Functions, which are read and assigned by name or by `GlobalVar`."""

    def __init__(
        self,
        functions: Mapping[Any, ModuleFunction] | None = None,
        type_definitions: None = None,
        attrs: Mapping[str, object] | None = None,
    ) -> None:
        if not isinstance(functions, Mapping | None):
            raise TVMTypeError(f"IRModule takes a dictionary of functions, got {type(functions).__name__}")
        if type_definitions:
            raise TVMValueError("a module holds only functions: tvmlite has no algebraic data types")
        self._entries: dict[str, tuple[GlobalVar, ModuleFunction]] = {}
        self.attrs = dict(attrs or {})
        self.update(functions or {})

    @staticmethod
    def from_expr(
        expr: Record, functions: Mapping[Any, ModuleFunction] | None = None, type_defs: None = None
    ) -> "IRModule":
        """Return a module whose main function is `expr`. A graph becomes a function of its free variables."""
        module = IRModule(functions, type_defs)
        name = expr.attrs.get("global_symbol", "main") if isinstance(expr, PrimFunc) else "main"
        module[name] = expr
        return module

    def _entry(self, key: str | GlobalVar) -> tuple[GlobalVar, ModuleFunction]:
        name = _name_of(key)
        if name not in self._entries:
            raise TVMKeyError(f"the module has no function {name!r}; it has {list(self._entries)}")
        return self._entries[name]

    def __getitem__(self, key: str | GlobalVar) -> ModuleFunction:
        return self._entry(key)[1]

    def __setitem__(self, key: str | GlobalVar, function: Record) -> None:
        name = _name_of(key)
        if isinstance(key, str):
            key = self._entries[name][0] if name in self._entries else GlobalVar(name)
        self._entries[name] = key, function if isinstance(function, PrimFunc) else hook("as_function")(function)

    def __delitem__(self, key: str | GlobalVar) -> None:
        del self._entries[self._entry(key)[0].name_hint]

    def __contains__(self, key: str | GlobalVar) -> bool:
        return _name_of(key) in self._entries

    @property
    def functions(self) -> dict[GlobalVar, ModuleFunction]:
        """The functions, in the order in which they were added."""
        return dict(self._entries.values())

    def get_global_var(self, name: str) -> GlobalVar:
        """Return the `GlobalVar` of the function `name`."""
        return self._entry(name)[0]

    def get_global_vars(self) -> list[GlobalVar]:
        """Return the `GlobalVar` of each function."""
        return list(self.functions)

    def update(self, other: "IRModule | Mapping[Any, ModuleFunction]") -> None:
        """Add the functions of `other`, replacing those of the same name."""
        for key, function in (other.functions if isinstance(other, IRModule) else other).items():
            self[key] = function

    def update_func(self, var: GlobalVar, func: Record) -> None:
        """Add or replace one function."""
        self[var] = func

    def with_attr(self, attr_key: str, attr_value: object) -> "IRModule":
        """Return a copy of this module with one more attribute."""
        module = self.__copy__()
        module.attrs[attr_key] = attr_value
        return module

    def astext(self, show_meta_data: bool = True, annotate: None = None) -> str:
        """Return the module as text."""
        from tvmlite._core.ir.printer import to_text

        texts = [
            to_text(function, name) if isinstance(function, PrimFunc) else function._to_text(name)
            for name, (_, function) in self._entries.items()
        ]
        return "\n\n".join(text.rstrip("\n") for text in texts)

    def script(self, tir_prefix: str = "T", show_meta: bool = False) -> str:
        """Return the module as text. It is for reading: nothing parses it."""
        return self.astext()

    def show(self, style: None = None) -> None:
        """Print the module."""
        print(self)

    def _structure(self) -> object:
        return {name: function for name, (_, function) in self._entries.items()}, self.attrs

    def __copy__(self) -> "IRModule":
        module = IRModule(attrs=self.attrs)
        module._entries = dict(self._entries)
        return module

    def __repr__(self) -> str:
        return self.astext()

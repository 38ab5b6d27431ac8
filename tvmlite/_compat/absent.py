"""What a script gets for a name of TVM's that tvmlite lacks: an error where it is used, with what to use instead.

Scripts import much that they never use on a CPU, so an import gives a placeholder. A script that asks whether a name
exists, with `hasattr` or under a `try`, is told the truth.
"""

import dis
import sys
from types import ModuleType
from typing import NoReturn

from tvmlite._core.advice import advice_for
from tvmlite._core.errors import TVMAttributeError, TVMError

_IMPORTS = ("IMPORT_NAME", "IMPORT_FROM")


class MissingModuleError(TVMError, ModuleNotFoundError):
    """A script needs a part of TVM that tvmlite lacks."""


def absence(name: str, canonical: str) -> str:
    """Return the message about `name`. `canonical` is its usual spelling."""
    return (
        f"tvmlite, which stands in for TVM here, has no {name!r}. {advice_for(canonical)}The porting page, "
        "docs/porting.md, lists what is absent and what to use in its place"
    )


def is_only_fetched(canonical: str) -> bool:
    """Return whether the script's present instruction merely takes a name, and is not ready for a failure.

    It takes a name by importing it. Those of `topi` also stand in tables by target, as `topi.cuda.dense` does.
    """
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("tvmlite._compat.", "importlib._bootstrap")):
        frame = frame.f_back
    instruction = dis.opname[frame.f_code.co_code[frame.f_lasti]]
    if instruction not in _IMPORTS and not (instruction == "LOAD_ATTR" and canonical.startswith("tvm.topi.")):
        return False
    handlers = dis.Bytecode(frame.f_code).exception_entries  # type: ignore[attr-defined]
    return not any(handler.start <= frame.f_lasti < handler.end for handler in handlers)


def fetch_absent(name: str, canonical: str) -> "Absent":
    """Answer for an attribute that does not exist."""
    if name.endswith("__") or not is_only_fetched(canonical):
        raise TVMAttributeError(absence(name, canonical))
    return Absent(name, canonical)


class Absent(ModuleType):
    """Stands for a module, a class or a function until it is used."""

    def __init__(self, name: str, canonical: str) -> None:
        super().__init__(name)
        self._canonical = canonical

    def __getattr__(self, name: str) -> "Absent":
        return fetch_absent(f"{self.__name__}.{name}", f"{self._canonical}.{name}")

    def _refuse(self, *args: object, **options: object) -> NoReturn:
        raise MissingModuleError(absence(self.__name__, self._canonical))

    __call__ = __bool__ = __getitem__ = __iter__ = __enter__ = __exit__ = _refuse
    __instancecheck__ = __subclasscheck__ = __mro_entries__ = _refuse
    __len__ = __index__ = __float__ = __lt__ = __gt__ = __add__ = __radd__ = __mul__ = __rmul__ = _refuse

    def __repr__(self) -> str:
        return f"<{self.__name__}, which tvmlite lacks>"

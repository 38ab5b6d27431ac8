"""In TVM an executor is a module, whose functions scripts get and time by name."""

from collections.abc import Callable, Mapping
from typing import Any

from tvmlite._core.errors import TVMAttributeError, TVMKeyError
from tvmlite._runtime.measuring.timing import Timed


class MissingFunctionError(TVMKeyError, TVMAttributeError):
    """TVM raises an AttributeError for `module[name]`."""


class NamedFunctions(Timed):
    def _functions(self) -> Mapping[str, Callable[..., Any]]:
        raise NotImplementedError

    def get_function(self, name: str, query_imports: bool = False) -> Callable[..., Any]:
        """Return the function called `name`, as `self[name]` does."""
        functions = self._functions()
        if name not in functions:
            raise MissingFunctionError(f"the module has no function {name!r}: expected one of {list(functions)}")
        return functions[name]

    def __getitem__(self, name: str) -> Callable[..., Any]:
        return self.get_function(name)


def methods_of(owner: object, names: str) -> dict[str, Callable[..., Any]]:
    return {name: getattr(owner, name) for name in names.split()}

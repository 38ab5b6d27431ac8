"""TVM 0.6's fields of a target, and functions that depend on the current one."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from tvmlite import target


class Target(target.Target):
    @property
    def target_name(self) -> str:
        return self.kind.name

    @property
    def options(self) -> list[str]:
        return str(self).split()[1:]

    @property
    def libs(self) -> list[str]:
        return self.attrs.get("libs", [])

    @property
    def device_name(self) -> str:
        return self.attrs.get("device", "")


def _gpu(kind: str, model: str, options: str | Sequence[str] | None) -> Target:
    words = options.split() if isinstance(options, str) else options or ()
    return Target(" ".join([kind, f"-model={model}", *words]))


def cuda(model: str = "unknown", arch: str | None = None, options: str | Sequence[str] | None = None) -> Target:
    return _gpu("cuda" if arch is None else f"cuda -arch={arch}", model, options)


def rocm(model: str = "unknown", options: str | Sequence[str] | None = None) -> Target:
    return _gpu("rocm", model, options)


def current_target(allow_none: bool = True) -> Target | None:
    current = Target.current(allow_none)
    return current if current is None or isinstance(current, Target) else Target(str(current), current.host)


def generic_func(fdefault: Callable[..., Any]) -> Any:
    """Return a function that `@function.register(key)` replaces for the targets that have that key."""
    by_key: dict[str, Callable[..., Any]] = {}

    @wraps(fdefault)
    def dispatch(*args: Any, **options: Any) -> Any:
        keys = getattr(Target.current(), "keys", ())
        return next((by_key[key] for key in keys if key in by_key), fdefault)(*args, **options)

    def register(key: str | Sequence[str], func: Any = None, override: bool = False) -> Any:
        def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
            by_key.update(dict.fromkeys([key] if isinstance(key, str) else key, function))
            return function

        return decorate if func is None else decorate(func)

    vars(dispatch).update(register=register, fdefault=fdefault)
    return dispatch


def llvm_version_major(allow_none: bool = False) -> int:
    from llvmlite.binding import llvm_version_info

    return llvm_version_info[0]

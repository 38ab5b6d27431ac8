"""Targets: which back end makes the code, for which CPU, with which options."""

import json
import re
from collections.abc import Mapping
from contextvars import ContextVar
from functools import cached_property, lru_cache
from typing import Any

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._runtime.cpu import host_cpu
from tvmlite._targets.describe import describe_machine
from tvmlite._targets.kinds import GPU_KINDS, KINDS, TargetKind
from tvmlite._targets.machine import Machine

_OTHER_DEVICES = ("opengl", "hexagon", "nvidia")
_CPU_OPTIONS = ("mcpu", "mattr", "mtriple")
_OPTIONS: dict[str, type] = {
    "mcpu": str,
    "mattr": list,
    "mtriple": str,
    "fast-math": bool,
    "opt-level": int,
    # TVM's scripts pass these. They change nothing here.
    **dict.fromkeys(("keys", "libs"), list),
    **dict.fromkeys(("device", "model", "tag", "march", "mfloat-abi", "mabi", "runtime"), str),
    **dict.fromkeys(("system-lib", "link-params"), bool),
    "num-cores": int,
}
# A GPU may also have these, which have no default.
_GPU_OPTIONS = {"arch": "", "max_threads_per_block": 0, "max_shared_memory_per_block": 0, "registers_per_block": 0}
_WORD = re.compile(r"[\w.+-]+", re.ASCII)
_entered: ContextVar[tuple["Target", ...]] = ContextVar("targets", default=())


class Target:
    """What to compile for, such as "llvm", "llvm -mcpu=haswell -fast-math" or "c".

    Plain "llvm" is this CPU with all its features. Inside `with target:`, it is the default target. A GPU's, such as
    "cuda", can be named and entered, but nothing can be built for it.
    """

    def __init__(self, target: "TargetLike", host: "TargetLike | None" = None) -> None:
        kind, options = _parse(target)
        self.kind = _kind_named(kind)
        self.host = None if host is None else Target(host)
        options = {**self.kind.options, **options}
        own = {**self.kind.options, **(_GPU_OPTIONS if self.is_gpu else {})}
        self._options = {name: _option(name, options[name], own) for name in sorted(options)}
        if self.opt_level not in (None, 0, 1, 2, 3):
            raise TVMValueError(f"-opt-level must be 0 to 3, got {self.opt_level}")
        if not self.is_gpu and any(name in self._options for name in _CPU_OPTIONS):
            _ = self.machine  # A wrong CPU is an error now, not at the first build.

    @property
    def attrs(self) -> dict[str, Any]:
        """The options that were given, by name."""
        return {name: list(value) if isinstance(value, tuple) else value for name, value in self._options.items()}

    @property
    def keys(self) -> list[str]:
        """The families that this target belongs to."""
        return list(self._options.get("keys", self.kind.keys))

    @property
    def is_gpu(self) -> bool:
        return self.kind.name in GPU_KINDS

    @property
    def max_num_threads(self) -> int:
        """The most threads that a block of a GPU has."""
        return self._options.get("max_num_threads", 1)

    @property
    def thread_warp_size(self) -> int:
        """The threads in a warp of a GPU."""
        return self._options.get("thread_warp_size", 1)

    @property
    def mcpu(self) -> str:
        """The value of -mcpu, or "" for this CPU."""
        return self._options.get("mcpu", "")

    @property
    def mattr(self) -> list[str]:
        """The features that -mattr turns on and off."""
        return list(self._options.get("mattr", ()))

    @property
    def features(self) -> frozenset[str]:
        """The instruction sets that the code may use, under LLVM's names, such as "avx2"."""
        return frozenset(filter(self.machine.has, self.machine.cpu.features))

    @staticmethod
    def current(allow_none: bool = True) -> "Target | None":
        """Return the target of the innermost `with` block."""
        entered = _entered.get()
        if not entered and not allow_none:
            raise TVMValueError('there is no current target: use `with tvmlite.target.Target("llvm"):`')
        return entered[-1] if entered else None

    @cached_property
    def machine(self) -> Machine:
        if self.is_gpu:
            raise _not_a_cpu(self.kind.name)
        if self.kind.is_portable:
            return Machine(host_cpu(), vector_bytes=0, vector_registers=16, is_portable=True)
        return describe_machine(self._options.get("mtriple", ""), self.mcpu, self.mattr)

    @property
    def fast_math(self) -> bool:
        return self._options.get("fast-math", False)

    @property
    def opt_level(self) -> int | None:
        """The value of -opt-level, or None if the back end may choose."""
        return self._options.get("opt-level")

    def on_this_cpu(self) -> "Target":
        """Return this target without the options that name a CPU."""
        kept = {name: value for name, value in self._options.items() if name not in _CPU_OPTIONS}
        return Target({"kind": self.kind.name, **kept})

    def __enter__(self) -> "Target":
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.set(_entered.get()[:-1])

    def __str__(self) -> str:
        return " ".join([self.kind.name, *(f"-{name}={_spell(value)}" for name, value in self._options.items())])

    def __repr__(self) -> str:
        return str(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> tuple[object, ...]:
        from tvmlite._core.pickling.pickles import seal_reduction

        return seal_reduction((Target, (str(self), self.host)))


TargetLike = Target | str | Mapping[str, object]

# Pickles must name the public module.
Target.__module__ = "tvmlite.target"
_from_text = lru_cache(maxsize=64)(Target)


def as_target(target: TargetLike | None) -> Target:
    """Return `target` as a Target to build for. None is the current one, or else "llvm"."""
    if target is None:
        target = Target.current() or "llvm"
    if not isinstance(target, Target):
        target = _from_text(target) if isinstance(target, str) else Target(target)
    if target.is_gpu:
        raise _not_a_cpu(target.kind.name)
    return target


def _kind_named(name: str) -> TargetKind:
    if name in KINDS or name in GPU_KINDS:
        return KINDS.get(name) or GPU_KINDS[name]
    if name.partition("/")[0] in _OTHER_DEVICES:
        raise _not_a_cpu(name)
    raise TVMValueError(f"unknown target {name!r}: expected {_buildable_kinds()}")


def _not_a_cpu(name: str) -> TVMValueError:
    return TVMValueError(f"tvmlite compiles for CPUs only: expected the target {_buildable_kinds()}, got {name!r}")


def _buildable_kinds() -> str:
    return " or ".join(f'"{known}"' for known in KINDS)


def _parse(target: object) -> tuple[str, dict[str, object]]:
    if isinstance(target, str) and target.lstrip().startswith("{"):
        try:
            target = json.loads(target)
        except ValueError as error:
            raise TVMValueError(f"the target {target!r} is not valid JSON: {error}") from None
    if isinstance(target, Mapping):
        return str(target.get("kind")), {str(name): target[name] for name in target if name not in ("kind", "host")}
    if not isinstance(target, str | Target):
        raise TVMTypeError(f'a target is a string such as "llvm", a dict or a Target, got {type(target).__name__}')
    kind, *words = str(target).split() or [""]
    options: dict[str, object] = {}
    while words:
        word = words.pop(0)
        if not word.startswith("-"):
            raise TVMValueError(f"a target's options look like -name=value, got {word!r}")
        name, has_value, value = word.lstrip("-").partition("=")
        if not has_value:
            value = words.pop(0) if words and not words[0].startswith("-") else ""
        options["mtriple" if name == "target" else name] = value
    return kind, options


def _option(name: str, value: object, own: Mapping[str, object]) -> Any:
    """Return the value of an option in the option's type. One of the kind's `own` has that of its default."""
    types = {key: type(default) for key, default in own.items()} | _OPTIONS
    if name not in types:
        raise TVMValueError(f"unknown target option -{name}: expected one of {', '.join(types)}")
    kind, text = types[name], _spell(value)
    if kind is bool and text.lower() in ("", "0", "1", "true", "false"):
        return text.lower() not in ("0", "false")
    if kind is int and (text.removeprefix("-") if name in own else text).isdecimal():
        return int(text)
    if kind is str and re.fullmatch(r"\S*" if name in own else _WORD, text):
        return text
    if kind is list and all(_WORD.fullmatch(item) for item in text.split(",") if text):
        return tuple(filter(None, text.split(",")))
    expected = {bool: "0 or 1", int: "a number", str: "a name", list: "names, with commas between"}[kind]
    raise TVMValueError(f"the target option -{name} takes {expected}, got {text!r}")


def _spell(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(int(value) if isinstance(value, bool) else value)

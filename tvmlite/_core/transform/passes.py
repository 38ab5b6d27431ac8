"""Passes, which map a module to a module, and the context that configures them."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial, update_wrapper
from typing import Any, TypeVar

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.insulation import insulated
from tvmlite._core.ir.function import PrimFunc
from tvmlite._core.ir.intrinsics import named
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._core.ir.node import Record
from tvmlite._core.portable import Portable

T = TypeVar("T")

LAST_PHASE = 3
# TVM's options tune passes that tvmlite lacks or always runs. Scripts may set them; a misspelt option is an error.
_IGNORED_OPTIONS = (
    *("relay.", "tir.disable_", "tir.detect_global_barrier", "tir.instrument_bound_checkers", "tir.is_entry_func"),
    *("tir.noalias", "tir.debug_keep_trivial_loop", "tir.enable_", "tir.usmp.", "tir.UnrollLoop", "tir.LoopPartition"),
    *("tir.InjectDoubleBuffer", "tir.HoistIfThenElse", "tir.HoistExpression", "tir.Simplify", "tir.RemoveNoOp"),
)


@dataclass(frozen=True)
class PassInfo(Portable):
    """A pass's name, and the least `opt_level` of a context in which a `Sequential` runs it."""

    opt_level: int
    name: str
    required: Sequence[str] = ()


class PassContext(Portable):
    """The options of passes and of lowering, for the length of a `with` block.

    `config={"tir.add_lower_pass": [(phase, a_pass)]}` makes `lower` run a pass: in phase 0 before buffers are
    flattened, in 1 after that, in 2 after vectorizing and unrolling, and in 3 last.
    """

    def __init__(
        self,
        opt_level: int = 2,
        required_pass: Iterable[str] | None = None,
        disabled_pass: Iterable[str] | None = None,
        instruments: Iterable[object] | None = None,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(opt_level, int):
            raise TVMTypeError(f"opt_level must be an integer, got {opt_level!r}")
        self.opt_level = opt_level
        self.required_pass = _as_list(required_pass, "required_pass")
        self.disabled_pass = _as_list(disabled_pass, "disabled_pass")
        self.instruments = _as_list(instruments, "instruments")
        self.config = dict(config or {})
        for option in self.config:
            if option != "tir.add_lower_pass" and not str(option).startswith(_IGNORED_OPTIONS):
                raise TVMValueError(f'unknown option {option!r} in config: expected "tir.add_lower_pass"')
        self._lower_passes = [_phased_pass(entry) for entry in self.config.get("tir.add_lower_pass", ())]

    @staticmethod
    def current() -> "PassContext":
        """Return the innermost context that this thread has entered, or the default one."""
        return _entered.get()[-1]

    def __enter__(self) -> "PassContext":
        self._start_instruments()
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.set(_entered.get()[:-1])
        self._stop_instruments()

    def override_instruments(self, instruments: Iterable[object]) -> None:
        """Make the present instruments leave this context, and others enter it."""
        others = _as_list(instruments, "instruments")
        self._stop_instruments()
        self.instruments = others
        self._start_instruments()

    def _start_instruments(self) -> None:
        """If one fails to enter, those before it leave, and the context keeps none."""
        watchers, self.instruments = self.instruments, []
        try:
            for watcher in watchers:
                _tell([watcher], "enter_pass_ctx")
                self.instruments.append(watcher)
        except BaseException:
            entered, self.instruments = self.instruments, []
            _tell(entered, "exit_pass_ctx")
            raise

    def _stop_instruments(self) -> None:
        """If one fails to leave, the context keeps none."""
        watchers, self.instruments = self.instruments, []
        _tell(watchers, "exit_pass_ctx")
        self.instruments = watchers

    def enables(self, info: PassInfo) -> bool:
        """Return whether a `Sequential` runs the pass that `info` describes."""
        if info.name in self.disabled_pass:
            return False
        return info.name in self.required_pass or info.opt_level <= self.opt_level

    def __repr__(self) -> str:
        return f"PassContext(opt_level={self.opt_level}, config={self.config})"


def _tell(instruments: Iterable[object], event: str, *arguments: object) -> list[object]:
    return [getattr(watcher, event)(*arguments) for watcher in instruments if hasattr(watcher, event)]


def _as_list(values: Iterable[T] | None, name: str) -> list[T]:
    if not isinstance(values, list | tuple | set | frozenset | None):
        raise TVMTypeError(f"{name} must be a list, got {type(values).__name__}")
    return list(values or ())


def _phased_pass(entry: object) -> tuple[int, "Pass"]:
    match entry:
        case (int(phase), Pass() as user_pass) if phase >= 0:
            return min(phase, LAST_PHASE), user_pass
    raise TVMTypeError(
        f'"tir.add_lower_pass" lists pairs of a phase from 0 to {LAST_PHASE} and a pass, such as '
        f"tir.transform.prim_func_pass makes; got {entry!r}"
    )


_entered: ContextVar[tuple[PassContext, ...]] = ContextVar("pass_contexts", default=(PassContext(),))  # noqa: B039


class Pass:
    """A function from a module to a new module."""

    def __init__(self, info: PassInfo) -> None:
        self.info = info

    def _transform(self, module: IRModule, context: PassContext) -> IRModule:
        """Return the result. `module` is a copy, which this may change."""
        raise NotImplementedError

    @insulated
    def __call__(self, mod: IRModule) -> IRModule:
        if not isinstance(mod, IRModule):
            raise TVMTypeError(f"pass {self.info.name!r} takes an IRModule, got {type(mod).__name__}")
        context = PassContext.current()
        watchers = context.instruments
        if self.info.name not in context.required_pass and not all(_tell(watchers, "should_run", mod, self.info)):
            return mod
        _tell(watchers, "run_before_pass", mod, self.info)
        result = self._transform(copy.copy(mod), context)
        if not isinstance(result, IRModule):
            raise TVMTypeError(f"pass {self.info.name!r} must return an IRModule, got {type(result).__name__}")
        _tell(watchers, "run_after_pass", result, self.info)
        return result

    def __repr__(self) -> str:
        return f"<pass {self.info.name} at opt_level {self.info.opt_level}>"


class ModulePass(Pass):
    """A pass that calls `function(module, context)`."""

    def __init__(self, function: Callable[..., IRModule], info: PassInfo) -> None:
        super().__init__(info)
        self._function = function

    def _transform(self, module: IRModule, context: PassContext) -> IRModule:
        return self._function(module, context)


class FunctionPass(Pass):
    """A pass that calls `function(func, module, context)` on each function of the class `applies_to`."""

    def __init__(self, function: Callable[..., Record], info: PassInfo, applies_to: type = PrimFunc) -> None:
        super().__init__(info)
        self._function, self._applies_to = function, applies_to

    def _transform(self, module: IRModule, context: PassContext) -> IRModule:
        results = {
            name: self._function(func, module, context)
            for name, func in module.functions.items()
            if isinstance(func, self._applies_to)
        }
        for result in results.values():
            if not isinstance(result, self._applies_to):
                raise TVMTypeError(
                    f"pass {self.info.name!r} must return a {self._applies_to.__name__}, got {type(result).__name__}"
                )
        module.update(results)
        return module


class Sequential(Pass):
    """Passes in order. It skips those that the context disables, or whose `opt_level` is above the context's."""

    def __init__(
        self,
        passes: Sequence[Pass] | None = None,
        opt_level: int = 0,
        name: str = "sequential",
        required: Sequence[str] | None = None,
    ) -> None:
        super().__init__(PassInfo(opt_level, name, _as_list(required, "required")))
        self.passes = _as_list(passes, "passes")
        for step in self.passes:
            if not isinstance(step, Pass):
                raise TVMTypeError(f"Sequential takes passes, got {type(step).__name__}")

    def _transform(self, module: IRModule, context: PassContext) -> IRModule:
        for step in self.passes:
            if context.enables(step.info):
                module = step(module)
        return module


def _pass_class(user_class: type, base: Any, method: str, *arguments: object) -> type:
    """Return a class of passes, each of which wraps an instance of `user_class`."""

    def initialize(self: Any, *args: object, **kwargs: object) -> None:
        self._instance = user_class(*args, **kwargs)
        base.__init__(self, getattr(self._instance, method), *arguments)

    def forward(self: Pass, name: str) -> object:
        return getattr(object.__getattribute__(self, "_instance"), name)

    made = type(user_class.__name__, (base,), {"__init__": initialize, "__getattr__": forward})
    update_wrapper(made, user_class, updated=())
    return made


def pass_decorator(path: str, method: str, base: Any, *extra: type) -> Callable[..., Any]:
    """Return a decorator that makes passes of the class `base`. A user's class does its work in `method`."""

    def decorate(
        pass_func: object = None,
        opt_level: int | None = None,
        name: str | None = None,
        required: Sequence[str] | None = None,
    ) -> Any:
        if not isinstance(opt_level, int):
            raise TVMValueError(f"a pass needs an integer opt_level, got {opt_level!r}")
        if pass_func is None:
            return partial(decorate, opt_level=opt_level, name=name, required=required)
        if not callable(pass_func):
            raise TVMTypeError(f"a pass is made from a function or a class, got {type(pass_func).__name__}")
        label = name or getattr(pass_func, "__name__", None) or "pass"
        info = PassInfo(opt_level, label, _as_list(required, "required"))
        if isinstance(pass_func, type):
            return _pass_class(pass_func, base, method, info, *extra)
        return base(pass_func, info, *extra)

    arguments = "mod, ctx" if base is ModulePass else "func, mod, ctx"
    doc = f"Make a pass from `f({arguments})`, or a class of passes from one with `{method}`. It is a decorator."
    decorate.__module__, _, name = f"tvmlite.{path}".rpartition(".")
    return named(decorate, name, doc)


module_pass = pass_decorator("transform.module_pass", "transform_module", ModulePass)
prim_func_pass = pass_decorator("tir.transform.prim_func_pass", "transform_function", FunctionPass, PrimFunc)


def pass_instrument(pi_cls: type | None = None) -> Any:
    """Mark a class whose instances watch passes, as the `instruments` of a `PassContext`.

    It may define `enter_pass_ctx()`, `exit_pass_ctx()`, `should_run(mod, info)`, `run_before_pass(mod, info)` and
    `run_after_pass(mod, info)`.
    """
    return pass_instrument if pi_cls is None else pi_cls


def run_user_passes(phase: int, func: PrimFunc) -> PrimFunc:
    """Return `func` after the passes that the current context adds to this phase of lowering."""
    passes = [user_pass for when, user_pass in PassContext.current()._lower_passes if when == phase]
    if not passes:
        return func
    module = IRModule.from_expr(func)
    return Sequential(passes)(module)[module.get_global_vars()[0]]

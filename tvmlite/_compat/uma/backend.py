"""The class from which a user derives a back end."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import Any, NoReturn

from tvmlite._compat.uma.description import REGISTERED, RELAY_PHASES, TIR_PHASES, Description, NamedPattern, PassPhase
from tvmlite._compat.uma.partition import partition_module
from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._core.transform.passes import Pass, Sequential
from tvmlite._graph.ir.infer_types import infer_types, require_function
from tvmlite._graph.ir.nodes import Expr, Op
from tvmlite._graph.passes.pipeline import Params, bind_params_by_name
from tvmlite._graph.relay.patterns import DFPattern
from tvmlite._targets.kinds import KINDS, TargetKind

# The level at which TVM registered the strategies of its own library.
_LIBRARY_LEVEL = 10


class UMABackend(ABC):
    """An accelerator. A subclass gives `target_name`, and calls the `_register_*` methods in its `__init__`."""

    def __init__(self, merge_compiler_regions: bool = True) -> None:
        self._description = Description(merge_compiler_regions)

    @property
    @abstractmethod
    def target_name(self) -> str:
        """The name of the accelerator's target."""

    def _register_target_attr(self, name: str, default: str | int | bool = "") -> None:
        """Give the target an option, which has the type of its default."""
        if not isinstance(default, str | int):
            raise TVMValueError(f"the target attribute {name!r} needs a str, an int or a bool, got {default!r}")
        self._description.target_attributes[name] = default

    def _register_pattern(self, name: str, pattern: DFPattern, predicate: Callable[[Expr], bool] | None = None) -> None:
        """Take the matches whose last node passes `predicate`, and that no earlier pattern took."""
        if not isinstance(pattern, DFPattern):
            raise TVMTypeError(f"the pattern {name!r} must be a dataflow pattern, got {type(pattern).__name__}")
        self._description.patterns.append(NamedPattern(name, pattern, predicate))

    def _register_relay_pass(self, phase: PassPhase, relay_pass: Pass) -> None:
        """Run a pass in `partition`."""
        self._add_pass(phase, relay_pass, RELAY_PHASES)

    def _register_tir_pass(self, phase: PassPhase, tir_pass: Pass) -> None:
        """Run a pass on the loops of each match."""
        self._add_pass(phase, tir_pass, TIR_PHASES)

    def _add_pass(self, phase: PassPhase, added: Pass, phases: list[PassPhase]) -> None:
        if phase not in phases:
            raise TVMValueError(f"expected one of the phases {', '.join(map(str, phases))}; got {phase}")
        if not isinstance(added, Pass):
            raise TVMTypeError(f"expected a pass, or an instance of a class of passes; got {added!r}")
        self._description.passes[phase].append(added)

    def _register_operator_strategy(self, op: str, strategy: Callable[..., Any], plevel: int = 11) -> None:
        """Define `op`, inside matches, by the `OpStrategy` from `strategy(attrs, inputs, out_type, target)`."""
        name, strategies = Op.get(op).name, self._description.strategies
        if plevel > strategies.get(name, (_LIBRARY_LEVEL, None))[0]:
            strategies[name] = plevel, strategy

    def _register_codegen(self, fmt: str = "c", includes: Callable[[], str] | None = None) -> None:
        """Put the C text that `includes()` returns before the accelerator's functions."""
        if fmt != "c":
            raise TVMValueError(f'the only format of code is "c", got {fmt!r}')
        if includes is not None and not callable(includes):
            raise TVMTypeError(f"includes must be a function that returns C text, got {type(includes).__name__}")
        self._description.includes = includes

    def _checked_name(self) -> str:
        name = self.target_name
        if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
            raise TVMValueError(f"target_name must be made of letters, digits and underscores, got {name!r}")
        if name in KINDS and not KINDS[name].is_accelerator:
            raise TVMValueError(f"target_name must differ from tvmlite's own targets, got {name!r}")
        return name

    def register(self) -> None:
        """Make `Target(target_name)` valid. This back end replaces an earlier one of its name."""
        name, options = self._checked_name(), dict(self._description.target_attributes)
        KINDS[name] = TargetKind(name, is_portable=True, is_accelerator=True, options=options)
        REGISTERED[name] = self._description

    def partition(self, mod: IRModule, params: Params | None = None) -> IRModule:
        """Return a typed module in which the matches are calls of functions with the attribute `Compiler`."""
        if not isinstance(mod, IRModule):
            raise TVMTypeError(f"partition takes an IRModule, got {type(mod).__name__}")
        name, mod = self._checked_name(), copy(mod)
        if params:
            require_function(mod, "main")
            mod["main"] = bind_params_by_name(mod["main"], params)

        def after(phase: PassPhase, module: IRModule) -> IRModule:
            return infer_types(Sequential(self._description.passes[phase])(module))

        mod = partition_module(after(PassPhase.PRE_PARTITIONING, infer_types(mod)), name, self._description)
        return after(PassPhase.POST_PARTITIONING_1, after(PassPhase.POST_PARTITIONING_0, mod))


def uma_available() -> bool:
    return True


def add_llvm_to_block(sch: object, block_name: str, c_code_str: str = "") -> NoReturn:
    raise TVMError("add_llvm_to_block needs a tir.Schedule that writes: give the C to _register_codegen(includes=...)")

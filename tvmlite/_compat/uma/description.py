"""What a back end has registered."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from tvmlite._core.transform.passes import Pass
from tvmlite._graph.ir.nodes import Expr
from tvmlite._graph.relay.patterns import DFPattern


class PassPhase(Enum):
    """When a pass of a back end runs."""

    PRE_PARTITIONING = auto()
    POST_PARTITIONING_0 = auto()
    POST_PARTITIONING_1 = auto()
    TIR_PHASE_0 = auto()
    TIR_PHASE_1 = auto()
    TIR_PHASE_2 = auto()
    TIR_PHASE_3 = auto()


RELAY_PHASES, TIR_PHASES = list(PassPhase)[:3], list(PassPhase)[3:]


class NamedPattern(NamedTuple):
    name: str
    pattern: DFPattern
    predicate: Callable[[Expr], bool] | None


@dataclass
class Description:
    """`strategies` has a level and a function for the name of an operator."""

    merges_regions: bool
    target_attributes: dict[str, object] = field(default_factory=dict)
    patterns: list[NamedPattern] = field(default_factory=list)
    passes: dict[PassPhase, list[Pass]] = field(default_factory=lambda: {phase: [] for phase in PassPhase})
    strategies: dict[str, tuple[int, Callable[..., Any]]] = field(default_factory=dict)
    includes: Callable[[], str] | None = None


# By the name of the target.
REGISTERED: dict[str, Description] = {}

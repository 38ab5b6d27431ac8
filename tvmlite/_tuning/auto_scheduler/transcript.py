"""Writes down the primitives that make a schedule, as Python that makes it again of a new schedule `s`.

C = s.stages[2].origin_op.output(0)
C_i, C_j, C_k = s[C].leaf_iter_vars
C_j_outer, C_j_inner = s[C].split(C_j, 16)
"""

import builtins
import keyword
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.expr import IntImm, Var
from tvmlite._core.ir.iteration import IterVar
from tvmlite._schedule.auto import use_dot_products
from tvmlite._targets.target import Target
from tvmlite._te.operations import ComputeOp
from tvmlite._te.schedule import Schedule
from tvmlite._te.stage import Stage
from tvmlite._te.tensor import Operation, Tensor, as_list

_OF_A_STAGE = (
    "compute_at", "compute_inline", "compute_root", "fuse", "merge", "parallel", "pragma", "prefetch", "reorder",
    "set_scope", "split", "storage_align", "stream", "tile", "transform_layout", "unroll", "vectorize",
    "vectorize_reduction",
)  # fmt: skip
_OF_A_SCHEDULE = ("cache_load", "cache_read", "cache_write", "rfactor")
_RESERVED = {"s", "te", "tvm", "tvmlite", use_dot_products.__name__, *keyword.kwlist, *vars(builtins)}


class Transcript(Schedule):
    """A schedule that keeps the `lines` which rebuild it. The scheduler may restate a product for `target`."""

    def __init__(self, outputs: Sequence[Operation], target: Target | str) -> None:
        super().__init__(outputs)
        self.lines: list[str] = []
        self._target, self._is_in_primitive = target, False
        self._names: dict[Tensor | IterVar, str] = {}
        self._taken = set(_RESERVED)
        for primitive in _OF_A_SCHEDULE:
            self._overhear(self, primitive)
        for stage in self.stages:
            self._watch(stage)

    def _add(self, op: Operation, beside: Stage, offset: int) -> Stage:
        self._watch(stage := super()._add(op, beside, offset))
        return stage

    def _watch(self, stage: Stage) -> None:
        for primitive in _OF_A_STAGE:
            self._overhear(stage, primitive)

    def _overhear(self, owner: "Stage | Transcript", primitive: str) -> None:
        """Hide a method of one object behind a function that also writes down its calls."""
        method = getattr(owner, primitive)

        def call(*args: object, **keywords: object) -> object:
            if self._is_in_primitive:
                return method(*args, **keywords)
            subject = self._spell(owner, None)
            arguments = [self._spell(value, owner) for value in args]
            arguments += [f"{name}={self._spell(value, owner)}" for name, value in keywords.items()]
            with self._inside_a_primitive():
                result = method(*args, **keywords)
            self.lines.append(f"{self._targets(result, owner)}{subject}.{primitive}({', '.join(arguments)})")
            return result

        setattr(owner, primitive, call)

    @contextmanager
    def _inside_a_primitive(self) -> Iterator[None]:
        """The primitives that one is made of are left out."""
        self._is_in_primitive = True
        try:
            yield
        finally:
            self._is_in_primitive = False

    def restate(self, stage: Stage, op: ComputeOp) -> None:
        function, subject = use_dot_products.__name__, self._spell(stage, None)
        if (line := f"from tvmlite.auto_scheduler import {function}") not in self.lines:
            self.lines.insert(0, line)
        self.lines.append(f"{function}(s, {subject}, {str(self._target)!r})")
        super().restate(stage, op)

    def _spell(self, value: Any, owner: "Stage | Transcript | None") -> str:
        """Return the Python for a value. A line that names it is added first, if it needs one."""
        match value:
            case Transcript():
                return "s"
            case Stage():
                return f"s[{self._tensor_of(value)}]"
            case Tensor() if value.op is self[value].origin_op and not value.value_index:
                return self._tensor_of(self[value])
            case Tensor():
                return f"{self._spell(self[value], None)}.op.output({value.value_index})"
            case IterVar():
                return self._loop(value, owner)
            case list() | tuple():
                return f"[{', '.join(self._spell(item, owner) for item in value)}]"
            case IntImm():
                return repr(value.value)
            case str() | int() | None:
                return repr(value)
            case _ if callable(value) and isinstance(owner, Stage):
                return _index_map(value, owner.op.output(0).ndim)
        raise TVMValueError(f"a schedule that depends on {value} cannot be written as Python")

    def _tensor_of(self, stage: Stage) -> str:
        tensor = stage.origin_op.output(0)
        if tensor not in self._names:
            self.lines.append(f"{self._targets(tensor, None)}s.stages[{self.stages.index(stage)}].origin_op.output(0)")
        return self._names[tensor]

    def _loop(self, axis: IterVar, owner: "Stage | Transcript | None") -> str:
        if axis not in self._names:
            # Stages may share an axis, so the one whose primitive this is comes first.
            stages = [owner, *self.stages] if isinstance(owner, Stage) else self.stages
            stage = next(stage for stage in stages if axis in stage.leaf_iter_vars)
            subject = self._spell(stage, None)
            self.lines.append(f"{self._targets(stage.leaf_iter_vars, stage)}{subject}.leaf_iter_vars")
        return self._names[axis]

    def _targets(self, result: object, owner: "Stage | Transcript | None") -> str:
        """Return the start of a line that names the tensors or the loops in `result`."""
        names = [self._name(item, owner) for item in as_list(result) if item is not None]
        if not names:
            return ""
        return f"[{names[0]}] = " if len(names) == 1 and isinstance(result, list | tuple) else f"{', '.join(names)} = "

    def _name(self, item: Tensor | IterVar, owner: "Stage | Transcript | None") -> str:
        if item not in self._names:
            wish = item.name if isinstance(item, Tensor) else f"{getattr(owner, 'name', '')}_{item.var.name}"
            stem = re.sub(r"\W+", "_", wish, flags=re.ASCII).strip("_")
            stem = stem if stem[:1].isalpha() else f"t{stem}"
            names = (f"{stem}_{number}" if number else stem for number in count())
            self._names[item] = next(name for name in names if name not in self._taken)
            self._taken.add(self._names[item])
        return self._names[item]


def _index_map(mapping: Callable[..., object], rank: int) -> str:
    indices = [Var(f"i{position}", "int32") for position in range(rank)]
    return f"lambda {', '.join(map(str, indices))}: [{', '.join(map(str, as_list(mapping(*indices))))}]"

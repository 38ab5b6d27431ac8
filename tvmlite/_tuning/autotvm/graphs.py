"""The tasks of a graph. Each is a fused kernel, whose knobs hold the scheduler's choices as JSON."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice, zip_longest

from tvmlite._core.errors import TVMError
from tvmlite._schedule.auto import Choices, Chooser, Questions
from tvmlite._targets.target import TargetLike
from tvmlite._tuning.autotvm.space import ConfigSpace
from tvmlite._tuning.autotvm.task import Instance, Task
from tvmlite._tuning.common.graphs import graph_kernels
from tvmlite._tuning.common.logs import parsed
from tvmlite._tuning.common.workloads import Plain, count_flop
from tvmlite._tuning.space import Space

# TVM's own tasks have names such as "conv2d_NCHWc.x86".
_SUFFIX = ".tvmlite"
_LAYER = re.compile(r"conv\dd(_transpose)?|batch_matmul|dense|matmul|winograd_products")
_ALSO_KNOWN_AS = {"matmul": "dense", "winograd_products": "conv2d"}
# Scripts try every configuration.
_MOST_TILES, _MOST_OTHERS = 24, 10
_TILE, _OTHER = "tile", "other"


class GraphTask(Task):
    """Its arguments are the kernel's tensors, and last the key of its computation."""

    def __init__(self, layer: str, space: Space) -> None:
        schedule, tensors = space.make(Chooser({}))
        super().__init__(layer + _SUFFIX, [*tensors, space.key], space.target)
        self.space, self.flop = space, count_flop(schedule.outputs) or 0
        self.default_costs: dict[str, float] = {}
        questions = space.questions({})
        _define(self.config_space, _TILE, _tiles(space, questions), _MOST_TILES)
        _define(self.config_space, _OTHER, _others(questions), _MOST_OTHERS)

    def instantiate(self, config: ConfigSpace) -> Instance:
        return self.space.make(Chooser(choices_in(config)))


def _define(config: ConfigSpace, name: str, choices: Iterable[Choices], most: int) -> None:
    texts = dict.fromkeys(map(json.dumps, chain([{}], choices)))
    config.define_knob(name, islice(texts, most))


def _in_turns(rankings: Iterable[Sequence[Choices]]) -> Iterator[Choices]:
    """Yield the first of each ranking, then the second of each, and so on."""
    return filter(None, chain.from_iterable(zip_longest(*rankings)))


def _is_of_tile(question: str) -> bool:
    return question == "width" or question.rstrip("'").endswith(".way")


def _changes(questions: Questions, question: str) -> list[Choices]:
    return [{question: answer} for answer in questions.get(question, ())[1:]]


def _tiles(space: Space, questions: Questions) -> Iterator[Choices]:
    """Yield the tiles for each width of the weight's panels, likeliest first."""

    def with_width(width: Choices) -> list[Choices]:
        own = space.questions(width)
        ways = [_changes(own, question) for question in own if _is_of_tile(question) and question != "width"]
        return [width, *({**width, **way} for way in _in_turns(ways))]

    return _in_turns(map(with_width, [{}, *_changes(questions, "width")]))


def _others(questions: Questions) -> Iterator[Choices]:
    """Yield single changes of the other answers. Those about a reduction's own stage come first."""
    reductions = {question.partition(".")[0] for question in questions if _is_of_tile(question)}
    others = [question for question in questions if not _is_of_tile(question)]
    others.sort(key=lambda question: question.partition(".")[0] not in reductions)
    return _in_turns(_changes(questions, question) for question in others)


def choices_in(config: ConfigSpace) -> Choices:
    """Return the scheduler's choices that a configuration of a graph's task stands for."""
    choices: dict[str, str] = {}
    for name in _TILE, _OTHER:
        with suppress(TVMError):
            if isinstance(some := parsed(str(config[name].value)), dict):
                choices |= {question: str(answer) for question, answer in some.items()}
    return choices


def kernel_key(workload: Plain) -> str | None:
    """Return the key of the computation, if the workload is a graph's."""
    return str(workload[-1]) if workload and str(workload[0]).endswith(_SUFFIX) else None


def _layer_of(operator: str) -> str | None:
    found = _LAYER.search(operator)
    return _ALSO_KNOWN_AS.get(found[0], found[0]) if found else None


def extract_from_multiple_program(
    mods: Sequence[object], params: Sequence[Mapping[str, object] | None], target: TargetLike,
    target_host: TargetLike | None = None, ops: Iterable[object] | None = None,
) -> list[Task]:  # fmt: skip
    """Do as `extract_from_program` for several graphs, each with its `params`."""
    wanted = {_layer_of(str(getattr(op, "name", getattr(op, "__name__", op)))) for op in ops or ()}
    tasks: dict[str, Task] = {}
    for mod, weights in zip(mods, params):
        for kernel in graph_kernels(mod, weights, target):
            layer = next(filter(None, map(_layer_of, kernel.operators)), None)
            if layer and kernel.is_heavy and not kernel.is_standby and (not wanted or layer in wanted):
                tasks[kernel.space.key] = GraphTask(layer, kernel.space)
    return list(tasks.values())


def extract_from_program(
    mod: object, params: Mapping[str, object] | None, target: TargetLike, target_host: TargetLike | None = None,
    ops: Iterable[object] | None = None,
) -> list[Task]:  # fmt: skip
    """Return a task for each distinct kernel of a module or a function that has a convolution or a matrix product.

    `ops` keeps only those with one of these operators. Kernels of dynamic sizes have no task.
    """
    return extract_from_multiple_program([mod], [params], target, target_host, ops)

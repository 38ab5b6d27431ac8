"""The contexts that give a template its configuration."""

import logging
from dataclasses import dataclass

from tvmlite._deploy.records import Records, applied_records
from tvmlite._targets.target import TargetLike, as_target
from tvmlite._tuning.autotvm.space import ConfigSpace, FallbackConfigEntity
from tvmlite._tuning.common.workloads import Plain

logger = logging.getLogger("autotvm")


@dataclass
class GlobalScope:
    """Whether a tuner is at work, and whether to keep `silent` about workloads that no log knows."""

    in_tuning: bool = False
    silent: bool = False


GLOBAL_SCOPE = GlobalScope()


def _contexts() -> list["DispatchContext"]:
    """Return those that this thread is in, the innermost first."""
    return [*(records for records in applied_records() if isinstance(records, DispatchContext)), _OUTERMOST]


class _WithCurrent(type):
    @property
    def current(cls) -> "DispatchContext":
        return _contexts()[0]

    @current.setter
    def current(cls, context: "DispatchContext") -> None:
        # Scripts assign a context to enter it, and later the earlier one to leave it.
        if context not in _contexts():
            context.__enter__()
        while cls.current is not context:
            cls.current.__exit__()


class DispatchContext(Records, metaclass=_WithCurrent):
    """Inside `with context:`, templates get their configurations from it. `DispatchContext.current` is the innermost.

    A subclass defines `_query_inside(target, workload)`, which returns None to leave it to the contexts around it.
    """

    def __init__(self) -> None:
        self._updates: dict[tuple[str, Plain | None], ConfigSpace] = {}
        self._missed: set[Plain] = set()

    def query(self, target: TargetLike | None, workload: Plain | None) -> ConfigSpace:
        """Return the configuration for a workload. It is a fallback if no context has one."""
        target, contexts = as_target(target), _contexts()
        for context in contexts[contexts.index(self) :] if self in contexts else [self, *contexts]:
            if (config := context._query_inside(target, workload)) is not None:
                return config
        if workload is not None and workload not in self._missed and not GLOBAL_SCOPE.silent:
            self._missed.add(workload)
            logger.warning(
                "Cannot find config for target=%s, workload=%s. A fallback configuration is used.", target, workload
            )
        return FallbackConfigEntity()

    def update(self, target: TargetLike | None, workload: Plain, cfg: ConfigSpace) -> None:
        """Give a workload this configuration from here on."""
        self._updates[str(as_target(target)), workload] = cfg

    def _query_inside(self, target: TargetLike, workload: Plain | None) -> ConfigSpace | None:
        return self._updates.get((str(target), workload))


class FallbackContext(DispatchContext):
    """Gives a fallback, whatever the contexts around it have. The outermost context is one."""

    def _query_inside(self, target: TargetLike, workload: Plain | None) -> ConfigSpace | None:
        config = super()._query_inside(target, workload)
        return FallbackConfigEntity() if config is None and self is not _OUTERMOST else config


class ApplyConfig(DispatchContext):
    """Gives every template `config`."""

    def __init__(self, config: ConfigSpace) -> None:
        super().__init__()
        self._config = config

    def update(self, target: TargetLike | None, workload: Plain, cfg: ConfigSpace) -> None:
        self._config = cfg

    def _query_inside(self, target: TargetLike, workload: Plain | None) -> ConfigSpace:
        return self._config


_OUTERMOST = FallbackContext()


def get_config() -> ConfigSpace:
    """Return the configuration of the template that is running."""
    return DispatchContext.current.query(None, None)

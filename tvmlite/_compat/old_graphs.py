"""TVM 0.6's ways to configure and run a graph."""

from typing import Any

from tvmlite import relay, transform
from tvmlite.contrib import graph_executor


def build_config(
    opt_level: int = 2, fallback_device: Any = None, required_pass: Any = None, disabled_pass: Any = None
) -> transform.PassContext:
    return transform.PassContext(opt_level, required_pass, disabled_pass)


def _with_device(options: dict[str, Any]) -> dict[str, Any]:
    return {"device" if name == "ctx" else name: value for name, value in options.items()}


def create_executor(*args: Any, **options: Any) -> Any:
    return relay.create_executor(*args, **_with_device(options))


def create(*args: Any, **options: Any) -> Any:
    return graph_executor.create(*args, **_with_device(options))

"""What torch is to spell out before we see a graph."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from tvmlite._frontends.torch.table import find_converter


@cache
def _table() -> dict[Any, Callable[..., Any]]:
    to_core = torch.export.default_decompositions().materialize()
    return {operator: rule for operator, rule in to_core.items() if find_converter(operator) is None}


def decompositions() -> dict[Any, Callable[..., Any]]:
    """Return torch's rules that lead to core ATen, less those of the operators that we convert whole."""
    # torch removes entries from the table that it is given.
    return dict(_table())

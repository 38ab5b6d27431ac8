"""The operators of neural networks."""

from tvmlite._graph import nn_operators as _operators
from tvmlite._graph.nn_operators import *  # noqa: F403

__all__ = list(_operators.__all__)

"""The operators of neural networks."""

from tvmlite._graph.relay import nn_operators as _operators
from tvmlite._graph.relay.nn_operators import *  # noqa: F403

__all__ = list(_operators.__all__)

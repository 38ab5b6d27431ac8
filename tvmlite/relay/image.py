"""Operators on images."""

from tvmlite._graph.relay.nn_operators import resize1d, resize2d, resize3d

__all__ = ["resize1d", "resize2d", "resize3d"]

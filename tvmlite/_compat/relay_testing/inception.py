"""Inception v3. Each module runs a few branches on one input, and joins their channels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tvmlite import relay
from tvmlite._compat.relay_testing.blocks import Blocks, Window, inputs
from tvmlite._compat.relay_testing.weights import workload_of
from tvmlite.relay import Expr, nn

_BLOCKS = Blocks(epsilon=2e-5)


class Conv(NamedTuple):
    channels: int
    size: Window = 1
    stride: int = 1
    padded: bool = True


# A branch is a list of steps. A step is a convolution, a pool, or a module: a list of branches.
Module = list[list[Any]]
ROW, COLUMN = (1, 7), (7, 1)


def _halving(channels: int) -> Conv:
    return Conv(channels, 3, 2, padded=False)


def _average(x: Expr) -> Expr:
    return nn.avg_pool2d(x, (3, 3), padding=(1, 1), count_include_pad=True)


def _on_35_rows(pooled: int) -> Module:
    return [[Conv(64)], [Conv(48), Conv(64, 5)], [Conv(64), Conv(96, 3), Conv(96, 3)], [_average, Conv(pooled)]]


def _on_17_rows(width: int) -> Module:
    once = [Conv(width), Conv(width, ROW), Conv(192, COLUMN)]
    twice = [Conv(width), Conv(width, COLUMN), Conv(width, ROW), Conv(width, COLUMN), Conv(192, ROW)]
    return [[Conv(192)], once, twice, [_average, Conv(192)]]


_FORK: Module = [[Conv(384, (1, 3))], [Conv(384, (3, 1))]]
_ON_8_ROWS: Module = [[Conv(320)], [Conv(384), _FORK], [Conv(448), Conv(384, 3), _FORK], [_average, Conv(192)]]
_NETWORK = [
    *(_halving(32), Conv(32, 3, padded=False), Conv(64, 3), _BLOCKS.max_pool),
    *(Conv(80), Conv(192, 3, padded=False), _BLOCKS.max_pool),
    *map(_on_35_rows, (32, 64, 64)),
    [[_halving(384)], [Conv(64), Conv(96, 3), _halving(96)], [_BLOCKS.max_pool]],
    *map(_on_17_rows, (128, 160, 160, 192)),
    [[Conv(192), _halving(320)], [Conv(192), Conv(192, ROW), Conv(192, COLUMN), _halving(192)], [_BLOCKS.max_pool]],
    *(_ON_8_ROWS, _ON_8_ROWS),
]


def _branch(x: Expr, steps: Sequence[Any], prefix: str) -> Expr:
    for number, step in enumerate(steps):
        name = f"{prefix}_{number}"
        if isinstance(step, Conv):
            x = _BLOCKS.norm_relu(_BLOCKS.conv(x, name, *step), f"{name}_bn")
        elif isinstance(step, list):
            x = relay.concatenate([_branch(x, branch, f"{name}_{place}") for place, branch in enumerate(step)], 1)
        else:
            x = step(x)
    return x


@workload_of
def inception_v3(
    batch_size: int = 1, num_classes: int = 1000, image_shape: Sequence[int] = (3, 299, 299), dtype: str = "float32"
) -> Expr:
    return _BLOCKS.classify(_branch(inputs(batch_size, image_shape, dtype), _NETWORK, "conv"), "fc1", num_classes)

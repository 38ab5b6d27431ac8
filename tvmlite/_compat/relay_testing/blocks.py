"""The pieces that the networks share, for images in one layout."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from tvmlite import relay
from tvmlite._compat.relay_testing import layers
from tvmlite._core.errors import TVMValueError
from tvmlite.relay import Expr, nn

T = TypeVar("T")
Window = int | tuple[int, int]


def inputs(batch_size: int, shape: Sequence[int], dtype: str) -> Expr:
    return relay.var("data", shape=(batch_size, *shape), dtype=dtype)


def variant(table: Mapping[Any, T], key: object, what: str) -> T:
    if key not in table:
        raise TVMValueError(f"{what} must be one of {list(table)}, got {key!r}")
    return table[key]


@dataclass
class Blocks:
    layout: str = "NCHW"
    epsilon: float = 1e-5

    @property
    def channel_axis(self) -> int:
        return self.layout.index("C")

    def conv(
        self, x: Expr, name: str, channels: int, size: Window, stride: int = 1, padded: bool = True, groups: int = 1
    ) -> Expr:
        window = (size, size) if isinstance(size, int) else size
        padding = [taps // 2 if padded else 0 for taps in window]
        layouts = {"data_layout": self.layout, "kernel_layout": layers.conv_kernel_layout(self.layout)}
        sizes = {"channels": channels, "kernel_size": window, "groups": groups}
        return layers.conv2d(x, name=name, strides=(stride, stride), padding=padding, **sizes, **layouts)

    def biased_conv(self, x: Expr, name: str, *sizes: Any, **options: Any) -> Expr:
        return nn.bias_add(self.conv(x, name, *sizes, **options), relay.var(f"{name}_bias"), self.channel_axis)

    def norm(self, x: Expr, name: str, scale: bool = True) -> Expr:
        return layers.batch_norm_infer(x, name=name, axis=self.channel_axis, epsilon=self.epsilon, scale=scale)

    def norm_relu(self, x: Expr, name: str) -> Expr:
        return nn.relu(self.norm(x, name))

    def max_pool(self, x: Expr, size: int = 3, padding: int = 0) -> Expr:
        """Pool with a stride of 2."""
        return nn.max_pool2d(x, (size, size), (2, 2), padding=(padding, padding), layout=self.layout)

    def mean_of_pixels(self, x: Expr) -> Expr:
        return nn.batch_flatten(nn.global_avg_pool2d(x, self.layout))

    def classify(self, x: Expr, name: str, classes: int) -> Expr:
        return nn.softmax(layers.dense_add_bias(self.mean_of_pixels(x), units=classes, name=name))

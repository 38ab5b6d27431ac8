"""TVM 0.6's signatures of operators that have changed since."""

from typing import Any

from tvmlite import te, topi
from tvmlite._ops.windows import make_windows


def conv2d(*args: Any, **options: Any) -> te.Tensor:
    """Convolve with either signature: 0.6 has `layout`, and `out_dtype` where 0.10 has `kernel_layout`."""
    if "layout" in options:
        options["data_layout"] = options.pop("layout")
    if len(args) == 7 and (args[6] is None or args[6].islower()):
        args = (*args[:6], "", args[6])
    return topi.nn.conv2d(*args, **options)


def get_pad_tuple(padding: Any, kernel: Any) -> tuple[Any, ...]:
    """Return the padding at the top, left, bottom and right, as `conv2d` reads `padding` for a kernel of this size."""
    windows = make_windows(kernel, 1, 1, padding)
    return topi.utils.get_const_tuple([window.before for window in windows] + [window.after for window in windows])


def pool(data: te.Tensor, kernel: Any, stride: Any, *args: Any, **options: Any) -> te.Tensor:
    """Pool in two dimensions, without dilation."""
    return topi.nn.pool2d(data, kernel, stride, (1, 1), *args, **options)

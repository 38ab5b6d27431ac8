"""Networks that give the probability of each class of image. Each function has the signature of a `get_workload`."""

from collections.abc import Sequence

from tvmlite import relay
from tvmlite._compat.relay_testing.blocks import Blocks, inputs, variant
from tvmlite._compat.relay_testing.layers import dense_add_bias
from tvmlite._compat.relay_testing.weights import workload_of
from tvmlite._core.errors import TVMValueError
from tvmlite.relay import Expr, nn

IMAGENET = (3, 224, 224)

# The layers of each stage, by the depth of the network.
_RESNETS = {
    18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3), 200: (3, 24, 36, 3),
    269: (3, 30, 48, 8),
}  # fmt: skip
_VGGS = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}
# Before them, the channels that each layer adds.
_DENSENETS = {121: (32, 6, 12, 24, 16), 161: (48, 6, 12, 36, 24), 169: (32, 6, 12, 32, 32), 201: (32, 6, 12, 48, 32)}
# The channels and the size of the first filters, and the modules that come after a pool.
_SQUEEZENETS = {"1.0": (96, 7, (1, 4, 8)), "1.1": (64, 3, (1, 3, 5))}


@workload_of
def mlp(
    batch_size: int, num_classes: int = 10, image_shape: Sequence[int] = (1, 28, 28), dtype: str = "float32"
) -> Expr:
    x = nn.batch_flatten(inputs(batch_size, image_shape, dtype))
    x = nn.relu(dense_add_bias(x, units=128, name="fc1"))
    x = nn.relu(dense_add_bias(x, units=64, name="fc2"))
    return nn.softmax(dense_add_bias(x, units=num_classes, name="fc3"))


def _resnet_plan(depth: int, height: int) -> tuple[int, Sequence[int], bool]:
    """Return the channels of the first filters, the units of each stage, and whether those are bottlenecks."""
    if height > 28:
        return 64, variant(_RESNETS, depth, "num_layers"), depth >= 50
    has_bottlenecks = depth >= 164
    step = 9 if has_bottlenecks else 6
    if depth <= 2 or (depth - 2) % step:
        raise TVMValueError(f"for images of at most 28 rows, num_layers must be {step}n + 2, got {depth}")
    return 16, [(depth - 2) // step] * 3, has_bottlenecks


def _residual_unit(b: Blocks, x: Expr, name: str, filters: Sequence[tuple[int, int]], stride: int | None) -> Expr:
    """`filters` are the channels and size of each convolution. With a `stride`, the shortcut is one too."""
    y = activated = b.norm_relu(x, f"{name}_bn1")
    y = b.conv(y, f"{name}_conv1", *filters[0], stride or 1)
    for number, sizes in enumerate(filters[1:], 2):
        y = b.conv(b.norm_relu(y, f"{name}_bn{number}"), f"{name}_conv{number}", *sizes)
    return y + (x if stride is None else b.conv(activated, f"{name}_sc", filters[-1][0], 1, stride))


@workload_of
def resnet(
    batch_size: int = 1,
    num_classes: int = 1000,
    num_layers: int = 18,
    image_shape: Sequence[int] = IMAGENET,
    layout: str = "NCHW",
    dtype: str = "float32",
) -> Expr:
    b, height = Blocks(layout, 2e-5), image_shape[layout.index("H") - 1]
    width, stages, has_bottlenecks = _resnet_plan(num_layers, height)
    x = b.norm(inputs(batch_size, image_shape, dtype), "bn_data", scale=False)
    if height <= 32:
        x = b.conv(x, "conv0", width, 3)
    else:
        x = b.max_pool(b.norm_relu(b.conv(x, "conv0", width, 7, 2), "bn0"), padding=1)
    for stage, units in enumerate(stages, 1):
        filters = [(width, 1), (width, 3), (4 * width, 1)] if has_bottlenecks else [(width, 3), (width, 3)]
        for unit in range(1, units + 1):
            x = _residual_unit(b, x, f"stage{stage}_unit{unit}", filters, min(stage, 2) if unit == 1 else None)
        width *= 2
    return b.classify(b.norm_relu(x, "bn1"), "fc1", num_classes)


@workload_of
def mobilenet(
    batch_size: int = 1,
    num_classes: int = 1000,
    image_shape: Sequence[int] = IMAGENET,
    dtype: str = "float32",
    layout: str = "NCHW",
) -> Expr:
    b, channels = Blocks(layout), 32
    x = b.conv(inputs(batch_size, image_shape, dtype), "conv_block_1_conv", channels, 3, 2)
    x = b.norm_relu(x, "conv_block_1_bn")
    for number, outputs in enumerate((64, 128, 128, 256, 256, *[512] * 6, 1024, 1024), 1):
        name, stride = f"separable_conv_block_{number}", 2 if number > 1 and outputs > channels else 1
        x = b.norm_relu(b.conv(x, name, channels, 3, stride, groups=channels), f"{name}_bn1")
        x, channels = b.norm_relu(b.conv(x, f"{name}_conv2", outputs, 1), f"{name}_bn2"), outputs
    return b.classify(x, "fc", num_classes)


@workload_of
def vgg(
    batch_size: int,
    num_classes: int = 1000,
    image_shape: Sequence[int] = IMAGENET,
    dtype: str = "float32",
    num_layers: int = 11,
    batch_norm: bool = False,
) -> Expr:
    b, x = Blocks(), inputs(batch_size, image_shape, dtype)
    for stage, count in enumerate(variant(_VGGS, num_layers, "num_layers"), 1):
        for layer in range(1, count + 1):
            x = b.biased_conv(x, f"conv{stage}_{layer}", min(32 << stage, 512), 3)
            x = b.norm_relu(x, f"bn{stage}_{layer}") if batch_norm else nn.relu(x)
        x = b.max_pool(x, 2)
    x = nn.batch_flatten(x)
    for name in "fc6", "fc7":
        x = nn.dropout(nn.relu(dense_add_bias(x, units=4096, name=name)))
    return nn.softmax(dense_add_bias(x, units=num_classes, name="fc8"))


@workload_of
def squeezenet(
    batch_size: int = 1,
    num_classes: int = 1000,
    version: str = "1.0",
    image_shape: Sequence[int] = IMAGENET,
    dtype: str = "float32",
) -> Expr:
    b, (channels, size, pooled) = Blocks(), variant(_SQUEEZENETS, version, "version")
    x = nn.relu(b.biased_conv(inputs(batch_size, image_shape, dtype), "conv1", channels, size, 2))
    for number, width in enumerate((16, 16, 32, 32, 48, 48, 64, 64), 1):
        x = nn.relu(b.biased_conv(b.max_pool(x) if number in pooled else x, f"fire{number}_input", width, 1))
        left = nn.relu(b.biased_conv(x, f"fire{number}_left", 4 * width, 1))
        right = nn.relu(b.biased_conv(x, f"fire{number}_right", 4 * width, 3))
        x = relay.concatenate([left, right], 1)
    return nn.softmax(b.mean_of_pixels(nn.relu(b.biased_conv(nn.dropout(x), "conv_final", num_classes, 1))))


@workload_of
def densenet(
    densenet_size: int = 121,
    classes: int = 1000,
    batch_size: int = 4,
    image_shape: Sequence[int] = IMAGENET,
    dtype: str = "float32",
) -> Expr:
    b, (growth, *stages) = Blocks(), variant(_DENSENETS, densenet_size, "densenet_size")
    channels = 2 * growth
    x = b.max_pool(b.norm_relu(b.conv(inputs(batch_size, image_shape, dtype), "conv1", channels, 7, 2), "batch1"), 3, 1)
    for stage, count in enumerate(stages):
        if stage:
            channels //= 2
            x = b.conv(b.norm_relu(x, f"batch_t_{stage}"), f"conv_t_{stage}", channels, 1)
            x = nn.avg_pool2d(x, (2, 2), (2, 2))
        for layer in range(count):
            y = b.conv(b.norm_relu(x, f"batch_1_{stage}_{layer}"), f"conv2d_1_{stage}_{layer}", 4 * growth, 1)
            y = b.conv(b.norm_relu(y, f"batch_2_{stage}_{layer}"), f"conv2d_2_{stage}_{layer}", growth, 3)
            x, channels = relay.concatenate([x, y], 1), channels + growth
    return b.classify(b.norm_relu(x, "batch2"), "dense", classes)

"""Networks that do not classify. Each function has the signature of a `get_workload`."""

from collections.abc import Sequence

from tvmlite import relay
from tvmlite._compat.relay_testing.blocks import Blocks, inputs
from tvmlite._compat.relay_testing.layers import conv2d_transpose, dense_add_bias
from tvmlite._compat.relay_testing.weights import workload_of
from tvmlite._core.errors import TVMValueError
from tvmlite.relay import Expr, nn


@workload_of
def dqn(
    batch_size: int,
    num_actions: int = 18,
    image_shape: Sequence[int] = (4, 84, 84),
    dtype: str = "float32",
    layout: str = "NCHW",
) -> Expr:
    """The value of each action, from the frames of a game."""
    b, x = Blocks(layout), inputs(batch_size, image_shape, dtype)
    for number, sizes in enumerate([(32, 8, 4), (64, 4, 2), (64, 3, 1)], 1):
        x = nn.relu(b.biased_conv(x, f"conv{number}", *sizes, padded=False))
    x = nn.relu(dense_add_bias(nn.batch_flatten(x), units=512, name="dense1"))
    return dense_add_bias(x, units=num_actions, name="dense2")


@workload_of
def dcgan(
    batch_size: int,
    oshape: Sequence[int] = (3, 64, 64),
    ngf: int = 128,
    random_len: int = 100,
    layout: str = "NCHW",
    dtype: str = "float32",
) -> Expr:
    """An image from noise. `oshape` has its channels first in either layout."""
    if tuple(oshape[1:]) != (64, 64):
        raise TVMValueError(f"oshape must be (channels, 64, 64), got {oshape}")
    b, first = Blocks(layout), {"N": -1, "C": 8 * ngf, "H": 4, "W": 4}

    def doubled(x: Expr, name: str, channels: int) -> Expr:
        window = {"kernel_size": (4, 4), "strides": (2, 2), "padding": (1, 1)}
        return conv2d_transpose(x, name=f"{name}_deconv", channels=channels, data_layout=layout, **window)

    x = nn.dense(inputs(batch_size, [random_len], dtype), relay.var("dense_weight"), units=4 * 4 * first["C"])
    x = relay.reshape(nn.relu(x), [first[letter] for letter in layout])
    for name, channels in ("g2", 4 * ngf), ("g3", 2 * ngf), ("g4", ngf):
        x = b.norm_relu(doubled(x, name, channels), f"{name}_batch_norm")
    return relay.tanh(doubled(x, "g5", oshape[0]))


@workload_of
def lstm(iterations: int, num_hidden: int, batch_size: int = 1, dtype: str = "float32") -> Expr:
    """The last output of an unrolled LSTM. Each step reads the input, and has weights of its own."""
    x = inputs(batch_size, [num_hidden], dtype)
    hidden = cell = relay.zeros((batch_size, num_hidden), dtype)
    for step in range(iterations):
        from_input = dense_add_bias(x, units=4 * num_hidden, name=f"i2h_{step}")
        from_state = dense_add_bias(hidden, units=4 * num_hidden, name=f"h2h_{step}")
        admit, keep, candidate, emit = relay.split(from_input + from_state, 4, axis=1)
        cell = relay.sigmoid(keep) * cell + relay.sigmoid(admit) * relay.tanh(candidate)
        hidden = relay.sigmoid(emit) * relay.tanh(cell)
    return hidden

"""RNN, GRU and LSTM: one product for all steps of the input, then a loop over the state."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from tvmlite._frontends.common.axes import move_axis, pick, section
from tvmlite._frontends.common.building import apply, constant, full, size
from tvmlite._frontends.torch.converters.products import linear
from tvmlite._frontends.torch.promotion import in_full
from tvmlite._frontends.torch.view import NodeView, Table, Unsupported
from tvmlite._graph.ir.build import dtype, shape, size_tensor
from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.loops import computed_before, repeat_while
from tvmlite._graph.ir.nodes import Constant, Expr, TupleGetItem, Var


class Weights(NamedTuple):
    """The parameters of one layer in one direction, in torch's order."""

    of_input: Expr
    of_state: Expr
    input_bias: Expr | None = None
    state_bias: Expr | None = None
    projection: Expr | None = None


# From the weights, what the input and the hidden state add to the gates, and the states: the next states.
Cell = Callable[..., list[Expr]]


def _gates(x: Expr, count: int) -> list[Expr]:
    """Return `count` equal parts of each row. Unlike a split, they fuse with their readers."""
    width = size(shape(x)[1] // count)
    return [section(x, 1, size(number * width), size((number + 1) * width)) for number in range(count)]


def plain_cell(activation: str, weights: Weights, given: Expr, recalled: Expr, hidden: Expr) -> list[Expr]:
    return [apply(activation, given + recalled)]


def gru_cell(weights: Weights, given: Expr, recalled: Expr, hidden: Expr) -> list[Expr]:
    *gates, (new, old) = zip(_gates(given, 3), _gates(recalled, 3))
    reset, update = (apply("sigmoid", a + b) for a, b in gates)
    candidate = apply("tanh", new + reset * old)
    return [candidate + update * (hidden - candidate)]


def lstm_cell(weights: Weights, given: Expr, recalled: Expr, hidden: Expr, memory: Expr) -> list[Expr]:
    admit, keep, candidate, show = map(apply, ("sigmoid", "sigmoid", "tanh", "sigmoid"), _gates(given + recalled, 4))
    memory = keep * memory + admit * candidate
    hidden = show * apply("tanh", memory)
    return [hidden if weights.projection is None else linear(hidden, weights.projection), memory]


def _run(cell: Cell, weights: Weights, x: Expr, start: Sequence[Expr], is_backwards: bool) -> list[Expr]:
    """Return the outputs of all steps in one direction, and then the last states."""
    inputs, steps = linear(x, weights.of_input, weights.input_bias), shape(x)[0]
    first = [constant(0, "int64"), full((steps, *shape(start[0])), 0, dtype(x)), *start]
    trip, outputs, *states = carried = [Var("state", type_of(value)) for value in first]
    time = size_tensor([size(steps - 1)], shape=()) - trip if is_backwards else trip
    following = cell(weights, pick(inputs, time), linear(states[0], weights.of_state, weights.state_bias), *states)
    after = [apply("add", trip, 1), apply("loop.set_row", outputs, following[0], time), *following]
    loop = repeat_while(trip < size_tensor([steps], shape=()), carried, after)
    outer = [value for value in (inputs, *weights) if not isinstance(value, Constant | Var | None)]
    last = computed_before(outer, loop(*first))
    return [
        apply("check_shape", TupleGetItem(last, number), shape=shape(first[number]), subject="a recurrent layer")
        for number in range(1, len(first))
    ]


def layers(
    cell: Cell, node: NodeView, x: Expr, start: Expr | list[Expr], parameters: list[Expr], has_biases: bool, count: int,
    dropout: float, is_training: bool, is_bidirectional: bool, is_batch_first: bool,
) -> list[Expr]:  # fmt: skip
    if dropout and is_training and count > 1:
        raise Unsupported("with dropout")
    sides, starts = 1 + is_bidirectional, start if isinstance(start, list) else [start]
    each, last_states = len(parameters) // (count * sides), []
    x = move_axis(in_full(x), int(is_batch_first), 0)
    for layer in range(count):
        outputs = []
        for side in range(sides):
            number = layer * sides + side
            own = parameters[number * each : (number + 1) * each]
            weights = Weights(*own) if has_biases else Weights(own[0], own[1], None, None, *own[2:])
            output, *last = _run(cell, weights, x, [pick(in_full(state), number) for state in starts], side == 1)
            outputs.append(output)
            last_states.append(last)
        x = apply("concatenate", outputs, axis=2) if is_bidirectional else outputs[0]
    return [move_axis(x, 0, int(is_batch_first)), *(apply("stack", state, axis=0) for state in zip(*last_states))]


CONVERTERS: Table = {
    "gru.input": partial(layers, gru_cell),
    "lstm.input": partial(layers, lstm_cell),
    "rnn_relu.input": partial(layers, partial(plain_cell, "nn.relu")),
    "rnn_tanh.input": partial(layers, partial(plain_cell, "tanh")),
}

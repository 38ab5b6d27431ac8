"""RNN, GRU and LSTM: one product for all steps of the input, then a loop over the state."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import along, pick, positions, reshape, section, transpose
from tvmlite._frontends.common.building import apply, fields, full, where
from tvmlite._frontends.onnx.converters.activations import affine, elu, hard_sigmoid, softsign, thresholded_relu
from tvmlite._frontends.onnx.converters.control_flow import scan_rows
from tvmlite._frontends.onnx.converters.indexing import sequence_lengths
from tvmlite._frontends.onnx.reading import Unsupported
from tvmlite._frontends.onnx.view import Converter, NodeView, Table, in_float32
from tvmlite._graph.ir.build import dtype, shape
from tvmlite._graph.ir.nodes import Expr

Activation = Callable[[Expr], Expr]

# Each takes its parameters, whose defaults follow it, and then the tensor.
_ACTIVATIONS: dict[str, tuple[Callable[..., Expr], tuple[float, ...]]] = {
    "sigmoid": (partial(apply, "sigmoid"), ()),
    "tanh": (partial(apply, "tanh"), ()),
    "relu": (partial(apply, "nn.relu"), ()),
    "softplus": (partial(apply, "nn.softplus"), ()),
    "softsign": (softsign, ()),
    "leakyrelu": (lambda alpha, x: apply("nn.leaky_relu", x, alpha=alpha), (0.01,)),
    "thresholdedrelu": (thresholded_relu, (1.0,)),
    "elu": (elu, (1.0,)),
    "affine": (affine, (1.0, 0.0)),
    "hardsigmoid": (hard_sigmoid, (0.2, 0.5)),
    "scaledtanh": (
        lambda alpha, beta, x: apply("multiply", apply("tanh", apply("multiply", x, beta)), alpha),
        (1.0, 1.0),
    ),
}


@dataclass(frozen=True)
class Cell:
    """What a step needs in one direction. Gates lie side by side, in the order of the standard."""

    node: NodeView
    weight: Expr
    bias: Expr
    peepholes: Expr | None
    activations: Sequence[Activation]

    def recur(self, state: Expr, first: int, count: int) -> Expr:
        """Return what `state` adds to `count` gates, from `first` on."""
        hidden = shape(self.weight)[1]
        weight, bias = (section(x, 0, first * hidden, (first + count) * hidden) for x in (self.weight, self.bias))
        return apply("nn.dense", state, weight) + bias

    def gate(self, number: int, x: Expr) -> Expr:
        """Return activation `number` of `x`, which is clipped first if the node says so."""
        limit = self.node["clip"]
        return self.activations[number](x if limit is None else apply("clip", x, a_min=-limit, a_max=limit))


def _parts(x: Expr, count: int) -> tuple[Expr, ...]:
    return fields(apply("split", x, indices_or_sections=count, axis=-1))


def rnn_step(cell: Cell, x: Expr, hidden: Expr) -> list[Expr]:
    return [cell.gate(0, x + cell.recur(hidden, 0, 1))]


def gru_step(cell: Cell, x: Expr, hidden: Expr) -> list[Expr]:
    *given, candidate = _parts(x, 3)
    update, reset = (cell.gate(0, a + b) for a, b in zip(given, _parts(cell.recur(hidden, 0, 2), 2)))
    recalled = (
        reset * cell.recur(hidden, 2, 1) if cell.node["linear_before_reset"] else cell.recur(reset * hidden, 2, 1)
    )
    return [apply("subtract", 1, update) * cell.gate(1, candidate + recalled) + update * hidden]


def lstm_step(cell: Cell, x: Expr, hidden: Expr, memory: Expr) -> list[Expr]:
    *gates, candidate = _parts(x + cell.recur(hidden, 0, 4), 4)

    def opened(number: int, seen: Expr) -> Expr:
        return cell.gate(
            0, gates[number] + _parts(cell.peepholes, 3)[number] * seen if cell.peepholes else gates[number]
        )

    admit = opened(0, memory)
    keep = apply("subtract", 1, admit) if cell.node["input_forget"] else opened(2, memory)
    memory = keep * memory + admit * cell.gate(1, candidate)
    return [opened(1, memory) * cell.activations[2](memory), memory]


def _activations(node: NodeView, names: Sequence[str]) -> Iterator[Activation]:
    given = [iter(node[name] or ()) for name in ("activation_alpha", "activation_beta")]
    for name in names:
        if name.lower() not in _ACTIVATIONS:
            raise Unsupported(f"with the activation {name}")
        function, defaults = _ACTIVATIONS[name.lower()]
        yield partial(function, *(next(values, default) for values, default in zip(given, defaults)))


def _run(
    cell: Cell, step: Callable[..., list[Expr]], inputs: Expr, start: list[Expr], lengths: Expr | None, backwards: bool
) -> list[Expr]:
    """Return the outputs of all steps in one direction, and then the last states."""

    def turned(x: Expr) -> Expr:
        return apply("reverse", x, axis=0) if backwards else x

    def advance(*values: Expr) -> list[Expr]:
        states, (x, *is_within) = values[: len(start)], values[len(start) :]
        following = step(cell, x, *states)
        if not is_within:
            return [*following, following[0]]
        return [*map(partial(where, is_within[0]), following, states), where(is_within[0], following[0], 0)]

    rows = [inputs] if lengths is None else [inputs, positions(shape(inputs)[0], 0, 3) < lengths]
    last, (outputs,) = scan_rows(cell.node, start, list(map(turned, rows)), advance, [cell.weight, cell.bias])
    if lengths is not None:
        # The last state is the last output. As in ONNX Runtime, a sequence that has none gives zeros.
        last = [where(lengths, state, 0) for state in last]
    return [turned(outputs), *last]


def layer(step: Callable[..., list[Expr]], state_count: int, *default_activations: str) -> Converter:
    def convert(node: NodeView, x: Expr, w: Expr, r: Expr, *optional: Expr | None) -> tuple[Expr, ...]:
        bias, lengths, *given_states, peepholes = (*optional, *[None] * 5)[:5]
        directions = node.choice("direction", {"forward": [False], "reverse": [True], "bidirectional": [False, True]})
        each = len(default_activations)
        activations = list(_activations(node, node["activations"] or default_activations * len(directions)))
        sides = shape(w)[0]
        if (isinstance(sides, int) and sides != len(directions)) or len(activations) < each * len(directions):
            raise TVMValueError(f"it needs weights, and {each} activations, for each of {len(directions)} directions")

        def in_layout(value: Expr) -> Expr:
            return transpose(value, 1, 0, 2) if node["layout"] else value

        x, w, (_, width, hidden) = in_layout(x), reshape(w, (len(directions), *shape(w)[1:])), shape(r)
        if lengths is not None:
            lengths = along(sequence_lengths(lengths, steps=shape(x)[0], batch=shape(x)[1]), 0, 2)
        zeros, results = full((shape(x)[1], hidden), 0, dtype(x)), []
        for side, backwards in enumerate(directions):
            biases = _parts(full([2 * width], 0, dtype(x)) if bias is None else pick(bias, side), 2)
            cell = Cell(node, pick(r, side), biases[1], peepholes and pick(peepholes, side), activations[side * each :])
            start = [zeros if state is None else pick(in_layout(state), side) for state in given_states[:state_count]]
            results.append(_run(cell, step, apply("nn.dense", x, pick(w, side)) + biases[0], start, lengths, backwards))
        outputs, *states = zip(*results)
        steps = apply("stack", outputs, axis=1)
        return transpose(steps, 2, 0, 1, 3) if node["layout"] else steps, *(
            in_layout(apply("stack", s, axis=0)) for s in states
        )

    return in_float32(convert)


CONVERTERS: Table = {
    "GRU": layer(gru_step, 1, "Sigmoid", "Tanh"),
    "LSTM": layer(lstm_step, 2, "Sigmoid", "Tanh", "Tanh"),
    "RNN": layer(rnn_step, 1, "Tanh"),
}

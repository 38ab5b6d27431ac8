"""RNN, GRU and LSTM: one product for all steps of the input, then a loop over the state."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import along, move_axis, pick, positions, reshape, reverse, section, transpose
from tvmlite._frontends.common.building import apply, full, where
from tvmlite._frontends.onnx.converters.control_flow import Step, scan_rows
from tvmlite._frontends.onnx.converters.elementwise import affine, elu, hard_sigmoid, softsign, thresholded_relu
from tvmlite._frontends.onnx.converters.indexing import sequence_lengths
from tvmlite._frontends.onnx.converters.shapes import equal_parts
from tvmlite._frontends.onnx.reading import Unsupported
from tvmlite._frontends.onnx.view import Converter, Maybe, NodeView, Table, in_float32
from tvmlite._graph.ir.build import dtype, shape
from tvmlite._graph.ir.nodes import Expr

Activation = Callable[[Expr], Expr]
# Multiplies like `nn.dense`. First come the number of the direction, and whether the weight is the recurrent one.
Product = Callable[[int, bool, Expr, Expr], Expr]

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
    "scaledtanh": (lambda a, b, x: apply("multiply", apply("tanh", apply("multiply", x, b)), a), (1.0, 1.0)),
}


class Cell(NamedTuple):
    """What a step needs in one direction. Gates lie side by side, in the order of the standard."""

    node: NodeView
    weight: Expr
    # The rest of the bias has been added to the inputs of all steps at once.
    late_bias: Maybe
    peepholes: Maybe
    activations: Sequence[Activation]
    product: Callable[[Expr, Expr], Expr]

    def gates(self, x: Expr, first: int, count: int = 1, axis: int = 1) -> Expr:
        """Return the part of `x` for `count` gates, from `first` on. Unlike a split, it fuses with its readers."""
        hidden = shape(self.weight)[1]
        return section(x, axis, first * hidden, (first + count) * hidden)

    def recur(self, state: Expr, first: int, count: int) -> Expr:
        """Return what `state` adds to `count` gates, from `first` on."""
        return self.product(state, self.gates(self.weight, first, count, axis=0))

    def gate(self, number: int, x: Expr) -> Expr:
        """Return activation `number` of `x`, which is clipped first if the node says so."""
        limit = self.node["clip"]
        return self.activations[number](x if limit is None else apply("clip", x, a_min=-limit, a_max=limit))


def gru_step(cell: Cell, x: Expr, hidden: Expr) -> list[Expr]:
    addend: Expr
    if cell.node["linear_before_reset"]:
        recalled = cell.recur(hidden, 0, 3)
        update, reset = (cell.gate(0, cell.gates(x, n) + cell.gates(recalled, n)) for n in (0, 1))
        last = cell.gates(recalled, 2)
        addend = reset * (last if cell.late_bias is None else last + cell.late_bias)
    else:
        both = cell.gate(0, cell.gates(x, 0, 2) + cell.recur(hidden, 0, 2))
        update, addend = cell.gates(both, 0), cell.recur(cell.gates(both, 1) * hidden, 2, 1)
    return [apply("subtract", 1, update) * cell.gate(1, cell.gates(x, 2) + addend) + update * hidden]


def lstm_step(cell: Cell, x: Expr, hidden: Expr, memory: Expr) -> list[Expr]:
    totals = x + cell.recur(hidden, 0, 4)
    *gates, candidate = (cell.gates(totals, number) for number in range(4))

    def opened(number: int, seen: Expr) -> Expr:
        total = gates[number] + equal_parts(cell.peepholes, 3)[number] * seen if cell.peepholes else gates[number]
        return cell.gate(0, total)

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


def _run(cell: Cell, step: Step, inputs: Expr, start: list[Expr], lengths: Maybe, backwards: bool) -> list[Expr]:
    """Return the outputs of all steps in one direction, and then the last states."""

    def advance(*values: Expr) -> list[Expr]:
        *states, time = values
        following = step(cell, pick(inputs, time), *states)
        if lengths is None:
            return [*following, following[0]]
        is_within = time < lengths
        return [*map(partial(where, is_within), following, states), where(is_within, following[0], 0)]

    turned = [0] if backwards else []
    outer = [x for x in (inputs, lengths, cell.weight, cell.late_bias) if x is not None]
    last, (outputs,) = scan_rows(cell.node, start, [reverse(positions(shape(inputs)[0]), turned)], advance, outer)
    if lengths is not None:
        # The last state is the last output. As in ONNX Runtime, a sequence that has none gives zeros.
        last = [where(lengths, state, 0) for state in last]
    return [reverse(outputs, turned), *last]


def _biases(node: NodeView, both: Expr) -> tuple[Expr, Maybe]:
    """Return the sum of a direction's two biases, but for the part that a GRU's reset gate multiplies; and that."""
    given, recurrent = equal_parts(both, 2)
    if not node.get("linear_before_reset", 0):
        return given + recurrent, None
    update, reset, late = equal_parts(recurrent, 3)
    return given + apply("concatenate", [update, reset, apply("zeros_like", late)], axis=0), late


def _dense(side: int, is_recurrent: bool, x: Expr, weight: Expr) -> Expr:
    return apply("nn.dense", x, weight)


def layer(step: Step, state_count: int, *default_activations: str) -> Converter:
    def convert(
        node: NodeView, x: Expr, w: Expr, r: Expr, *optional: Maybe, product: Product = _dense
    ) -> tuple[Expr, ...]:
        bias, lengths, *given_states, peepholes = (*optional, *[None] * 5)[:5]
        directions = node.choice("direction", {"forward": [False], "reverse": [True], "bidirectional": [False, True]})
        each = len(default_activations)
        activations = list(_activations(node, node["activations"] or default_activations * len(directions)))
        sides = shape(w)[0]
        if (isinstance(sides, int) and sides != len(directions)) or len(activations) < each * len(directions):
            raise TVMValueError(f"it needs weights, and {each} activations, for each of {len(directions)} directions")

        def in_layout(value: Expr) -> Expr:
            return transpose(value, 1, 0, 2) if node["layout"] else value

        x, w = in_layout(x), reshape(w, (len(directions), *shape(w)[1:]))
        _, width, hidden = shape(r)
        if lengths is not None:
            lengths = along(sequence_lengths(lengths, steps=shape(x)[0], batch=shape(x)[1]), 0, 2)
        zeros, results = full((shape(x)[1], hidden), 0, dtype(x)), []
        for side, backwards in enumerate(directions):
            early, late = _biases(node, full([2 * width], 0, dtype(x)) if bias is None else pick(bias, side))
            own_peepholes = None if peepholes is None else pick(peepholes, side)
            cell = Cell(
                node, pick(r, side), late, own_peepholes, activations[side * each :], partial(product, side, True)
            )
            start = [zeros if state is None else pick(in_layout(state), side) for state in given_states[:state_count]]
            inputs = product(side, False, x, pick(w, side)) + early
            results.append(_run(cell, step, inputs, start, lengths, backwards))
        outputs, *states = zip(*results)
        steps = move_axis(apply("stack", outputs, axis=1), 2, 0 if node["layout"] else 2)
        return steps, *(in_layout(apply("stack", state, axis=0)) for state in states)

    return convert


lstm = layer(lstm_step, 2, "Sigmoid", "Tanh", "Tanh")
CONVERTERS: Table = {
    "GRU": in_float32(layer(gru_step, 1, "Sigmoid", "Tanh")),
    "LSTM": in_float32(lstm),
    "RNN": in_float32(layer(lambda cell, x, hidden: [cell.gate(0, x + cell.recur(hidden, 0, 1))], 1, "Tanh")),
}

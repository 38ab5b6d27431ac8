"""An LSTM as one kernel. In a graph, a recurrent layer is a loop over smaller operators instead."""

from collections.abc import Callable

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import sigmoid, tanh
from tvmlite._core.ir.operators import cast, const
from tvmlite._ops.base.arguments import require_rank, require_shape
from tvmlite._ops.base.broadcast import read_broadcast, require_broadcasts_to
from tvmlite._ops.base.dtypes import accumulator_dtype, require_floats
from tvmlite._ops.base.requirements import definition, require
from tvmlite._ops.base.shapes import Index, reduce_axes, simplify, stage
from tvmlite._ops.tensor.products import dense
from tvmlite._te import reducers
from tvmlite._te.declare import placeholder, scan
from tvmlite._te.tensor import Tensor

Activation = Callable[[PrimExpr], PrimExpr]


def _product(steps: Tensor, weight: Tensor, lag: int, name: str) -> Tensor:
    """Return for each step the product of `weight` and the value of `steps` that many steps before."""
    (k,) = reduce_axes(weight.shape[1:])

    def element(index: Index) -> PrimExpr:
        step, item, row = index
        return reducers.sum(steps(step - lag, item, k) * cast(weight(row, k), steps.dtype), axis=k)

    return stage([*steps.shape[:2], weight.shape[0]], element, name, "dense")


def _first_step(given: Tensor | None, state: Tensor, what: str) -> Tensor:
    if given is None:
        return stage([1, *state.shape[1:]], lambda _: const(0, state.dtype), what)
    require_shape(given, state.shape[1:], what)
    return stage([1, *state.shape[1:]], lambda index: cast(given(*index[1:]), state.dtype), what)


def _later_steps(steps: Tensor, dtype: str, name: str) -> Tensor:
    shape = [simplify(steps.shape[0] - 1), *steps.shape[1:]]
    return stage(shape, lambda index: cast(steps(index[0] + 1, *index[1:]), dtype), name)


@definition("nn.lstm")
def lstm(
    Xs: Tensor,
    Wi: Tensor,
    Wh: Tensor,
    Bi: Tensor | None = None,
    Bh: Tensor | None = None,
    h_init: Tensor | None = None,
    c_init: Tensor | None = None,
    proj: Tensor | None = None,
    p_i: Tensor | None = None,
    p_f: Tensor | None = None,
    p_o: Tensor | None = None,
    f_act: Activation = sigmoid,
    g_act: Activation = tanh,
    h_act: Activation = tanh,
    reverse: bool = False,
    weight_layout: str = "IFGO",
) -> list[Tensor]:
    """Return the hidden states and the cell states of an LSTM over `Xs`, which is (steps, batch, features).

    The rows of the weights and the biases hold the four gates in the order `weight_layout`. `proj` maps each hidden
    state to a smaller one, and the `p_*` are peepholes. `reverse` reads `Xs` backwards; the results are as computed.
    """
    require_rank(Xs, 3, "Xs")
    require_rank(Wi, 2, "Wi")
    require_floats(Xs)
    require(sorted(weight_layout) == sorted("IFGO"), "weight_layout must order IFGO, got {0}", repr(weight_layout))
    (steps, batch, _), rows, wide = Xs.shape, Wi.shape[0], accumulator_dtype(Xs.dtype)
    require(rows % 4 == 0, "the {0} rows of Wi do not divide into four gates", rows)
    cells = outputs = simplify(rows // 4)
    if proj is not None:
        require_rank(proj, 2, "proj")
        outputs = proj.shape[0]
        require_shape(proj, [outputs, cells], "proj")
    require_shape(Wh, [rows, outputs], "Wh")
    if Bh is not None:
        require_shape(Bh, [rows], "Bh")
    hidden, memory = (placeholder((steps + 1, batch, size), wide, "state") for size in (outputs, cells))
    given, recalled = dense(Xs, Wi, Bi, wide), _product(hidden, Wh, 1, "T_recalled")

    def gate(letter: str, index: Index) -> PrimExpr:
        (step, item, cell), first = index, weight_layout.index(letter) * cells
        total = given(steps - step if reverse else step - 1, item, first + cell) + recalled(step, item, first + cell)
        return total if Bh is None else total + cast(Bh(first + cell), wide)

    def opened(letter: str, index: Index, peephole: Tensor | None, seen: PrimExpr) -> PrimExpr:
        if peephole is None:
            return f_act(gate(letter, index))
        require_broadcasts_to(peephole.shape, [batch, cells])
        return f_act(gate(letter, index) + cast(read_broadcast(peephole, index[1:], [batch, cells]), wide) * seen)

    def remember(index: Index) -> PrimExpr:
        last = memory(index[0] - 1, *index[1:])
        return opened("F", index, p_f, last) * last + opened("I", index, p_i, last) * g_act(gate("G", index))

    new_memory = stage(memory.shape, remember, "T_cell")
    new_hidden = stage(memory.shape, lambda i: opened("O", i, p_o, new_memory(*i)) * h_act(new_memory(*i)), "T_hidden")
    updates = [new_hidden if proj is None else _product(new_hidden, proj, 0, "T_projected"), new_memory]
    firsts = [_first_step(h_init, hidden, "h_init"), _first_step(c_init, memory, "c_init")]
    states = scan(firsts, updates, [hidden, memory], name="lstm_scan")
    return [_later_steps(state, Xs.dtype, name) for state, name in zip(states, ("hidden_states", "cell_states"))]

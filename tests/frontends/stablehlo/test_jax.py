"""Functions that JAX exports give JAX's results."""

import re

import numpy as np
import pytest
from support.graphs import calls_of
from support.jax_functions import FUNCTIONS, ODD, X, attention, floats, jax, jnp, lax
from support.mlir_text import assert_same, calls, compiled, imported

import tvmlite
from tvmlite import TVMError


def exported(function, *specs, constraints=()):
    """Return the text of a function of float32 arrays with the shapes `specs`, such as "b, 4"."""
    scope = jax.export.SymbolicScope(constraints)
    kinds = [jax.ShapeDtypeStruct(jax.export.symbolic_shape(spec, scope=scope), "float32") for spec in specs]
    return jax.export.export(jax.jit(function))(*kinds).mlir_module()


def assert_as_jax(model, function, *arguments):
    results = zip(jax.tree.leaves(model(*arguments)), jax.tree.leaves(jax.jit(function)(*arguments)), strict=True)
    for got, expected in results:
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        if got.dtype.kind == "f":
            np.testing.assert_allclose(got, expected, rtol=2e-5, atol=5e-6)
        else:
            np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_in_either_form(name):
    function, *arguments = FUNCTIONS[name]
    module = jax.jit(function).lower(*arguments).compiler_ir().operation
    generic = module.get_asm(print_generic_op_form=True, enable_debug_info=True)
    assert_as_jax(compiled(str(module)), function, *arguments)
    assert tvmlite.ir.structural_equal(imported(generic)["main"], imported(str(module))["main"])


@pytest.mark.parametrize("name", ["mlp", "top_k", "argsort", "chlo"])
def test_an_export_through_a_file(name, tmp_path):
    function, *arguments = FUNCTIONS[name]
    (tmp_path / "model.mlir").write_text(jax.export.export(jax.jit(function))(*arguments).mlir_module())
    tvmlite.compile(tmp_path / "model.mlir").save(tmp_path / "model.tvmlite")
    assert_as_jax(tvmlite.load(tmp_path / "model.tvmlite"), function, *arguments)


def _start(x):
    return x[0, 0].astype("int32")


SYMBOLIC = {
    "shapes": lambda x: (x.reshape(-1), jnp.arange(len(x.T)) * x.shape[0], jnp.pad(x, ((x.shape[0], 1), (0, 0)))),
    "slices": lambda x: (x[1:], x[::-1, :3], x[::2], lax.dynamic_slice(x, (0, _start(x)), (x.shape[0], 2))),
    "indexing": lambda x: (x[:, jnp.int32([3, 0])], x.at[_start(x)].set(1.0), jnp.concatenate([x, x])),
    "reductions": lambda x: (x.mean(0), x.argmax(0), x.cumsum(0), jnp.argsort(x, axis=0)),
    "windows": lambda x: (
        lax.reduce_window(x, -jnp.inf, lax.max, (3, 1), (2, 1), "SAME"),
        lax.conv(x.T[None], jnp.ones((2, 4, 3)), (2,), "SAME"),
    ),
    "loops": lambda x: lax.scan(lambda total, row: (total + x * row, jnp.ones(x.shape[0]) @ total), x, x),
    "branches": lambda x: lax.cond(x[0, 0] > 0, lambda: x + 1, lambda: jnp.ones_like(x)) * x,
}


@pytest.mark.parametrize("name", SYMBOLIC)
def test_a_symbolic_batch(name):
    model = compiled(exported(SYMBOLIC[name], "b, 4"))
    for batch in 1, 6:
        assert_as_jax(model, SYMBOLIC[name], floats(batch, 4) * 3)


def test_attention_of_any_batch_and_length():
    model = compiled(exported(attention, *["b, n, 2, 4"] * 3))
    for shape in (1, 1, 2, 4), (3, 5, 2, 4):
        assert_as_jax(model, attention, floats(*shape), floats(*shape), floats(*shape))


def test_a_dynamic_top_k():
    def top(x, like):
        return lax.top_k(x, like.shape[0])

    model = compiled(exported(top, "b, n", "k", constraints=["k <= n"]))
    for k in 1, 3, 8:
        assert_as_jax(model, top, ODD, floats(k))
    with pytest.raises(TVMError, match=r"constraint k <= n.*'k' = 9"):
        model(ODD, floats(9))


@pytest.mark.parametrize("spec", ["3, 50", "b, 50"])
def test_the_first_of_an_argsort_need_no_full_sort(spec):
    text = exported(lambda x: jnp.argsort(-x)[:, :4], spec)
    assert [call.attrs.k for call in calls(text, "sorting.by_comparator")] == [4]
    assert not calls(text, "create.iota")


def test_shape_assertions_give_the_message_of_jax():
    text = exported(lambda x, y: x + y.reshape(-1, 2), "b, 2", "2*b")
    message = re.escape("dimension size args[1].shape[0] (= 5) and the specification '2*b' (= 6)")
    with pytest.raises(TVMError, match=message):
        compiled(text)(floats(3, 2), floats(5))
    with pytest.raises(TVMError, match=message):
        imported(text, shapes={"arg0": (3, 2), "arg1": (5,)})
    assert compiled(text, shapes={"arg0": (3, 2), "arg1": (6,)}).outputs[0].shape == (3, 2)


def test_an_assertion_holds_for_a_result_that_reads_no_input():
    model = compiled(exported(lambda x: jnp.arange(x.shape[0] // 2), "2*b"))
    assert model(floats(6)).tolist() == [0, 1, 2]
    with pytest.raises(TVMError, match="Division had remainder 1"):
        model(floats(5))


def test_inputs_that_share_a_size_are_not_broadcast():
    model = compiled(exported(jnp.add, "b", "b"))
    with pytest.raises(TVMError, match="Found inconsistency"):
        model(floats(3), floats(1))


def test_what_is_lacking_is_listed():
    text = jax.jit(lambda x: (jnp.fft.fft(x).real, jnp.linalg.cholesky(x @ x.T))).lower(X).as_text()
    with pytest.raises(TVMError, match=r"(?s)convert on complex<f32>: line.*custom_call @lapack.*stablehlo.fft: line"):
        imported(text)


def lowered(function, *arguments):
    return compiled(jax.jit(function, keep_unused=True).lower(*arguments).as_text())


def _swap(i, a):
    return a.at[i].set(a[i + 1]).at[i + 1].set(a[i])


def _old_and_new(i, state):
    a, total = state
    changed = a.at[i].multiply(2.0)
    return changed, total + a[i] * changed[i - 1]


def _row_by_row(i, a):
    return lax.fori_loop(0, a.shape[1], lambda j, b: b.at[i, j].add(b[i - 1, j]), a)


def _each_row(step):
    return lambda x: lax.fori_loop(0, len(x) - 1, step, x)


UPDATES = {
    "scan": lambda x: lax.scan(lambda s, row: (s + row, (jnp.tanh(s) * 2, s.sum())), x[0], x),
    "scan backwards": lambda x: lax.scan(lambda s, row: (s + row, s), x[0], x, reverse=True),
    "nested scans": lambda x: lax.scan(lambda s, row: lax.scan(lambda t, v: (t + v, t), s, row), 0.0, x),
    "gradient of a scan": jax.grad(lambda x: lax.scan(lambda s, row: (jnp.sin(s + row), s), x[0], x)[1].sum()),
    "set": _each_row(lambda i, a: a.at[i + 1].set(jnp.cos(a[i]) + 1)),
    "slice": _each_row(lambda i, a: lax.dynamic_update_slice(a, -a[i][None, :2], (i + 1, i))),
    "swap": _each_row(_swap),
    "branch": _each_row(lambda i, a: lax.cond(i % 3 == 0, lambda: a.at[i].set(7.0), lambda: a)),
    "through a view": _each_row(lambda i, a: a.reshape(-1).at[i].set(1.0).reshape(a.shape)),
    "nested loops": _each_row(_row_by_row),
    "old and new": lambda x: lax.fori_loop(0, len(x), _old_and_new, (x, x[0])),
}


@pytest.mark.parametrize("name", UPDATES)
def test_a_loop_updates_in_place(name):
    x = floats(30, 4)
    model = lowered(UPDATES[name], x)
    assert_as_jax(model, UPDATES[name], x)
    # An inner scan fills a short row of its own on each outer trip.
    assert calls_of(model, "copy", x) <= (len(x) + 1 if name == "nested scans" else 3)


def test_a_scatter_drops_the_windows_that_xla_drops():
    def scatter(x, starts, updates):
        numbers = lax.ScatterDimensionNumbers((1, 2), (), (0, 1))
        return lax.scatter_add(x, starts, updates, numbers, mode="promise_in_bounds")

    arguments = floats(4, 5), np.int32([[-1, 0], [0, 3], [2, 2], [3, 0], [1, 1]]), floats(5, 2, 3)
    assert_as_jax(lowered(scatter, *arguments), scatter, *arguments)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_zero_is_greater_than_negative_zero(dtype):
    def extremes(x):
        pool = lax.reduce_window(x, -np.array(np.inf, dtype), lax.max, (1, 2), (1, 1), "SAME")
        return jnp.maximum(*x.T), jnp.minimum(*x.T), x.max(1), x.min(1), lax.cummax(x, 1), lax.cummin(x, 1), pool

    values = [0.0, -0.0, 1.0, -2.0, np.inf, -np.inf, np.nan, -np.nan]
    x = np.array([[a, b] for a in values for b in values], dtype)
    for got, expected in zip(lowered(extremes, x)(x), jax.jit(extremes)(x), strict=True):
        assert_same(*(np.where(np.isnan(result), np.nan, result) for result in (got, expected)))


@pytest.mark.parametrize(
    "options",
    [
        {"padding": [(0, 0), (1, 2)], "lhs_dilation": (2, 3)},
        {"padding": [(2, -1), (0, 0)], "rhs_dilation": (2, 1)},
        {"padding": [(1, 1), (1, 0)], "lhs_dilation": (1, 2), "feature_group_count": 2},
    ],
)
def test_an_infinite_weight_does_not_meet_the_gaps_of_the_input(options):
    def convolve(x, w):
        return lax.conv_general_dilated(x, w, (1, 2), dimension_numbers=("NHWC", "HWIO", "NCHW"), **options)

    x, w = floats(2, 4, 3, 2 * options.get("feature_group_count", 1)), floats(2, 2, 2, 4).copy()
    tap = np.zeros_like(w)
    tap[0, 1, 0, 0] = tap[1, 0, 1, 3] = 1
    # XLA's own answer for an infinity depends on the layout. This is the element that the tap meets, or 0 for a gap.
    met = np.asarray(convolve(x, tap))
    expected = np.where(met == 0, convolve(x, w), np.copysign(np.inf, met))
    np.testing.assert_allclose(lowered(convolve, x, w)(x, np.where(tap, np.inf, w)), expected, atol=1e-5)

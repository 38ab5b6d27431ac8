"""Functions that together use what JAX emits, each with its arguments."""

import numpy as np

from support.peers import require

jax = require("jax")
jnp, lax, special = jax.numpy, jax.lax, require("jax.scipy.special")
_rng = np.random.default_rng(0)


def floats(*shape):
    return _rng.standard_normal(shape).astype("float32")


X, Y, IMAGE = floats(3, 5), floats(3, 5), floats(2, 4, 6, 5)
ODD = np.float32([[0.0, -0.0, np.nan, 1, -np.inf, 1, np.inf, -2.5], [3, 3, -0.0, 0.0, 3, -1, 0.5, 2.5]])
LEAST = -(2**31)
A, B = np.int32([7, -7, 7, LEAST, 0, -5, 2**31 - 1, 3]), np.int32([2, 2, 0, -1, 0, 33, 31, -2])
ROWS = np.int32([2, -1, 7, 0, 2, -9])


def mlp(x, w1, b1, w2):
    return jax.nn.log_softmax(jax.nn.gelu(x @ w1 + b1) @ w2)


def attention(q, k, v):
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(q.shape[-1])
    causal = jnp.tril(jnp.ones(scores.shape[-2:], bool))
    return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(jnp.where(causal, scores, -jnp.inf)), v)


def convolutions(x, w):
    conv = lax.conv_general_dilated
    return (
        conv(x, w, (2, 1), "SAME", feature_group_count=2),
        conv(x[:, :2], w, (1, 2), [(-1, 2), (1, 0)], lhs_dilation=(2, 1), rhs_dilation=(1, 2)),
        conv(x[:, 2:], w, (1, 1), "VALID", batch_group_count=2),
        conv(x[:, :2, :2], w, (1, 1), "VALID"),
        conv(x[0], w[:, 0, :, :1].repeat(5, 2), (1,), "SAME", dimension_numbers=("NWC", "OWI", "CNW")),
    )


def windows(x):
    pool = lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 3, 2), (1, 1, 2, 2), "SAME")  # noqa: E731
    total = lax.reduce_window(x, 0.0, lax.add, (1, 2, 2, 1), (1, 1, 1, 1), "VALID", (1, 1, 2, 1), (1, 2, 1, 1))
    return pool(x), total, jax.grad(lambda x: pool(x).sum())(x)


def loops(x, n):
    carry, stacked = lax.scan(lambda total, row: (total * 0.5 + row + x[0], total.sum()), x[1], x)
    nested = lax.fori_loop(0, n, lambda i, a: lax.fori_loop(0, i, lambda j, b: b + j, a), x)
    return carry, stacked, nested


def branches(x, n):
    choices = [jnp.sin, lambda x: x * 2, lambda x: x + n]
    return lax.switch(n - 2, choices, x), lax.switch(n + 9, choices, x), lax.cond(n > 5, jnp.exp, jnp.negative, x)


def scatters(x, rows):
    updates = jnp.arange(30.0).reshape(6, 5)
    batched = jax.vmap(lambda row, i: row.at[i].mul(3.0))(x, rows[:3])
    return x.at[rows].add(updates), x.at[1, rows[:3]].set(9.0), x.at[rows].max(updates, mode="clip"), batched


def special_functions(x):
    unit = jnp.tanh(x)
    return lax.erfc(x * 3), lax.erf_inv(unit), special.gammaln(x * 4), special.digamma(x * 4), lax.nextafter(x, unit)


def _stacked(*functions):
    return lambda *args: jnp.stack([function(*args) for function in functions])


FUNCTIONS = {
    "mlp": (mlp, X, floats(5, 8), floats(8), floats(8, 4)),
    "attention": (attention, floats(2, 4, 2, 8), floats(2, 4, 2, 8), floats(2, 4, 2, 3)),
    "top_k": (lambda x, a: (lax.top_k(x, 5), lax.top_k(a, 3), lax.top_k(x, 0)), ODD, A),
    "argsort": (lambda x: (jnp.argsort(x), jnp.argsort(x, axis=0, descending=True), jnp.argsort(x)[:, :3]), ODD),
    "sort_by_two_keys": (lambda a, b, x: lax.sort((a % 2, b, x), num_keys=2), A, B, ODD[0]),
    "approximate_top_k": (lambda x: lax.approx_min_k(x, 2), X),
    "rounding": (_stacked(jnp.floor, jnp.ceil, jnp.round, lax.round, lax.sign, lax.abs, lax.cbrt), ODD),
    "transcendental": (_stacked(lax.exp, lax.expm1, lax.log1p, lax.logistic, lax.rsqrt, lax.tan, lax.cos), X),
    "chlo": (_stacked(lax.erf, lax.sinh, lax.cosh, lax.asin, lax.acos, lax.atan, lax.asinh, lax.atanh, lax.square), X),
    "special_functions": (special_functions, X),
    "float_pairs": (_stacked(lax.rem, lax.atan2, lax.pow, lax.max, lax.min, lax.div), ODD, ODD[::-1].copy()),
    "integer_division": (_stacked(lax.div, lax.rem, jnp.floor_divide, jnp.mod), A, B),
    "unsigned_division": (_stacked(lax.div, lax.rem, lax.shift_right_arithmetic), A.view("uint32"), B.view("uint32")),
    "shifts": (_stacked(lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic, lax.bitwise_xor), A, B),
    "narrow_integers": (_stacked(lax.clz, lax.population_count, lax.bitwise_not, lax.neg, lax.abs), A.astype("int8")),
    "bools": (_stacked(jnp.add, jnp.multiply, jnp.maximum, jnp.less, jnp.logical_xor), A > 0, B > 0),
    "conversions": (lambda x: [(x * 1e9).astype(t) for t in ("int32", "uint8", "bool", "float16")], ODD),
    "bitcasts": (lambda x: lax.bitcast_convert_type(lax.bitcast_convert_type(x, "uint8")[..., 1:3], "int16"), X),
    "reduce_precision": (lambda x: [lax.reduce_precision(x * s, 5, 10) for s in (1, 1e5, 1e-4)], X),
    "bfloat16": (lambda x: (x.astype("bfloat16") * 1.5).max(0).astype("float32"), X),
    "clamp": (lambda x, y: (lax.clamp(-0.5, x, 0.5), lax.clamp(y, x, y + 1), lax.select(x[0, 0] > 0, x, y)), X, Y),
    "movement": (lambda x: (x[::2, 1:], x[::-1].T, jnp.concatenate([x, x[:1]]), jnp.tile(x, 2)), X),
    "pad": (lambda x: lax.pad(x, 9.0, [(1, -1, 2), (-2, 3, 1)]), X),
    "dynamic_slices": (
        lambda x, i: (
            lax.dynamic_slice(x, (i[2], i[5]), (2, 3)),
            lax.dynamic_update_slice(x, -x[:2, :2], (i[2], i[0])),
        ),
        X,
        ROWS,
    ),
    "gathers": (
        lambda x, i: (
            x[i],
            x[i[:2, None], i],
            jnp.take_along_axis(x, i.reshape(3, 2), 1),
            jax.vmap(jnp.take)(x, i[:3]),
        ),
        X,
        ROWS,
    ),
    "scatters": (scatters, X, ROWS),
    "reductions": (lambda x: (x.sum((0, 2)), x.max(), x[0].prod(1), (x > 1).any(0), (x < 2).all(), x.var(1)), IMAGE),
    "argmax": (lambda x: (x.argmax(1), x.argmin(0)), ODD),
    "own_reducer": (lambda a: (lax.reduce(a, 5, lambda p, q: p ^ q, (0,)), lax.reduce(a, 100, lax.min, (0,))), A),
    "cumulative": (lambda x: (x.cumsum(1), lax.cumprod(x, 0, True), lax.cummax(x, 1), lax.cumlogsumexp(x, 1)), X),
    "windows": (windows, IMAGE),
    "convolutions": (convolutions, IMAGE, floats(6, 2, 3, 2)),
    "integer_product": (lambda a: lax.dot(a, a.T, preferred_element_type="int32"), np.int8([[100, -128], [127, 3]])),
    "products": (lambda x: (x @ X.T, jnp.inner(x, Y), x[0] @ x[1], jnp.outer(x, x), (x > 0) @ (x > 0).T), X),
    "scalars": (lambda x: (x[0, 0].sum(), lax.dynamic_slice(x[0, 0], (), ()), x, x, 1.0), X),
    "empty": (lambda e: (e.sum(0), e.T @ e, jnp.sort(e, 0), e.cumsum(0), jnp.pad(e, 1)), X[:0]),
    "loops": (loops, X, np.int32(4)),
    "branches": (branches, X, np.int32(3)),
    "constants": (lambda x: (x[0, 0] + np.arange(200, dtype="float32"), (x[0, 0] < 9) & (np.arange(200) % 3 == 0)), X),
    "random": (lambda key: jax.random.normal(key, (5,)), np.uint32([0, 42])),
}

"""The cases: a definition, its inputs, and what NumPy and torch offer for it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import tvmlite
from tvmlite import te
from user_kernels import definitions as ours

RANDOM = np.random.default_rng(0)


class Case(NamedTuple):
    """Each peer is given the inputs. `torch` also gets the module, first. `loops` picks a kernel of `numba_peers`."""

    define: Callable
    make_inputs: Callable[[], list[np.ndarray]]
    numpy: Callable | None = None
    torch: Callable | None = None
    loops: Callable | None = None

    def built(self, inputs, tune=None):
        """Return a call of tvmlite's kernel, and the array that it fills."""
        tensors = [te.placeholder(array.shape, array.dtype) for array in inputs]
        result = self.define(*tensors)
        out = np.empty([size.value for size in result.shape], result.dtype)
        schedule = te.auto_schedule(result, tune=tune, samples=tune and dict(zip(tensors, inputs)))
        return partial(tvmlite.build(schedule, [*tensors, result]), *inputs, out), out


def floats(*shapes, dtype="float32"):
    return lambda: [RANDOM.uniform(0.1, 1.1, shape).astype(dtype) for shape in shapes]


def integers(*shapes, dtypes=("uint8",), low=0, high=256):
    return lambda: [RANDOM.integers(low, high, shape).astype(dtype) for shape, dtype in zip(shapes, dtypes)]


def sparse(rows, dense_shape):
    """A matrix in compressed rows, with 16 entries in a row on average, and a dense operand."""

    def make():
        starts = np.cumsum([0, *RANDOM.integers(0, 33, rows)], dtype="int32")
        values, dense = floats(starts[-1], dense_shape)()
        return [values, RANDOM.integers(0, len(dense), len(values), "int32"), starts, dense]

    return make


def sparse_in_torch(torch, values, columns, starts, dense):
    shape = (len(starts) - 1, len(dense))
    return torch.sparse_csr_tensor(starts, columns, values, shape, check_invariants=False) @ dense


def black_scholes_in_torch(torch, price, strike, years):
    spread = years.sqrt() * 0.3
    d = ((price / strike).log_() + years * 0.065) / spread
    return price * torch.special.ndtr(d) - strike * (years * -0.02).exp_() * torch.special.ndtr(d - spread)


def tiny_products(count, size):
    inputs = floats(*[(count, size, size)] * 2)
    return Case(ours.batch_product, inputs, np.matmul, lambda _, a, b: a @ b, lambda peers: peers.batch_product(size))


def integer_product(*dtypes, torch=None):
    return Case(ours.integer_product, integers((256, 512), (512, 512), dtypes=dtypes), torch=torch)


HD = (1080, 1920)
CASES = {
    "Box blur, clamped": Case(ours.box_blur, floats(HD)),
    "5×5 filter, clamped": Case(ours.filter_5x5, floats((720, 1280), (5, 5))),
    "Jacobi step": Case(ours.jacobi, floats((1000, 1000))),
    "Heat step in 3D": Case(ours.heat_3d, floats((100, 100, 100))),
    "Game of life on a torus": Case(ours.life, integers((1000, 1000), high=2)),
    "Sharpen bytes": Case(ours.sharpen, integers(HD)),
    "Separable blur": Case(ours.separable_blur, floats(HD)),
    "Harris corners": Case(ours.harris, floats(HD)),
    "RGB to grey and half size": Case(ours.grey_half, integers((*HD, 3))),
    "Column sums": Case(ours.column_sums, floats((2048, 2048)), lambda a: a.sum(0), lambda _, a: a.sum(0)),
    "Column variances": Case(ours.column_variances, floats((20_000, 100)), lambda a: a.var(0)),
    "Sparse matrix by vector": Case(
        ours.sparse_product, sparse(50_000, 50_000), torch=sparse_in_torch, loops=lambda peers: peers.sparse_vector
    ),
    "Sparse matrix by matrix": Case(
        ours.sparse_product, sparse(5000, (5000, 64)), torch=sparse_in_torch, loops=lambda peers: peers.sparse_matrix
    ),
    "3×3 products": tiny_products(20_000, 3),
    "4×4 products": tiny_products(20_000, 4),
    "8×8 products": tiny_products(5000, 8),
    "int8 product": integer_product("int8", "int8", torch=lambda torch, a, b: torch._int_mm(a, b)),
    "uint8 by int8 product": integer_product("uint8", "int8"),
    "int16 product": integer_product("int16", "int16"),
    "Product of 32×1×K": Case(
        ours.leading_axes,
        floats((32, 1, 768), (1024, 768)),
        lambda x, w: (x[:, 0] @ w.T)[:, None],
        lambda torch, x, w: torch.nn.functional.linear(x, w),
    ),
    "N bodies": Case(ours.n_body, floats((3, 2048), 2048)),
    "Nearest neighbours": Case(
        ours.nearest, floats((2000, 16), (2000, 16)), torch=lambda torch, x, y: torch.cdist(x, y).amin(1) ** 2
    ),
    "Attention": Case(
        ours.attention,
        floats(*[(4, 1024, 64)] * 3),
        torch=lambda torch, *qkv: torch.nn.functional.scaled_dot_product_attention(*(x[None] for x in qkv))[0],
    ),
    "Black-Scholes, float64": Case(
        ours.black_scholes, floats(*[100_000] * 3, dtype="float64"), torch=black_scholes_in_torch
    ),
    "Damped wave, float64": Case(
        ours.damped_wave,
        floats(100_000, dtype="float64"),
        lambda t: np.exp(-t) * np.sin(t * 20),
        lambda _, t: (-t).exp_() * (t * 20).sin_(),
    ),
    "tan and atan": Case(
        ours.refract, floats(100_000), lambda a: np.arctan(np.tan(a) * 0.75), lambda _, a: a.tan().mul_(0.75).atan_()
    ),
    "Sort": Case(ours.sort, floats(200_000), np.sort, lambda _, keys: keys.sort().values),
    "Depthwise convolution, stride 2": Case(
        ours.strided_depthwise,
        floats((96, 112, 112), (96, 3, 3)),
        torch=lambda torch, x, w: torch.conv2d(x, w[:, None], stride=2, padding=1, groups=len(w)),
    ),
    "Histogram": Case(ours.histogram, integers(HD), torch=lambda _, image: image.ravel().bincount(minlength=256)),
}

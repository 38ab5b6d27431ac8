"""Each kernel in `te`, written the plain way and with no thought of a schedule."""

from tvmlite import te, topi

GAUSS = (0.0625, 0.25, 0.375, 0.25, 0.0625)


def clamped(image):
    """Return a function that reads `image` as if its edges went on for ever."""
    return lambda *index: image(*(te.min(te.max(i, 0), size - 1) for i, size in zip(index, image.shape)))


def box_blur(image):
    at = clamped(image)
    return te.compute(image.shape, lambda y, x: sum(at(y + i, x + j) for i in (-1, 0, 1) for j in (-1, 0, 1)) / 9)


def filter_5x5(image, weights):
    at, i, j = clamped(image), te.reduce_axis((0, 5)), te.reduce_axis((0, 5))
    return te.compute(image.shape, lambda y, x: te.sum(at(y + i - 2, x + j - 2) * weights[i, j], axis=[i, j]))


def jacobi(u):
    def step(y, x):
        is_inside = te.all(y > 0, y < u.shape[0] - 1, x > 0, x < u.shape[1] - 1)
        return te.if_then_else(is_inside, (u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1]) * 0.25, u[y, x])

    return te.compute(u.shape, step)


def heat_3d(u):
    at = clamped(u)

    def step(z, y, x):
        around = sum(at(z + d, y, x) + at(z, y + d, x) + at(z, y, x + d) for d in (-1, 1))
        return u[z, y, x] * 0.4 + around * 0.1

    return te.compute(u.shape, step)


def life(cells):
    height, width = cells.shape

    def step(y, x):
        first, *others = (cells[(y + i) % height, (x + j) % width] for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
        count = sum(others, first)
        return te.any(count == 3, te.all(count == 2, cells[y, x] == 1)).astype("uint8")

    return te.compute(cells.shape, step)


def separable_blur(image):
    source = clamped(image)
    across = te.compute(image.shape, lambda y, x: sum(source(y, x + k - 2) * w for k, w in enumerate(GAUSS)))
    rows = clamped(across)
    return te.compute(image.shape, lambda y, x: sum(rows(y + k - 2, x) * w for k, w in enumerate(GAUSS)))


def harris(g):
    def derivative(at):
        return (at(0, 2) - at(0, 0) + (at(1, 2) - at(1, 0)) * 2 + at(2, 2) - at(2, 0)) * 0.125

    inner, outer = ([size - border for size in g.shape] for border in (2, 4))
    dx = te.compute(inner, lambda y, x: derivative(lambda i, j: g[y + i, x + j]))
    dy = te.compute(inner, lambda y, x: derivative(lambda i, j: g[y + j, x + i]))

    def window_sum(a, b):
        products = te.compute(inner, lambda y, x: a[y, x] * b[y, x])
        return te.compute(outer, lambda y, x: sum(products[y + i, x + j] for i in range(3) for j in range(3)))

    xx, yy, xy = window_sum(dx, dx), window_sum(dy, dy), window_sum(dx, dy)

    def response(y, x):
        trace = xx[y, x] + yy[y, x]
        return xx[y, x] * yy[y, x] - xy[y, x] * xy[y, x] - trace * trace * 0.04

    return te.compute(outer, response)


def grey_half(rgb):
    def grey_at(y, x):
        total = sum(rgb[y, x, channel].astype("int32") * weight for channel, weight in enumerate((77, 150, 29)))
        return (total >> 8).astype("uint8")

    def mean_at(y, x):
        total = sum(grey[2 * y + i, 2 * x + j].astype("int32") for i in (0, 1) for j in (0, 1))
        return ((total + 2) >> 2).astype("uint8")

    grey = te.compute(rgb.shape[:2], grey_at)
    return te.compute([size // 2 for size in grey.shape], mean_at)


def sharpen(image):
    at = clamped(image)

    def pixel(y, x):
        around = sum(at(y + d, x).astype("int32") + at(y, x + d).astype("int32") for d in (-1, 1))
        return te.min(te.max(image[y, x].astype("int32") * 5 - around, 0), 255).astype("uint8")

    return te.compute(image.shape, pixel)


def column_sums(a):
    k = te.reduce_axis((0, a.shape[0]))
    return te.compute(a.shape[1:], lambda j: te.sum(a[k, j], axis=k))


def column_variances(a):
    rows, k, sums = a.shape[0].value, te.reduce_axis((0, a.shape[0])), column_sums(a)
    mean = te.compute(sums.shape, lambda j: sums[j] / rows)
    squares = te.compute(sums.shape, lambda j: te.sum((a[k, j] - mean[j]) * (a[k, j] - mean[j]), axis=k))
    return te.compute(sums.shape, lambda j: squares[j] / rows)


def sparse_product(values, columns, starts, dense):
    def element(row, *column):
        k = te.reduce_axis((starts[row], starts[row + 1]))
        return te.sum(values[k] * dense(columns[k], *column), axis=k)

    return te.compute((starts.shape[0] - 1, *dense.shape[1:]), element)


def batch_product(a, b):
    k = te.reduce_axis((0, a.shape[2]))
    return te.compute((*a.shape[:2], b.shape[2]), lambda n, i, j: te.sum(a[n, i, k] * b[n, k, j], axis=k))


def integer_product(a, b):
    k = te.reduce_axis((0, a.shape[1]))
    shape = (a.shape[0], b.shape[1])
    return te.compute(shape, lambda i, j: te.sum(a[i, k].astype("int32") * b[k, j].astype("int32"), axis=k))


def leading_axes(x, w):
    k = te.reduce_axis((0, w.shape[1]))
    return te.compute((*x.shape[:2], w.shape[0]), lambda n, t, j: te.sum(x[n, t, k] * w[j, k], axis=k))


def n_body(p, mass):
    def pull(i, j):
        squared = sum((p[d, j] - p[d, i]) * (p[d, j] - p[d, i]) for d in range(3)) + 0.01
        return mass[j] / (squared * te.sqrt(squared))

    j, pulls = te.reduce_axis((0, mass.shape[0])), te.compute((mass.shape[0],) * 2, pull)
    return te.compute(p.shape, lambda d, i: te.sum(pulls[i, j] * (p[d, j] - p[d, i]), axis=j))


def nearest(x, y):
    k, j = te.reduce_axis((0, x.shape[1])), te.reduce_axis((0, y.shape[0]))
    shape = (x.shape[0], y.shape[0])
    squared = te.compute(shape, lambda a, b: te.sum((x[a, k] - y[b, k]) * (x[a, k] - y[b, k]), axis=k))
    return te.compute(shape[:1], lambda a: te.min(squared[a, j], axis=j))


def attention(q, k, v):
    heads, length, depth = q.shape
    d, m, s, t = (te.reduce_axis((0, size)) for size in (depth, length, length, length))
    scores = te.compute((heads, length, length), lambda h, i, j: te.sum(q[h, i, d] * k[h, j, d], axis=d))
    peak = te.compute((heads, length), lambda h, i: te.max(scores[h, i, m], axis=m))
    weights = te.compute(scores.shape, lambda h, i, j: te.exp((scores[h, i, j] - peak[h, i]) * depth.value**-0.5))
    total = te.compute(peak.shape, lambda h, i: te.sum(weights[h, i, s], axis=s))
    mixed = te.compute(q.shape, lambda h, i, e: te.sum(weights[h, i, t] * v[h, t, e], axis=t))
    return te.compute(q.shape, lambda h, i, e: mixed[h, i, e] / total[h, i])


def black_scholes(price, strike, years):
    def call(i):
        spread = te.sqrt(years[i]) * 0.3
        d = (te.log(price[i] / strike[i]) + years[i] * 0.065) / spread
        above, below = ((te.erf(x * 0.5**0.5) + 1) * 0.5 for x in (d, d - spread))
        return price[i] * above - strike[i] * te.exp(years[i] * -0.02) * below

    return te.compute(price.shape, call)


def damped_wave(t):
    return te.compute(t.shape, lambda i: te.exp(-t[i]) * te.sin(t[i] * 20))


def refract(angle):
    return te.compute(angle.shape, lambda i: te.atan(te.tan(angle[i]) * 0.75))


def sort(keys):
    return topi.sort(keys)


def strided_depthwise(x, w):
    channels, height, width = x.shape

    def padded_at(c, y, z):
        return te.if_then_else(te.all(y >= 1, y <= height, z >= 1, z <= width), x[c, y - 1, z - 1], 0.0)

    padded = te.compute((channels, height + 2, width + 2), padded_at)
    i, j, shape = te.reduce_axis((0, 3)), te.reduce_axis((0, 3)), (channels, height // 2, width // 2)
    return te.compute(shape, lambda c, y, z: te.sum(padded[c, 2 * y + i, 2 * z + j] * w[c, i, j], axis=[i, j]))


def histogram(image):
    y, x = (te.reduce_axis((0, size)) for size in image.shape)
    return te.compute((256,), lambda b: te.sum((image[y, x].astype("int32") == b).astype("int32"), axis=[y, x]))

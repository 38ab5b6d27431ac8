"""The kernels as tuned loops: edges peeled, rows buffered, sums free to reorder, and the outer loop on threads.

Each takes the inputs and then the array to fill.
"""

import math

import numba
import numpy as np
from numba import prange

tuned = numba.njit(parallel=True, fastmath=True, error_model="numpy", cache=True)
inlined = numba.njit(inline="always", fastmath=True, error_model="numpy")
f32, u8, u16, u32, i16, i32 = np.float32, np.uint8, np.uint16, np.uint32, np.int16, np.int32
STRIP = 32


@inlined
def near(position, size):
    return min(max(position, 0), size - 1)


@inlined
def extend(row, buffer, border):
    """Copy a row into the middle of a buffer, and repeat its ends."""
    middle = buffer[border:]
    for x in range(len(row)):
        middle[x] = row[x]
    buffer[:border], buffer[-border:] = row[0], row[-1]


@tuned
def box_blur(image, out):
    height, width = image.shape
    for strip in prange(-(-height // STRIP)):
        sums = np.empty(width + 2, f32)
        for y in range(strip * STRIP, min(strip * STRIP + STRIP, height)):
            a, b, c, row = image[near(y - 1, height)], image[y], image[near(y + 1, height)], out[y]
            for x in range(width):
                sums[x + 1] = a[x] + b[x] + c[x]
            sums[0], sums[-1] = sums[1], sums[-2]
            for x in range(width):
                row[x] = (sums[x] + sums[x + 1] + sums[x + 2]) * f32(1 / 9)


@tuned
def filter_5x5(image, weights, out):
    height, width = image.shape
    for strip in prange(-(-height // STRIP)):
        rows, first = np.empty((5, width + 4), f32), strip * STRIP
        for y in range(first - 4, min(first + STRIP, height)):
            extend(image[near(y + 2, height)], rows[(y + 4) % 5], 2)
            if y >= first:
                row = out[y]
                row[:] = 0
                for i in range(5):
                    r, (a, b, c, d, e) = rows[(y + i) % 5], weights[i]
                    for x in range(width):
                        row[x] += a * r[x] + b * r[x + 1] + c * r[x + 2] + d * r[x + 3] + e * r[x + 4]


@tuned
def jacobi(u, out):
    height, width = u.shape
    out[0], out[-1] = u[0], u[-1]
    for y in prange(1, height - 1):
        a, b, c, row = u[y - 1], u[y], u[y + 1], out[y]
        row[0], row[-1] = b[0], b[-1]
        for x in range(width - 2):
            row[x + 1] = (a[x + 1] + c[x + 1] + b[x] + b[x + 2]) * f32(0.25)


@tuned
def heat_3d(u, out):
    depth, height, width = u.shape
    for plane in prange(depth):
        z = np.int64(plane)
        for y in range(height):
            m, row = u[z, y], out[z, y]
            a, b = u[near(z - 1, depth), y], u[near(z + 1, depth), y]
            c, d = u[z, near(y - 1, height)], u[z, near(y + 1, height)]
            for x in range(width - 2):
                around = a[x + 1] + b[x + 1] + c[x + 1] + d[x + 1] + m[x] + m[x + 2]
                row[x + 1] = m[x + 1] * f32(0.4) + around * f32(0.1)
            for x, other in ((0, 1), (width - 1, width - 2)):
                row[x] = m[x] * f32(0.4) + (a[x] + b[x] + c[x] + d[x] + m[x] + m[other]) * f32(0.1)


@tuned
def life(cells, out):
    height, width = cells.shape
    for strip in prange(-(-height // STRIP)):
        sums = np.empty(width + 2, u8)
        for y in range(strip * STRIP, min(strip * STRIP + STRIP, height)):
            a, b, c, row = cells[(y - 1) % height], cells[y], cells[(y + 1) % height], out[y]
            for x in range(width):
                sums[x + 1] = a[x] + b[x] + c[x]
            sums[0], sums[-1] = sums[-2], sums[1]
            for x in range(width):
                row[x] = u8(u8(sums[x] + sums[x + 1] + sums[x + 2] - b[x]) | b[x]) == u8(3)


@inlined
def gauss(a, b, c, d, e):
    return (a + e) * f32(0.0625) + (b + d) * f32(0.25) + c * f32(0.375)


@tuned
def separable_blur(image, out):
    height, width = image.shape
    for strip in prange(-(-height // STRIP)):
        s = np.empty(width + 4, f32)
        for y in range(strip * STRIP, min(strip * STRIP + STRIP, height)):
            a, b, c = image[near(y - 2, height)], image[near(y - 1, height)], image[y]
            d, e, row = image[near(y + 1, height)], image[near(y + 2, height)], out[y]
            for x in range(width):
                s[x + 2] = gauss(a[x], b[x], c[x], d[x], e[x])
            s[0] = s[1] = s[2]
            s[-1] = s[-2] = s[-3]
            for x in range(width):
                row[x] = gauss(s[x], s[x + 1], s[x + 2], s[x + 3], s[x + 4])


@inlined
def window_sum(rows, x):
    total = f32(0)
    for i in range(3):
        total += rows[i, x] + rows[i, x + 1] + rows[i, x + 2]
    return total


@tuned
def harris(g, out):
    height, width = out.shape
    for strip in prange(-(-height // STRIP)):
        xx, yy, xy = np.empty((3, width + 2), f32), np.empty((3, width + 2), f32), np.empty((3, width + 2), f32)
        first = strip * STRIP
        for y in range(first, min(first + STRIP, height) + 2):
            a, b, c, p, q, r = g[y], g[y + 1], g[y + 2], xx[y % 3], yy[y % 3], xy[y % 3]
            for x in range(width + 2):
                dx = (a[x + 2] - a[x] + (b[x + 2] - b[x]) * f32(2) + c[x + 2] - c[x]) * f32(0.125)
                dy = (c[x] - a[x] + (c[x + 1] - a[x + 1]) * f32(2) + c[x + 2] - a[x + 2]) * f32(0.125)
                p[x], q[x], r[x] = dx * dx, dy * dy, dx * dy
            if y >= first + 2:
                row = out[y - 2]
                for x in range(width):
                    s, t, u = window_sum(xx, x), window_sum(yy, x), window_sum(xy, x)
                    row[x] = s * t - u * u - (s + t) * (s + t) * f32(0.04)


@inlined
def grey(row, at):
    return u16(row[at] * u16(77) + row[at + 1] * u16(150) + row[at + 2] * u16(29)) >> u16(8)


@tuned
def grey_half(rgb, out):
    height, width = out.shape
    for strip in prange(-(-height // STRIP)):
        sums = np.empty(2 * width, u16)
        for y in range(strip * STRIP, min(strip * STRIP + STRIP, height)):
            a, b, row = rgb[2 * y].reshape(-1), rgb[2 * y + 1].reshape(-1), out[y]
            for x in range(2 * width):
                sums[x] = grey(a, 3 * x) + grey(b, 3 * x)
            for x in range(width):
                row[x] = u16(sums[2 * x] + sums[2 * x + 1] + u16(2)) >> u16(2)


@inlined
def sharp(middle, a, b, c, d):
    return min(max(i16(i16(middle) * i16(5) - a - b - c - d), i16(0)), i16(255))


@tuned
def sharpen(image, out):
    height, width = image.shape
    for number in prange(height):
        y = np.int64(number)
        a, b, c, row = image[near(y - 1, height)], image[y], image[near(y + 1, height)], out[y]
        for x in range(width - 2):
            row[x + 1] = sharp(b[x + 1], a[x + 1], c[x + 1], b[x], b[x + 2])
        row[0], row[-1] = sharp(b[0], a[0], c[0], b[0], b[1]), sharp(b[-1], a[-1], c[-1], b[-2], b[-1])


@inlined
def gather_pieces(pieces, out, scale):
    out[:] = 0
    for piece in pieces:
        for j in range(len(out)):
            out[j] += piece[j] * scale


@tuned
def column_sums(a, out):
    rows, columns = a.shape
    pieces = np.zeros((8, columns), f32)
    for piece in prange(8):
        total = pieces[piece]
        for i in range(piece * rows // 8, (piece + 1) * rows // 8):
            row = a[i]
            for j in range(columns):
                total[j] += row[j]
    gather_pieces(pieces, out, f32(1))


@tuned
def column_variances(a, out):
    rows, columns = a.shape
    pieces, sums = np.zeros((8, columns), f32), np.empty(columns, f32)
    column_sums(a, sums)
    mean = sums / f32(rows)
    for piece in prange(8):
        total = pieces[piece]
        for i in range(piece * rows // 8, (piece + 1) * rows // 8):
            row = a[i]
            for j in range(columns):
                total[j] += (row[j] - mean[j]) ** 2
    gather_pieces(pieces, out, f32(1 / rows))


@tuned
def sparse_vector(values, columns, starts, dense, out):
    for row in prange(len(out)):
        total = f32(0)
        for k in range(u32(starts[row]), u32(starts[row + 1])):
            total += values[u32(k)] * dense[u32(columns[u32(k)])]
        out[row] = total


@tuned
def sparse_matrix(values, columns, starts, dense, out):
    for row in prange(len(out)):
        total = out[row]
        total[:] = 0
        for k in range(starts[row], starts[row + 1]):
            value, other = values[k], dense[columns[k]]
            for j in range(len(total)):
                total[j] += value * other[j]


def batch_product(size):
    """The size is a constant, so that LLVM writes the loops out."""

    @tuned
    def kernel(a, b, out):
        left, right, result = a.reshape(-1), b.reshape(-1), out.reshape(-1)
        for n in prange(len(out)):
            first = n * size * size
            for i in range(size):
                for j in range(size):
                    total = f32(0)
                    for k in range(size):
                        total += left[u32(first + i * size + k)] * right[u32(first + k * size + j)]
                    result[u32(first + i * size + j)] = total

    return kernel


@tuned
def integer_product(a, b, out):
    """Dot products of 16-bit rows, four at a time, which LLVM makes with the processor's own instruction."""
    left, right = a.astype(i16), np.ascontiguousarray(b.T).astype(i16)
    for i in prange(len(left)):
        row = left[i]
        for j in range(0, len(right), 4):
            p, q, r, s = right[j], right[j + 1], right[j + 2], right[j + 3]
            t = u = v = w = i32(0)
            for k in range(len(row)):
                x = i32(row[k])
                t, u = i32(t + i32(x * p[k])), i32(u + i32(x * q[k]))
                v, w = i32(v + i32(x * r[k])), i32(w + i32(x * s[k]))
            out[i, j], out[i, j + 1], out[i, j + 2], out[i, j + 3] = t, u, v, w


@tuned
def n_body(p, mass, out):
    x, y, z = p[0], p[1], p[2]
    for i in prange(len(mass)):
        ax = ay = az = f32(0)
        for j in range(len(mass)):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            squared = dx * dx + dy * dy + dz * dz + f32(0.01)
            pull = mass[j] / (squared * np.sqrt(squared))
            ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
        out[0, i], out[1, i], out[2, i] = ax, ay, az


@tuned
def nearest(x, y, out):
    columns = np.ascontiguousarray(y.T)
    for strip in prange(-(-len(x) // STRIP)):
        squared = np.empty(len(y), f32)
        for i in range(strip * STRIP, min(strip * STRIP + STRIP, len(x))):
            squared[:] = 0
            for k in range(0, len(columns), 4):
                (a, b, c, d), p, q, r, s = x[i, k : k + 4], columns[k], columns[k + 1], columns[k + 2], columns[k + 3]
                for j in range(len(y)):
                    squared[j] += (a - p[j]) ** 2 + (b - q[j]) ** 2 + (c - r[j]) ** 2 + (d - s[j]) ** 2
            # Floats that are not negative have the order of their bits, and LLVM vectorizes a minimum of those.
            bits, least = squared.view(i32), i32(2**31 - 1)
            for j in range(len(y)):
                least = min(least, bits[j])
            out[i] = i32(least).view(f32)


@tuned
def black_scholes(price, strike, years, out):
    for i in prange(len(out)):
        spread = math.sqrt(years[i]) * 0.3
        d = (math.log(price[i] / strike[i]) + years[i] * 0.065) / spread
        above, below = (math.erf(d * 0.5**0.5) + 1) * 0.5, (math.erf((d - spread) * 0.5**0.5) + 1) * 0.5
        out[i] = price[i] * above - strike[i] * math.exp(years[i] * -0.02) * below


@tuned
def strided_depthwise(x, w, out):
    channels, height, width = out.shape
    for c in prange(channels):
        padded, k = np.zeros((3, 2 * width + 2), f32), w[c].copy()
        for y in range(height):
            for i in range(y == 0, 3):
                source, target = x[c, 2 * y + i - 1], padded[i]
                for z in range(2 * width):
                    target[z + 1] = source[z]
            row = out[c, y]
            for z in range(width):
                total = f32(0)
                for i in range(3):
                    for j in range(3):
                        total += padded[i, 2 * z + j] * k[i, j]
                row[z] = total


@tuned
def histogram(image, out):
    pieces = np.zeros((8, 256), i32)
    for piece in prange(8):
        counts = pieces[piece]
        for y in range(piece * len(image) // 8, (piece + 1) * len(image) // 8):
            for value in image[y]:
                counts[value] += 1
    gather_pieces(pieces, out, i32(1))

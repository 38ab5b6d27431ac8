"""Prints the polynomials of tvmlite/_codegen/llvm/vector_math/constants.py, and their errors. It needs mpmath."""

from collections.abc import Callable
from typing import NamedTuple

from mpmath import asin, atan, atanh, cos, erf, erfc, expm1, log, log1p, matrix, mp, mpf, pi, qr, sin, sqrt

mp.prec = 300
PRECISION = {"float32": 24, "float64": 53}
POINTS = 120


class Fit(NamedTuple):
    """A function to approximate. `weight` turns its error into the relative error of the result that it serves."""

    function: Callable
    weight: Callable
    start: float
    end: float
    terms: dict[str, int]


def odd_series(function, end, terms):
    """Return the fit of P in function(t) = t + t**3 * P(t**2), for |t| <= end."""
    return Fit(lambda z: (function(sqrt(z)) / sqrt(z) - 1) / z, lambda z: z**1.5 / function(sqrt(z)), 0, end**2, terms)


# Each range is a little wider than its reduction needs, since that rounds. Five tables of float32 are not made here:
# they are minimax fits, and another fit would change results.
FITS = {
    "exp": Fit(lambda r: (expm1(r) - r) / r**2, lambda r: r**2 / expm1(r), -0.3467, 0.3467, {"float64": 10}),
    "log": Fit(lambda f: (log1p(f) - f) / f**2, lambda f: f**2 / log1p(f), -0.2929, 0.4143, {"float64": 20}),
    "precise_log": Fit(
        lambda z: (2 * atanh(sqrt(z) / 2) / sqrt(z) - 1 - z / 12) / z**2,
        lambda z: z**2 * 745,  # The logarithm of a power is at most this large.
        0,
        0.1178,
        {"float32": 3, "float64": 7},
    ),
    # The weight has a floor, or the polynomial could take any value where erf is nearly 1.
    "erf": Fit(lambda x: log(erfc(x)) / x + 1, lambda x: x * (erfc(x) / erf(x) + 1e-16), 0, 6, {"float64": 25}),
    "sin": odd_series(sin, 0.7855, {"float64": 6}),
    "cos": Fit(lambda z: (cos(sqrt(z)) - 1) / z, lambda z: z / cos(sqrt(z)), 0, 0.7855**2, {"float64": 7}),
    "atan": odd_series(atan, 0.5, {"float32": 5, "float64": 12}),
    "asin": odd_series(asin, 0.5, {"float32": 5, "float64": 12}),
}


def chebyshev_points(fit, count):
    return [fit.start + (fit.end - fit.start) * (1 + cos(pi * (i + 0.5) / count)) / 2 for i in range(count)]


def coefficients(fit, dtype):
    """Return the least squares on Chebyshev's points, which is nearly minimax, with the constant term first.

    Back substitution finds that term first. Each is rounded as it is found, so that the later ones make up for it.
    """
    points, powers = chebyshev_points(fit, POINTS), range(fit.terms[dtype] - 1, -1, -1)
    weights = [fit.weight(x) for x in points]
    q, r = qr(matrix([[weight * x**power for power in powers] for x, weight in zip(points, weights)]), mode="skinny")
    goal = q.T * matrix([weight * fit.function(x) for x, weight in zip(points, weights)])
    found = []
    for row in powers:
        known = sum(r[row, column] * value for column, value in zip(powers, found))
        found.append(mpf((goal[row] - known) / r[row, row], prec=PRECISION[dtype]))
    return found


def greatest_error(fit, found):
    points = chebyshev_points(fit, 4 * POINTS)
    return max(abs((mp.polyval(found[::-1], x) - fit.function(x)) * fit.weight(x)) for x in points)


if __name__ == "__main__":
    for dtype, precision in PRECISION.items():
        print(dtype)
        for name, fit in FITS.items():
            if dtype in fit.terms:
                found = coefficients(fit, dtype)
                texts = [f"{float(value):.9g}" if dtype == "float32" else repr(float(value)) for value in found]
                error = float(greatest_error(fit, found)) * 2**precision
                print(f"    {name}=({', '.join(texts)}),  # {error:.3f} ulp")

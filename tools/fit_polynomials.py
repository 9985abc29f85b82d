"""Prints the coefficients in llvm/vector_math.cpp and gpu/dialects.cpp, lowest power first."""

import math
from collections.abc import Callable

import mpmath
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Function = Callable[[float], float]


def nodes(low: float, high: float) -> Array:
    return np.asarray(
        (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(2000) + 0.5) / 2000)
    )


def minimax(basis: Array, wanted: Array) -> tuple[Array, float]:
    """The coefficients with the least largest error, by Lawson's reweighted least squares."""
    emphasis = np.ones_like(wanted)
    for _ in range(300):
        root = np.sqrt(emphasis)
        coefficients = np.linalg.lstsq(basis * root[:, None], wanted * root)[0]
        error = np.abs(basis @ coefficients - wanted)
        emphasis *= error / (emphasis @ error)
    return coefficients.astype(np.float64), error.max()


def fit(name: str, f: Function, weight: Function, low: float, high: float, terms: int) -> None:
    x = nodes(low, high)
    scale = np.array([weight(at) for at in x])
    powers = np.vander(x, terms, increasing=True) * scale[:, None]
    coefficients, error = minimax(powers, np.array([f(at) for at in x]) * scale)
    listed = ", ".join(str(np.float32(c)) for c in coefficients)
    print(f"{name}{{{listed}}};  // error {error / 2**-24:.2f} * 2^-24")


def fit_double(
    name: str, f: Function, weight: Function, low: float, high: float, terms: int
) -> None:
    """Each round fits the exact error that is left, and then fixes one more coefficient."""
    x = nodes(low, high)
    exact = [*map(mpmath.mpf, x)]
    values, scale = [*map(f, exact)], np.array([float(weight(at)) for at in exact])
    basis = np.vander(x, terms, increasing=True) * scale[:, None]
    norms = np.linalg.norm(basis, axis=0)
    coefficients = np.zeros(terms)
    for fixed in [0, 0, *range(terms)]:
        highest_first = [*map(mpmath.mpf, coefficients[::-1])]
        left = [
            float(y - mpmath.polyval(highest_first, at))
            for at, y in zip(exact, values, strict=True)
        ]
        change, error = minimax((basis / norms)[:, fixed:], np.array(left) * scale)
        coefficients[fixed:] += change / norms[fixed:]
    print(f"{name}{{{', '.join(map(str, coefficients))}}};  // error {error / 2**-53:.2f} * 2^-53")


def scaled_erfc(t: float) -> float:
    x = 2 / t - 2
    return math.log(math.erfc(x) / t) + x * x


def main() -> None:
    sqrt, erfc = math.sqrt, math.erfc
    fit("kExp", lambda r: (math.expm1(r) - r) / r**2, lambda r: r / (1 + r / 2), -0.35, 0.35, 5)
    fit("kLog", lambda f: (math.log1p(f) - f) / f**2, lambda f: f / (1 - f / 2), -0.293, 0.415, 9)
    fit("kSin", lambda s: (math.sin(sqrt(s)) / sqrt(s) - 1) / s, lambda s: s, 1e-4, 0.8**2, 3)
    fit("kCos", lambda s: ((math.cos(sqrt(s)) - 1) / s + 0.5) / s, lambda s: s * s, 1e-2, 0.8**2, 3)
    fit("kErf", lambda x: math.log(erfc(x)) / x + 1, lambda x: x * erfc(x) / math.erf(x), 0, 4, 8)
    fit("erfc", scaled_erfc, lambda _: 1, 2 / 13, 1, 10)
    mp = mpmath.mp
    mp.dps = 40
    fit_double(
        "kExpDouble", lambda r: (mp.expm1(r) - r) / r**2, lambda r: r / (1 + r / 2), -0.35, 0.35, 10
    )
    fit_double(
        "kLogDouble",
        lambda z: (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z,
        lambda z: z / 2,
        0,
        0.0295,
        7,
    )
    fit_double(
        "kErfDouble",
        lambda x: mp.log(mp.erfc(x)) / x + 1,
        lambda x: x * mp.erfc(x) / mp.erf(x),
        0,
        6,
        24,
    )


if __name__ == "__main__":
    main()

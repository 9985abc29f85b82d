"""Prints the coefficients in llvm/vector_math.cpp and gpu/dialects.cpp, lowest power first."""

import math
from collections.abc import Callable

import numpy as np

Function = Callable[[float], float]


def fit(name: str, f: Function, weight: Function, low: float, high: float, terms: int) -> None:
    """Minimises the largest weighted error, by Lawson's reweighted least squares."""
    x = (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(2000) + 0.5) / 2000)
    scale = np.array([weight(at) for at in x])
    wanted = np.array([f(at) for at in x]) * scale
    powers = np.vander(x, terms, increasing=True) * scale[:, None]
    emphasis = np.ones_like(x)
    for _ in range(300):
        root = np.sqrt(emphasis)
        coefficients = np.linalg.lstsq(powers * root[:, None], wanted * root)[0]
        error = np.abs(powers @ coefficients - wanted)
        emphasis *= error / (emphasis @ error)
    listed = ", ".join(str(np.float32(c)) for c in coefficients)
    print(f"{name}{{{listed}}};  // error {error.max() / 2**-24:.2f} * 2^-24")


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


if __name__ == "__main__":
    main()

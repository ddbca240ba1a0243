"""Prints the coefficients in minigrad/ops/erf.py. Needs mpmath: python tests/nn/fit_erf.py"""

from mpmath import mp

mp.dps = 60


def fit(f, low, high, degree, weight=lambda t: 1, count=120):
    """Weighted least squares at Chebyshev points, which comes close to the minimax polynomial."""
    angles = [mp.pi * (k + 0.5) / count for k in range(count)]
    points = [(low + high + (high - low) * mp.cos(angle)) / 2 for angle in angles]
    powers = mp.matrix([[weight(t) * t**k for k in range(degree + 1)] for t in points])
    values = mp.matrix([weight(t) * f(t) for t in points])
    return tuple(float(c) for c in mp.lu_solve(powers.T * powers, powers.T * values))


def single(t):
    return mp.atanh(mp.erf(mp.sqrt(t))) / mp.sqrt(t)


def sensitivity(t):
    """The relative change of erf for a change of the polynomial under the tanh."""
    y = mp.erf(mp.sqrt(t))
    return mp.sqrt(t) * (1 - y * y) / y


def near(t):
    return mp.erf(mp.sqrt(t)) / mp.sqrt(t)


def far(u):
    return mp.erfc(unmapped(u)) * mp.exp(unmapped(u) ** 2)


def unmapped(u):
    """The x at which u = (x − 2) / (x + 2)."""
    return 2 * (1 + u) / (1 - u)


if __name__ == "__main__":
    print("_SINGLE =", fit(single, 0, 16, 6, sensitivity))
    print("_NEAR =", fit(near, 0, 1, 11))
    print("_FAR =", fit(far, -mp.mpf(1) / 3, 0.5, 14, lambda u: mp.exp(-(unmapped(u) ** 2))))

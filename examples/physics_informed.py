"""Train a network to solve u'' = -π² sin(πx) with u(0) = u(1) = 0, from the equation alone.

The cost holds second derivatives in x, and training differentiates it again in the weights.
"""

import numpy as np
from scipy.optimize import minimize

import minigrad as mg

HIDDEN = 12
POINTS = np.linspace(0, 1, 30)


def u(x, weights):
    """A network with one hidden layer, times a factor that vanishes at both ends."""
    slopes, offsets, heights = weights.reshape(3, HIDDEN)
    return x * (1 - x) * (heights @ np.tanh(slopes * x + offsets))


curvature = mg.vmap(mg.grad(mg.grad(u)), in_axes=(0, None))


def cost(weights):
    """How badly the equation fails at the sample points."""
    return np.mean((curvature(POINTS, weights) + np.pi**2 * np.sin(np.pi * POINTS)) ** 2)


def main():
    start = np.random.default_rng(0).normal(size=3 * HIDDEN)
    fit = minimize(mg.jit(mg.value_and_grad(cost)), start, jac=True, options={"maxiter": 200})
    x = np.linspace(0, 1, 101)
    error = np.max(np.abs(mg.vmap(u, (0, None))(x, fit.x) - np.sin(np.pi * x)))
    print(f"cost {cost(start):.1f} -> {fit.fun:.1e}; largest distance from sin(πx): {error:.1e}")
    return error


if __name__ == "__main__":
    main()

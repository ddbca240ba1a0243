"""Find the rates of a predator and prey model by differentiating through its solver."""

import numpy as np
from scipy.optimize import least_squares

import minigrad as mg

NAMES = ["prey births", "predation", "predator births", "predator deaths"]
TRUTH = np.array([1.1, 0.4, 0.1, 0.4])
START, DT, STEPS = np.array([10.0, 5.0]), 0.25, 40


def change(y, rates):
    """Lotka and Volterra's equations."""
    prey, predators = y
    return y * np.stack([rates[0] - rates[1] * predators, rates[2] * prey - rates[3]])


def solve(rates):
    """Both populations after each step of the classical Runge-Kutta method."""
    y, path = START, []
    for _ in range(STEPS):
        k1 = change(y, rates)
        k2 = change(y + DT / 2 * k1, rates)
        k3 = change(y + DT / 2 * k2, rates)
        k4 = change(y + DT * k3, rates)
        y = y + DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path.append(y)
    return np.stack(path)


def main():
    observed = solve(TRUTH) * np.random.default_rng(0).lognormal(0, 0.05, (STEPS, 2))

    def residuals(log_rates):
        return np.log(solve(np.exp(log_rates)) / observed).ravel()

    # There are 80 residuals and 4 parameters, so `jacobian` works in forward mode.
    fit = least_squares(residuals, np.log([0.8, 0.3, 0.15, 0.3]), mg.jacobian(residuals))
    for name, estimate, truth in zip(NAMES, np.exp(fit.x), TRUTH):
        print(f"{name:>15} = {estimate:.3f}   (truth {truth})")
    return np.exp(fit.x)


if __name__ == "__main__":
    main()

"""Fit a model by maximum likelihood, with standard errors from the Hessian.

The likelihood is ordinary NumPy and SciPy. minigrad supplies what `scipy.optimize` asks for.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import gammaln

import minigrad as mg

NAMES = ["intercept", "slope", "log dispersion"]
TRUTH = np.array([1.0, 0.6, np.log(3.0)])


def simulate(n=2000):
    """Counts that vary more than a Poisson distribution would allow."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    mean, r = np.exp(TRUTH[0] + TRUTH[1] * x), np.exp(TRUTH[2])
    return x, rng.negative_binomial(r, r / (r + mean))


def cost(theta, x, counts):
    """The negative log-likelihood of a negative binomial regression."""
    mean, r = np.exp(theta[0] + theta[1] * x), np.exp(theta[2])
    ways = gammaln(counts + r) - gammaln(r) - gammaln(counts + 1)
    return -np.sum(ways + r * np.log(r / (r + mean)) + counts * np.log(mean / (r + mean)))


def main():
    data, hessian = simulate(), mg.hessian(cost)
    fit = minimize(mg.value_and_grad(cost), np.zeros(3), data, "trust-exact", True, hessian)
    # The sharper the minimum, the better the data pin the parameters down.
    errors = np.sqrt(np.diag(np.linalg.inv(hessian(fit.x, *data))))
    for name, estimate, error, truth in zip(NAMES, fit.x, errors, TRUTH):
        print(f"{name:>15} = {estimate:.3f} ± {error:.3f}   (truth {truth:.3f})")
    return fit.x, errors


if __name__ == "__main__":
    main()

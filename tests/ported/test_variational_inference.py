"""A program in HIPS autograd's manner: closures over one flat vector, handed to SciPy.

It fits a Gaussian to the posterior of a linear regression. That posterior is itself a Gaussian,
so the right answer is known.
"""

import numpy as np
import numpy.random as npr
import pytest
from scipy.optimize import minimize

from minigrad import grad, hessian, hvp, jit, value_and_grad, vmap

D, NOISE = 3, 0.5
rs = npr.RandomState(0)
inputs = rs.randn(20, D)
targets = np.dot(inputs, [1.0, -2.0, 0.5]) + NOISE * rs.randn(20)
precision = np.dot(inputs.T, inputs) / NOISE**2 + np.eye(D)
posterior_mean = np.linalg.solve(precision, np.dot(inputs.T, targets)) / NOISE**2


def log_normal(x, mean, scale):
    return -0.5 * np.square((x - mean) / scale) - np.log(scale * np.sqrt(2 * np.pi))


def log_joint(weights):
    likelihood = np.sum(log_normal(targets, np.dot(inputs, weights), NOISE))
    return likelihood + np.sum(log_normal(weights, 0.0, 1.0))


def unpack(params):
    mean, log_diagonal, lower = np.split(params, [D, 2 * D])
    return mean, np.diag(np.exp(log_diagonal)) + np.tril(np.reshape(lower, (D, D)), -1)


def make_objective(log_density):
    # These points have the mean and covariance of a standard normal, exactly.
    points = np.sqrt(D) * np.vstack([np.eye(D), -np.eye(D)])

    def objective(params):
        mean, root = unpack(params)
        entropy = 0.5 * np.linalg.slogdet(2 * np.pi * np.e * np.dot(root, root.T))[1]
        return -entropy - np.mean(vmap(log_density)(mean + np.dot(points, root.T)))

    return objective


def assert_is_the_posterior(params):
    mean, root = unpack(params)
    np.testing.assert_allclose(mean, posterior_mean, atol=1e-4)
    np.testing.assert_allclose(np.dot(root, root.T), np.linalg.inv(precision), atol=1e-5)


objective, start = make_objective(log_joint), np.zeros(2 * D + D * D)
both_ways = pytest.mark.parametrize("wrap", [lambda f: f, jit(strict=True)], ids=["eager", "jit"])


@both_ways
def test_conjugate_gradients_find_the_posterior_and_the_evidence(wrap):
    found = minimize(wrap(value_and_grad(objective)), start, jac=True, method="CG")
    assert_is_the_posterior(found.x)
    covariance = np.dot(inputs, inputs.T) + NOISE**2 * np.eye(len(inputs))
    surprise = np.dot(targets, np.linalg.solve(covariance, targets))
    assert found.fun == pytest.approx((surprise + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2)


@both_ways
def test_so_does_newtons_method(wrap):
    slope, curvature = wrap(grad(objective)), wrap(lambda params, v: hvp(objective, params, v))
    found = minimize(objective, start, jac=slope, hessp=curvature, method="trust-ncg")
    assert_is_the_posterior(found.x)


def test_the_laplace_approximation_is_exact():
    np.testing.assert_allclose(-hessian(log_joint)(posterior_mean), precision)


def test_a_gradient_passes_through_a_whole_optimization():
    def final_density(log_rate):
        weights = np.zeros(D)
        for _ in range(10):
            weights = weights + np.exp(log_rate) * grad(log_joint)(weights)
        return log_joint(weights)

    by_differences = (final_density(-6 + 1e-6) - final_density(-6 - 1e-6)) / 2e-6
    assert grad(final_density)(-6.0) == pytest.approx(by_differences, rel=1e-6)

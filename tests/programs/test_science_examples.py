"""The science examples run, and find what they set out to."""

import runpy
from pathlib import Path

import numpy as np


def example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))


def test_maximum_likelihood():
    names = example("maximum_likelihood")
    estimates, errors = names["main"]()
    assert np.all(abs(estimates - names["TRUTH"]) < 3 * errors)
    assert np.all(errors < 0.1)


def test_ode_parameters():
    names = example("ode_parameters")
    np.testing.assert_allclose(names["main"](), names["TRUTH"], rtol=0.05)


def test_physics_informed():
    assert example("physics_informed")["main"]() < 1e-3


def test_per_sample_gradients():
    assert example("per_sample_gradients")["main"]() >= 8

"""Programs written for plain NumPy differentiate unchanged, twice over."""

import numpy as np
import pytest

import minigrad as mg
from tests.engine.helpers import both_ways, close, differences
from tests.programs.models import STARTS

each_model = pytest.mark.parametrize("f", STARTS, ids=lambda f: f.__name__)


@both_ways
@each_model
def test_value_and_gradient(f, run):
    p = np.array(STARTS[f], float)
    value, gradient = run(mg.value_and_grad(f))(p)
    close(value, f(p))
    close(gradient, differences(f, p), 1e-6)


@each_model
def test_hessian(f):
    p = np.array(STARTS[f], float)
    close(mg.hessian(f)(p), differences(mg.grad(f), p), 1e-5)

"""gradcheck accepts right rules and rejects wrong ones, at any scale."""

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.core import Elementwise


def declared(f, slope):
    return Elementwise("declared", f, lambda g, z, x: g * slope(x))


SCALES = [1e-150, 1e-12, 1e-3, 1.0, 1e6, 1e12, 1e150]
RIGHT = [
    *[(np.square, lambda x: 2 * x, scale) for scale in SCALES],
    *[(np.log, lambda x: 1 / x, scale) for scale in SCALES],
    (np.sin, np.cos, 1e8),
    (np.exp, np.exp, 1e-12),
    (np.exp, np.exp, 200.0),
    (lambda x: x + 1e9, lambda x: 1.0, 1.0),
    (lambda x: np.maximum(x, 0), lambda x: x > 0, 1e-9),
]


@pytest.mark.parametrize(("f", "slope", "scale"), RIGHT)
def test_right_rules_pass_and_wrong_ones_fail(f, slope, scale):
    x = scale * np.array([1.0, 0.37, 2.9])
    mg.gradcheck(declared(f, slope), x)
    for factor in (0, -1, 1.01):
        with pytest.raises(AssertionError, match="wrong gradient"):
            mg.gradcheck(declared(f, lambda x, factor=factor: factor * slope(x)), x)


def test_float32_tensors_are_checked_in_double_and_left_alone():
    x = mg.Tensor(np.float32([1e12, 0.1]), requires_grad=True)
    mg.gradcheck(lambda x: x * x, x)
    assert x.grad is None and x.dtype == np.float32


def test_the_worst_entry_is_named():
    wrong = declared(np.square, lambda x: np.where(x == 3, 7, 2 * x))
    with pytest.raises(AssertionError, match=r"input 1 at \[1, 0\].* gives 7 .* give 6;"):
        mg.gradcheck(lambda n, x: wrong(x).sum() * n, 1, np.array([[1.0, 2], [3, 4]]))


def test_a_small_entry_is_not_hidden_by_a_large_one():
    wrong = declared(np.square, lambda x: np.where(x < 1, x, 2 * x))
    with pytest.raises(AssertionError, match=r"input 0 at \[0\]"):
        mg.gradcheck(wrong, np.array([1e-9, 1e9]))


def test_a_rule_that_forgets_the_incoming_gradient_fails():
    with pytest.raises(AssertionError):
        mg.gradcheck(Elementwise("exp", np.exp, lambda g, z, x: z), 0.5)


def test_a_nan_gradient_fails():
    with pytest.raises(AssertionError, match="gives nan"):
        mg.gradcheck(declared(np.exp, lambda x: np.nan), 0.5)


def test_second_order():
    frozen = declared(np.sin, lambda x: np.cos(mg.ops.elementwise.stop_gradient(x)))
    mg.gradcheck(frozen, 0.5)
    mg.gradcheck(np.sin, 0.5, order=3)
    with pytest.raises(AssertionError, match="order 2"):
        mg.gradcheck(frozen, 0.5, order=2)


def test_flat_directions_and_masked_results_pass():
    x = np.array([0.3, -1.2, 2.0])
    mg.gradcheck(lambda x: mg.softmax(x).sum(), x, order=2)
    mg.gradcheck(lambda x: mg.log_softmax(x + np.array([0, -np.inf, 0])), x)
    mg.gradcheck(mg.relu, np.array([-1e-9, 1e-9]))


def test_containers_complex_numbers_and_large_results():
    mg.gradcheck(lambda p: {"y": p["a"] * p["b"][0]}, {"a": 1 + 2j, "b": [np.arange(3.0)]})
    x = np.linspace(1, 2, 300)
    mg.gradcheck(np.sqrt, x)
    with pytest.raises(AssertionError, match="weighted sum"):
        mg.gradcheck(declared(np.sqrt, np.sqrt), x[:3] * np.ones((100, 1)))


def test_nothing_to_check_is_an_error():
    with pytest.raises(TypeError, match="floating input"):
        mg.gradcheck(np.square, 3)
    with pytest.raises(ValueError, match="nowhere finite"):
        mg.gradcheck(np.log, -1.0)
    with pytest.raises(ValueError, match="nothing was checked"):
        mg.gradcheck(lambda x: None, 1.0)
    with pytest.raises(ValueError, match="nothing was checked"):
        mg.gradcheck(lambda x: np.sin(2.0), 1.0)
    with pytest.raises(ValueError, match="different results"):
        mg.gradcheck(lambda x: x + np.random.default_rng().normal(), 1.0)


X = np.linspace(-1, 2, 12).reshape(4, 3)
SINES = [(np.sin, False), (declared(np.sin, lambda x: 1.05 * np.cos(x)), True)]


def fails(*arguments):
    try:
        mg.gradcheck(*arguments)
    except AssertionError:
        return True
    return False


@pytest.mark.parametrize(("sine", "is_wrong"), SINES)
@pytest.mark.parametrize("seed", range(4))
def test_layers_are_checked(seed, sine, is_wrong):
    mg.seed(seed)
    net = nn.Sequential(nn.Linear(3, 3), sine, nn.Dropout(0.2))
    before = net.state_dict()
    assert fails(lambda *_: net(X).sum(), *net.parameters()) == is_wrong
    assert fails(lambda model: model(X), net) == is_wrong
    assert fails(lambda x: np.sum((net(x) - X) ** 2 + x), X) == is_wrong  # through float32
    np.testing.assert_equal(net.state_dict(), before)
    assert all(w.is_parameter and w.dtype == np.float32 for w in net.parameters())


def test_a_modules_running_statistics_are_left_alone():
    mg.gradcheck(norm := nn.BatchNorm1d(3).double(), X)
    assert norm.num_batches_tracked == 0


def test_saturated_functions_and_infinite_masks_pass():
    mg.gradcheck(np.tanh, 10.0, order=2)
    mg.gradcheck(mg.sigmoid, 15.0, order=2)
    mg.gradcheck(lambda x, mask: mg.softmax(x + mask), X[0], np.array([0, -np.inf, 0]))


def test_a_rule_that_drops_the_sign_of_the_incoming_gradient_fails():
    assert fails(Elementwise("exp", np.exp, lambda g, z, x: abs(g) * z), 0.5)

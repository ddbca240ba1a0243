"""Inputs of the kinds that other autograd engines have got wrong, each with the right answer."""

import math

import numpy as np
import pytest

import minigrad as mg
from tests.engine.helpers import both_ways, by_backward, close, each_mode

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
INF, A = np.inf, np.array


def shared(x):
    u = x * x
    return u * (u + x)


def through_view(x):
    h = x * 1
    v = h[:1]
    v *= 5
    return h


def masked_group(x):
    return mg.logsumexp(mg.logsumexp(x + A([[-INF, -INF], [0, 2]]), axis=-1))


GRADIENTS = {
    "shared subexpression": (shared, 3, 135),
    "repeated index": (lambda x: x[[2, 0, 2, -1]] * [1, 2, 3, 4], [1, 1, 1], [2, 0, 8]),
    "broadcast": (lambda x: np.where([True, False, True], x, 0), [4], [2]),
    "vector in matmul": (lambda x: (x @ [5, 7]) * [1, 10], np.eye(2), [[5, 7], [50, 70]]),
    "square input": (lambda x: np.var(x, -1) * [1, 10], [[1, 3], [2, 8]], [[-1, 1], [-30, 30]]),
    "negative axis": (
        lambda x: np.repeat(x, 2, axis=-1) * np.arange(1, 9).reshape(2, 4),
        np.eye(2),
        [[3, 7], [11, 15]],
    ),
    "permutation": (lambda x: np.sort(x) * [1, 10, 100], [8, 2, 5], [100, 1, 10]),
    "diagonal": (np.trace, np.ones((5, 2)), np.eye(5, 2)),
    "empty": (lambda x: x * np.zeros((2, 0)), [[1], [2]], [[0], [0]]),
    "integer cast": (lambda x: x * x.astype(int), 2.7, 2),
    "ties": (np.max, [6, 1, 6, 6], [1 / 3, 0, 1 / 3, 1 / 3]),
    "tie with itself": (lambda x: np.maximum(x, x), 2, 1),
    "product with a zero": (np.prod, [4, 0, 5], [0, 20, 0]),
    "zero base": (lambda y: A([0, 3]) ** y, 2.5, 3**2.5 * math.log(3)),
    "negative base": (lambda x: x**4.0, -3, -108),
    "masked group": (masked_group, 1.5, 1),
    "norm at 0": (np.linalg.norm, np.zeros(4), np.zeros(4)),
    "std of equals": (np.std, [2.5] * 4, np.zeros(4)),
    "std of inexact equals": (np.std, [0.1] * 3, np.zeros(3)),
    "abs and relu at 0": (lambda x: abs(x) + mg.relu(x), 0, 0),
    "sigmoid": (mg.sigmoid, -800, 0),
    "tanh": (np.tanh, 900, 0),
    "softplus": (lambda x: np.logaddexp(0, x), [-900, 0, 900], [0, 0.5, 1]),
    "squares in a rule": (lambda x: 6e-170 / x, 2e-170, -1.5e170),
    "write through a view": (through_view, [1, 1], [5, 1]),
    "array on the left": (lambda x: A([3.0, 4.0]) * x, [1, 1], [3, 4]),
    "list of tensors": (lambda x: mg.Tensor([x[0] ** 2, x[1] ** 2]) + x, [2, 5], [5, 11]),
    "large logsumexp": (mg.logsumexp, [1e30, 1e30], [0.5, 0.5]),
}
# NumPy warns about these values, as it would with no gradient in sight.
MASKED = {
    "unselected branch": (lambda x: np.where(x > 0, np.sqrt(x), 0), [-9, 0, 16], [0, 0, 0.125]),
    "sigmoid written out": (lambda x: 1 / (1 + np.exp(-x)), -800, 0),
    "unread entry": (lambda x: np.log(x)[1], [0, 2], [0, 0.5]),
    "zero weight": (lambda x: np.sqrt(x) * [0, 1], [0, 4], [0, 0.25]),
    "unread row": (lambda x: (A([[INF, np.nan], [1, 2]]) @ x)[1], [1, 1], [1, 2]),
    "unread softmax": (lambda x: mg.softmax(x + A([[-INF], [0]]))[1, 0], [0, 0], [0.25, -0.25]),
    "entropy": (lambda x: np.where(x > 0, x * np.log(x), 0), [0, 1], [0, 1]),
    "left out of a sum": (lambda x: np.sum(np.log(x), where=x > 0), [-1, 2], [0, 0.5]),
    "a true infinity stays": (np.sqrt, [0, 4], [INF, 0.25]),
    "a true NaN stays": (np.sqrt, [-1, 4], [np.nan, 0.25]),
}


@both_ways
@each_mode
@pytest.mark.parametrize("case", GRADIENTS)
def test_gradient(case, gradient_of, run):
    f, x, expected = GRADIENTS[case]
    close(run(gradient_of(f))(A(x, float)), expected)


@both_ways
@each_mode
@pytest.mark.parametrize("case", MASKED)
def test_what_is_masked_out_stays_out(case, gradient_of, run):
    f, x, expected = MASKED[case]
    with np.errstate(all="ignore"):
        close(run(gradient_of(f))(A(x, float)), expected)


@both_ways
def test_values_at_extremes(run):
    close(run(mg.relu)(A([0, np.nan, -INF])), [0, np.nan, 0])
    close(run(mg.softmax)(A([[2000.0, 2000], [0, 0]])), np.full((2, 2), 0.5))


@both_ways
def test_second_backward_adds_up(run):
    def twice(x):
        x = mg.Tensor(x, requires_grad=True)
        y = (2 * x) ** 2
        y.backward(retain_graph=True)
        y.backward(retain_graph=True)
        return x.grad

    assert run(twice)(A(3.0)) == 48


@both_ways
@each_mode
def test_float32_stays_float32(gradient_of, run):
    for f in np.max, np.mean, np.std, mg.sigmoid, lambda x: 2.0**x / 3:
        assert run(gradient_of(f))(np.arange(3, dtype=np.float32)).dtype == np.float32


@both_ways
def test_a_gradient_has_its_tensors_dtype_even_after_promotion(run):
    for derivative in by_backward, mg.jacobian, mg.hessian:
        found = run(derivative(lambda x: x * x * np.ones((2, 3))))(np.ones(3, np.float32))
        assert found.dtype == np.float32


@both_ways
def test_second_derivatives(run):
    def nested(x):
        return x * mg.grad(lambda y: x * y**2)(x)

    def masked(x):
        return np.where(x > 0, np.sqrt(x), 0)

    assert run(mg.grad(nested))(A(3.0)) == 54
    for second in mg.hessian, lambda f: mg.grad(mg.grad(f)):
        assert run(second(lambda x: 5 * x + 1))(A(2.0)) == 0
        assert run(second(lambda x: mg.prod([x, x, 7])))(A(0.0)) == 14
        assert run(second(lambda x: (np.exp(x) - 1) ** 2))(A(0.0)) == 2  # at a zero residual
        with np.errstate(all="ignore"):
            assert run(second(masked))(A(-1.0)) == 0


@both_ways
def test_escapes_are_errors(run):
    for f in lambda x: x[0] * math.sqrt(x[0]), lambda x: A([3.0, 4.0]).dot(x):
        with pytest.raises(TypeError, match="cut this tensor from its gradient"):
            run(by_backward(f))(np.ones(2))


@pytest.mark.filterwarnings("ignore:you are shuffling")
def test_a_shuffle_cannot_lose_rows():
    rows = np.arange(12.0).reshape(6, 2)
    t = mg.Tensor(rows)
    with pytest.raises(ValueError, match="loses a row"):
        np.random.default_rng(0).shuffle(t)
    assert sorted(t.tolist()) == rows.tolist()

    entries = mg.Tensor(rows.ravel())  # these are numbers and not views, so they can be swapped
    np.random.default_rng(0).shuffle(entries)
    assert sorted(entries.tolist()) == rows.ravel().tolist() != entries.tolist()


def test_a_row_can_be_copied_there_and_back():
    t = mg.Tensor([[1.0], [2.0]])
    t[0] = t[1]
    t[1] = t[0]
    assert t.tolist() == [[2], [2]]


def test_an_array_of_objects_is_named_when_numpy_refuses_it():
    with pytest.raises(TypeError) as caught:
        mg.grad(lambda x: np.linalg.det(np.array([[x, 1], [1, x]])))(2.0)
    assert "mg.array" in caught.value.__notes__[0]
    assert mg.grad(lambda x: np.linalg.det(mg.array([[x, 1], [1, x]])))(2.0) == pytest.approx(4)

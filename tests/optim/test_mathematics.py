"""What gradient descent is said to do, against backpropagation that is derived by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
from minigrad import nn, optim

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(23, 4)), np.eye(3)[rng.integers(3, size=23)]


@pytest.fixture
def net():
    mg.seed(0)
    return nn.Sequential(nn.Linear(4, 5), nn.Sigmoid(), nn.Linear(5, 3), nn.Sigmoid()).double()


def values(net):
    return [w.data.copy() for w in net.parameters()]


def one_sample(parameters, x, y):
    """∇Cₓ for Cₓ = ½‖y − a‖², through the error δ of each layer."""
    w1, b1, w2, b2 = parameters
    a1 = 1 / (1 + np.exp(-(w1 @ x + b1)))
    a2 = 1 / (1 + np.exp(-(w2 @ a1 + b2)))
    delta2 = (a2 - y) * a2 * (1 - a2)
    delta1 = (w2.T @ delta2) * a1 * (1 - a1)
    return np.outer(delta1, x), delta1, np.outer(delta2, a1), delta2


def by_hand(parameters, batches, eta):
    """w → w − (η/m) Σⱼ ∂Cⱼ/∂w after each batch."""
    for xs, ys in batches:
        each = zip(*(one_sample(parameters, x, y) for x, y in zip(xs, ys)))
        parameters = [w - eta / len(xs) * sum(gs) for w, gs in zip(parameters, each)]
    return parameters


def gradient(net, x, y):
    net.zero_grad()
    nn.quadratic_cost(net(x), y).backward()
    return np.concatenate([w.grad.ravel() for w in net.parameters()])


@pytest.mark.parametrize("chunk_size", [None, 5])
def test_gd_updates_once_a_pass(net, chunk_size):
    due = by_hand(values(net), [(X, Y)] * 4, 3.0)
    gd = optim.GD(net.parameters(), 3.0)
    mg.fit(net, nn.quadratic_cost, gd, X, Y, 4, chunk_size=chunk_size, progress=False)
    for w, expected in zip(values(net), due):
        assert_allclose(w, expected, atol=1e-13)


def test_sgd_updates_after_each_mini_batch(net):
    sgd = optim.SGD(net.parameters(), 3.0, batch_size=5)
    mg.seed(1)
    due = by_hand(values(net), [*sgd.batches(X, Y), *sgd.batches(X, Y)], 3.0)
    mg.seed(1)
    mg.fit(net, nn.quadratic_cost, sgd, X, Y, 2, progress=False)
    for w, expected in zip(values(net), due):
        assert_allclose(w, expected, atol=1e-13)


def test_a_small_step_lowers_the_cost_by_eta_times_the_squared_gradient(net):
    start, errors = net.state_dict(), []
    for eta in 1e-1, 1e-2, 1e-3:
        net.load_state_dict(start)
        before, g = nn.quadratic_cost(net(X), Y).item(), gradient(net, X, Y)
        optim.GD(net.parameters(), eta).step()
        change = nn.quadratic_cost(net(X), Y).item() - before
        errors.append(abs(change / (-eta * g @ g) - 1))
    assert errors[-1] < 1e-3
    assert_allclose(np.divide(errors[:-1], errors[1:]), 10, rtol=0.05)  # the rest is of order η²


def test_the_gradients_of_an_epochs_batches_average_to_the_full_gradient(net):
    batches = optim.SGD(net.parameters(), batch_size=5).batches(X, Y)
    gradients, sizes = zip(*((gradient(net, x, y), len(x)) for x, y in batches))
    assert_allclose(np.average(gradients, axis=0, weights=sizes), gradient(net, X, Y), atol=1e-15)
    assert not np.allclose(gradients[0], gradient(net, X, Y))


def test_sgd_learns_more_in_a_pass(net):
    start, costs = net.state_dict(), []
    for optimizer in (
        optim.GD(net.parameters(), 1.0),
        optim.SGD(net.parameters(), 1.0, batch_size=2),
    ):
        net.load_state_dict(start)
        mg.fit(
            net, nn.quadratic_cost, optimizer, X, np.eye(3)[X[:, :3].argmax(1)], 20, progress=False
        )
        costs.append(nn.quadratic_cost(net(X), np.eye(3)[X[:, :3].argmax(1)]).item())
    assert costs[1] < costs[0] / 2


def test_the_noise_of_sgd_leaves_a_valley_in_which_gd_stays():
    # A shallow valley at w > 0 and a deep one at w < 0. Each sample tilts them; the tilts cancel.
    tilts, ends = np.tile([4.0, -4.0], 50), []
    for rule in optim.GD, lambda ws, lr: optim.SGD(ws, lr, batch_size=1):
        mg.seed(0)
        w = mg.Tensor(0.8, requires_grad=True)

        def cost(tilt, _, w=w):
            return (w**4 / 4 - w**2 / 2 + 0.3 * w + tilt * w).mean()

        mg.fit(lambda x: x, cost, rule([w], 0.03), tilts, tilts, 20, progress=False)
        ends.append(w.item())
    assert ends[0] > 0.7 and ends[1] < -0.5

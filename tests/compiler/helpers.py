"""What the tests of `jit`'s faithfulness share."""

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim

ONES = np.ones(3)


faithful = [
    pytest.mark.usefixtures("back_end"),
    pytest.mark.filterwarnings("error::minigrad.compiler.JitWarning"),
]


def replayed(f, *args):
    """The result of a call that is sure to be a replay."""
    f(*args)
    traces = f.compiled.traces
    result = f(*args)
    assert f.compiled.traces == traces and f.compiled.replays and not f.compiled.failure
    return result


def training(optimizer=optim.Adam, loss=nn.cross_entropy):
    mg.seed(0)
    net = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3))
    opt = optimizer(net.parameters(), lr=0.1)

    def step(x, y):
        opt.zero_grad()
        cost = loss(net(x), y)
        cost.backward()
        opt.step()
        return cost

    return net, opt, step


X, Y = np.linspace(-1, 1, 24, dtype=np.float32).reshape(6, 4), np.array([0, 1, 2, 2, 1, 0])


def assert_same_state(a, b):
    for p, q in zip(a.parameters(), b.parameters(), strict=True):
        np.testing.assert_allclose(p.data, q.data, atol=1e-5)
        assert (p.grad is None) == (q.grad is None)
        if p.grad is not None:
            np.testing.assert_allclose(p.grad, q.grad, atol=1e-5)

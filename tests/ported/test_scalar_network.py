"""A program in micrograd's manner: one tensor for each number, neurons in lists, no arrays."""

import random

import numpy as np
import pytest

import minigrad as mg


def Value(x):
    return mg.Tensor(float(x), requires_grad=True)


class Unit:
    def __init__(self, inputs, rng, squash):
        self.weights = [Value(rng.uniform(-1, 1)) for _ in range(inputs)]
        self.bias, self.squash = Value(0), squash

    def __call__(self, xs):
        z = sum((w * x for w, x in zip(self.weights, xs)), self.bias)
        return z.tanh() if self.squash else z


class Network:
    def __init__(self, *sizes):
        rng = random.Random(1)
        self.layers = [
            [Unit(sizes[k - 1], rng, squash=k < len(sizes) - 1) for _ in range(sizes[k])]
            for k in range(1, len(sizes))
        ]

    def __call__(self, xs):
        for layer in self.layers:
            xs = [unit(xs) for unit in layer]
        return xs[0]

    def parameters(self):
        return [p for layer in self.layers for unit in layer for p in (*unit.weights, unit.bias)]


POINTS = [(-1, -1), (-1, 1), (1, -1), (1, 1)]
SIDES = [-1, 1, 1, -1]


def margin_cost(net):
    hinges = [(1 - side * net(point)).relu() for point, side in zip(POINTS, SIDES)]
    return sum(hinges) / len(hinges) + 1e-4 * sum(p**2 for p in net.parameters())


def train(wrap):
    net = Network(2, 4, 1)

    @wrap
    def step(rate):
        cost = margin_cost(net)
        for p in net.parameters():
            p.grad = 0
        cost.backward()
        for p in net.parameters():
            p.data -= rate * p.grad
        return cost

    return net, [step(0.5 - k / 200).item() for k in range(60)]


def test_it_learns_exclusive_or():
    net, costs = train(lambda f: f)
    assert [net(point).data > 0 for point in POINTS] == [side > 0 for side in SIDES]
    assert round(margin_cost(net).data, 1) == 0 < round(costs[0])


def test_compiled_it_takes_the_same_path():
    np.testing.assert_allclose(train(mg.jit(strict=True))[1], train(lambda f: f)[1], rtol=1e-8)


def test_nudging_a_weight_confirms_its_gradient():
    net, h = Network(2, 4, 1), 1e-7
    cost = margin_cost(net)
    cost.backward()
    for p in net.parameters():
        p.data += h
        assert (margin_cost(net).data - cost.data) / h == pytest.approx(p.grad, abs=1e-5)
        p.data -= h


def test_a_drawing_shows_the_names_and_gradients():
    a, b = Value(2), Value(-3.5)
    c = a * b + a
    a.name, b.name, c.name = "apples", "pears", "fruit"
    c.backward()
    source = mg.draw(c).source.replace("−", "-")
    assert all(word in source for word in ("apples", "pears", "fruit", "-2.5"))

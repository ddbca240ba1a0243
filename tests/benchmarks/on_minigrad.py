"""The workloads on minigrad, as a user writes them.

To profile one, from the top of the checkout:

    from tests.benchmarks.on_minigrad import workload
    step = workload("cnn")  # or workload("cnn", compiled=False), or workload("mlp", batch=7)
    step()                  # step.func is the function itself, and step.args its data
"""

from functools import partial

import numpy as np

import minigrad as mg
from minigrad import nn, optim
from tests.benchmarks import objectives, workloads


def loaded(layer, weights):
    """The layer, with the next of the starting weights."""
    for parameter in layer.parameters():
        parameter.data = next(weights).reshape(parameter.shape)
    return layer


def dense(shapes, activation):
    return [layer for out, into in shapes for layer in (nn.Linear(into, out), activation())]


def book(shapes, sizes, weights):
    return loaded(nn.Sequential(*dense(shapes, nn.Sigmoid)), weights)


def mlp(shapes, sizes, weights):
    return loaded(nn.Sequential(*dense(shapes, nn.ReLU)[:-1]), weights)


def cnn(shapes, sizes, weights):
    layers = []
    for out, into, kernel, _ in shapes[:2]:
        layers += [nn.Conv2d(into, out, kernel), nn.ReLU(), nn.MaxPool2d(2)]
    return loaded(nn.Sequential(*layers, nn.Flatten(), *dense(shapes[2:], nn.ReLU)[:-1]), weights)


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        q, k, v = self.project(x).reshape(*x.shape[:2], 3, self.heads, -1).transpose(2, 0, 3, 1, 4)
        x = x + self.merge(nn.attention(q, k, v, causal=True).swapaxes(1, 2).reshape(x.shape))
        return x + self.feed(x)


class Transformer(nn.Module):
    def __init__(self, shapes, sizes, weights):
        super().__init__()
        words, width = shapes[-1]
        self.words = nn.Embedding(words, width)
        self.places = nn.Embedding(sizes["tokens"], width)
        blocks = [Block(width, sizes["heads"]) for _ in range(workloads.BLOCKS)]
        self.layers = nn.Sequential(*blocks, nn.LayerNorm(width), nn.Linear(width, words))
        loaded(self, weights)

    def forward(self, tokens):
        return self.layers(self.words(tokens) + self.places.weight).reshape(tokens.size, -1)


class Recurrent(nn.Module):
    def __init__(self, shapes, sizes, weights):
        super().__init__()
        inputs, hidden, classes = sizes["widths"]
        self.read = nn.Linear(inputs, hidden)
        self.recur = nn.Linear(hidden, hidden, bias=False)
        self.answer = nn.Linear(hidden, classes)
        loaded(self, weights)

    def forward(self, xs):
        h = np.tanh(self.read(xs[0]))
        for t in range(1, len(xs)):
            h = np.tanh(self.read(xs[t]) + self.recur(h))
        return self.answer(h)


MODELS = {"book": book, "mlp": mlp, "cnn": cnn, "transformer": Transformer, "rnn": Recurrent}


def model(case, weights):
    shapes = [shape for shape, _ in workloads.layers(case.kind, case.sizes)]
    return MODELS[case.kind](shapes, case.sizes, iter(weights))


def training_step(case, weights):
    net = model(case, weights)
    name, lr = workloads.OPTIMIZERS[case.kind]
    optimizer = getattr(optim, name)(net.parameters(), lr=lr)
    loss = nn.quadratic_cost if case.kind == "book" else nn.cross_entropy

    def step(x, y):
        optimizer.zero_grad()
        cost = loss(net(x), y)
        cost.backward()
        optimizer.step()
        return cost

    return step


def build(case, engine, form=""):
    weights, data = workloads.inputs(case)
    arguments = [mg.Tensor(x) for x in data]
    if case.kind in MODELS:
        step = training_step(case, weights)
    else:
        objective, sizes = getattr(objectives, case.kind), case.sizes
        step = mg.value_and_grad(lambda *args: objective(mg, sizes, *args))
        arguments = weights + arguments
    return partial(step if engine == "minigrad-eager" else mg.jit(step), *arguments)


def workload(name, compiled=True, **sizes):
    """One workload's step, as a function of no arguments."""
    return build(workloads.case(name, **sizes), "minigrad" if compiled else "minigrad-eager")

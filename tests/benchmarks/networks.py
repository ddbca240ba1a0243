"""The peers' networks, as losses of a list of weights. `F` holds a peer's own best operations."""

from tests.benchmarks.workloads import BLOCKS


def pairs(weights):
    return list(zip(weights[::2], weights[1::2]))


def book(F, sizes, weights, x, y):
    for w, b in pairs(weights):
        x = F.sigmoid(F.linear(x, w, b))
    return F.squared_error(x, y) / (2 * len(y))


def mlp(F, sizes, weights, x, y):
    for w, b in pairs(weights[:-2]):
        x = F.relu(F.linear(x, w, b))
    return F.cross_entropy(F.linear(x, *weights[-2:]), y)


def cnn(F, sizes, weights, x, y):
    for w, b in pairs(weights[:4]):
        x = F.max_pool(F.relu(F.conv(x, w, b)))
    return mlp(F, sizes, weights[4:], F.flatten(x), y)


def transformer(F, sizes, weights, tokens, y):
    x = F.embedding(tokens, weights[0]) + weights[1]
    layers = pairs(weights[2:])
    for i in range(BLOCKS):
        norm, project, merge, second_norm, up, down = layers[6 * i : 6 * i + 6]
        qkv = F.linear(F.layer_norm(x, *norm), *project)
        mixed = F.attention(qkv.reshape(*tokens.shape, 3, sizes["heads"], -1))
        x = x + F.linear(mixed.reshape(x.shape), *merge)
        x = x + F.linear(F.gelu(F.linear(F.layer_norm(x, *second_norm), *up)), *down)
    logits = F.linear(F.layer_norm(x, *layers[-2]), *layers[-1])
    return F.cross_entropy(logits.reshape(len(y), -1), y)


def rnn(F, sizes, weights, xs, y):
    read, bias, recur, *answer = weights

    def cell(h, x):
        return F.tanh(F.linear(x, read, bias) + F.linear(h, recur))

    h = F.fold(cell, F.tanh(F.linear(xs[0], read, bias)), xs[1:])
    return F.cross_entropy(F.linear(h, *answer), y)


def fold(cell, h, xs):
    for x in xs:
        h = cell(h, x)
    return h


def update(optimizer, lr, t, w, g, *moments):
    """A weight and its moments after step `t`, for the peers that compile or lack an optimizer."""
    if optimizer == "SGD":
        return [w - lr * g]
    m, v = 0.9 * moments[0] + 0.1 * g, 0.999 * moments[1] + 0.001 * g * g
    return [w - lr / (1 - 0.9**t) * m / (v**0.5 * (1 - 0.999**t) ** -0.5 + 1e-8), m, v]


def start(optimizer, weights, zeros_like):
    """For each weight, the list of itself and its moments."""
    return [[w, *(zeros_like(w) for _ in range(2 * (optimizer == "Adam")))] for w in weights]


def advance(optimizer, lr, t, state, grads):
    return [update(optimizer, lr, t, w, g, *moments) for (w, *moments), g in zip(state, grads)]

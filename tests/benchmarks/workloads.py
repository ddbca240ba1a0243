"""The ten workloads: their sizes, and the data and starting weights that every engine is given.

Weights are in PyTorch's layouts, listed in the order in which the model uses them.
"""

from itertools import pairwise

import numpy as np

from tests.benchmarks.harness import Case

KERNEL, BLOCKS = 5, 2
WORKLOADS = {
    "book": ("book", {"batch": 10, "widths": [784, 30, 10]}),
    "full-batch": ("book", {"batch": 50_000, "widths": [784, 30, 10]}),
    "mlp": ("mlp", {"batch": 128, "widths": [784, 256, 128, 10]}),
    "wide": ("mlp", {"batch": 256, "widths": [1024, 2048, 2048, 10]}),
    "cnn": ("cnn", {"batch": 10, "side": 28, "filters": [20, 40], "widths": [100, 10]}),
    "transformer": (
        "transformer",
        {"batch": 16, "tokens": 64, "heads": 4, "each": 16, "words": 65},
    ),
    "rnn": ("rnn", {"batch": 16, "steps": 28, "widths": [28, 64, 10]}),
    "pendulum": ("pendulum", {"steps": 200}),
    "rosenbrock": ("rosenbrock", {"variables": 1000}),
    "mixture": ("mixture", {"points": 100_000, "components": 8}),
}
# The other kinds are value and gradient only, in float64, from NumPy to NumPy.
OPTIMIZERS = {
    "book": ("SGD", 3.0),
    "mlp": ("Adam", 1e-3),
    "cnn": ("SGD", 0.03),
    "transformer": ("Adam", 1e-3),
    "rnn": ("Adam", 1e-3),
}


def case(workload, name=None, **changes):
    """A workload, perhaps under another name and with some sizes changed."""
    kind, sizes = WORKLOADS[workload]
    sizes = sizes | changes
    tolerance = 2e-4 if kind in OPTIMIZERS else 1e-9
    return Case(name or workload, kind, sizes, tolerance, flops(kind, sizes))


def random_case(workload, seed):
    """A workload with each size drawn between half and twice its own, evenly in the logarithm."""
    rng = np.random.default_rng([seed, list(WORKLOADS).index(workload)])
    sizes = {
        name: np.rint(size * 2 ** rng.uniform(-1, 1, np.shape(size))).astype(int).tolist()
        for name, size in WORKLOADS[workload][1].items()
    }
    if "side" in sizes:
        sizes["side"] = max(sizes["side"], 16)  # or the second pooling would leave no pixel
    return case(workload, f"{workload} #{seed}", **sizes)


def layers(kind, sizes):
    """For each weight of a product: its shape, and how many rows it multiplies in a step."""
    batch, widths = sizes.get("batch"), sizes.get("widths", [])
    if kind == "transformer":
        w = sizes["heads"] * sizes["each"]
        shapes = [(3 * w, w), (w, w), (4 * w, w), (w, 4 * w)] * BLOCKS + [(sizes["words"], w)]
        return [(shape, batch * sizes["tokens"]) for shape in shapes]
    if kind == "rnn":
        (inputs, hidden, classes), rows = widths, batch * sizes["steps"]
        return [((hidden, inputs), rows), ((hidden, hidden), rows), ((classes, hidden), batch)]
    found = []
    if kind == "cnn":
        side = sizes["side"]
        for before, after in pairwise([1, *sizes["filters"]]):
            found.append(((after, before, KERNEL, KERNEL), batch * (side - KERNEL + 1) ** 2))
            side = (side - KERNEL + 1) // 2
        widths = [after * side**2, *widths]
    return found + [((after, before), batch) for before, after in pairwise(widths)]


def flops(kind, sizes):
    """A product is done once forward and twice backward, but data needs no gradient."""
    forward = [2 * int(np.prod(shape)) * rows for shape, rows in layers(kind, sizes)]
    if kind == "transformer":  # scores and their mixing, over the causal half
        attention = 2 * sizes["batch"] * sizes["heads"] * sizes["each"] * sizes["tokens"] ** 2
        return 3 * (sum(forward) + BLOCKS * attention)
    return 3 * sum(forward) - sum(forward[:1])


def inputs(case):
    """The starting weights and the data, as two lists of arrays."""
    rng, kind, sizes = np.random.default_rng(0), case.kind, case.sizes
    if kind == "pendulum":
        return [np.array([1.0, 0.2, 9.8, 0.3])], []
    if kind == "rosenbrock":
        return [rng.uniform(-1, 1, sizes["variables"])], []
    if kind == "mixture":
        return [rng.normal(size=3 * sizes["components"]) / 2], [rng.normal(0, 2, sizes["points"])]

    def normal(*shape, fan_in=1):
        return rng.standard_normal(shape, np.float32) / float(fan_in) ** 0.5

    dense = [
        [normal(*shape, fan_in=np.prod(shape[1:])), normal(shape[0], fan_in=100)]
        for shape, _ in layers(kind, sizes)
    ]
    batch = sizes["batch"]
    if kind == "transformer":
        width, words, tokens = sizes["heads"] * sizes["each"], sizes["words"], sizes["tokens"]
        weights = [normal(words, width), normal(tokens, width)]
        for i, layer in enumerate(dense):  # every other one comes after a layer norm
            weights += [np.ones(width, np.float32), np.zeros(width, np.float32)] * (i % 2 == 0)
            weights += layer
        return weights, [
            rng.integers(words, size=shape) for shape in [(batch, tokens), batch * tokens]
        ]

    features, classes = sizes["widths"][0], sizes["widths"][-1]
    shape, labels = (batch, features), rng.integers(classes, size=batch)
    if kind == "cnn":
        shape = (batch, 1, sizes["side"], sizes["side"])
    if kind == "rnn":
        shape = (sizes["steps"], batch, features)
        dense[1].pop()  # the cell has one bias
    targets = np.eye(classes, dtype=np.float32)[labels] if kind == "book" else labels
    return [w for layer in dense for w in layer], [rng.random(shape, np.float32), targets]

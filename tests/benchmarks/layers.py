"""Each layer and loss beside PyTorch's, forward and backward: python -m tests.benchmarks.layers

Both libraries build the layer from the same class name and arguments, and get the same weights. A
step sums the output times fixed random numbers, and finds the gradients of the input and weights.
"""

from functools import partial

import numpy as np

from tests.benchmarks import harness

# For each class, a small and a large use: its arguments, and the shape of its input.
FLAT = [([], (16, 64)), ([], (1024, 1024))]
POOLS = [([2], (4, 8, 12, 12)), ([2], (64, 32, 32, 32))]
SEQUENCES = [([8, 16], (10, 4, 8)), ([128, 256], (32, 64, 128))]
LAYERS = {
    "Linear": [([64, 32], (16, 64)), ([1024, 1024], (256, 1024))],
    "Conv1d": [([4, 8, 3], (4, 4, 32)), ([64, 64, 5], (32, 64, 256))],
    "Conv2d": [([3, 8, 3], (4, 3, 12, 12)), ([32, 64, 3, 1, 1], (32, 32, 32, 32))],
    "Conv2d depthwise": [
        ([8, 8, 3, 1, 1, 1, 8], (4, 8, 12, 12)),
        ([32, 32, 3, 1, 1, 1, 32], (32, 32, 32, 32)),
    ],
    "MaxPool2d": POOLS,
    "AvgPool2d": POOLS,
    "Flatten": [([], shape) for _, shape in POOLS],
    "Dropout": FLAT,
    "BatchNorm1d": [([64], (16, 64)), ([1024], (1024, 1024))],
    "BatchNorm2d": [([shape[1]], shape) for _, shape in POOLS],
    "LayerNorm": [([64], (16, 64)), ([1024], (1024, 1024))],
    "Embedding": [([100, 16], (4, 16)), ([10_000, 256], (64, 128))],
    **dict.fromkeys(["ReLU", "LeakyReLU", "Sigmoid", "Tanh", "GELU", "SiLU"], FLAT),
    "Softmax": [([-1], shape) for _, shape in FLAT],
    **dict.fromkeys(["RNN", "GRU", "LSTM"], SEQUENCES),
    "MultiheadAttention": [([16, 2], (8, 4, 16)), ([256, 8], (128, 16, 256))],
    **dict.fromkeys(
        ["cross_entropy", "binary_cross_entropy_with_logits", "mse_loss", "l1_loss", "huber_loss"],
        FLAT,
    ),
}


def forward(kind, nn, functions, tensor, arguments, shape, rng):
    """A function of the input alone, and its named parameters."""
    if kind.islower():
        labels = rng.integers(shape[1], size=shape[0])
        y = tensor(labels if kind == "cross_entropy" else rng.random(shape, np.float32))
        return lambda x: getattr(functions, kind)(x, y), {}
    layer = getattr(nn, kind)(*arguments)

    def f(x):
        if kind == "MultiheadAttention":
            return layer(x, x, x, need_weights=False)[0]
        return layer(x)[0] if kind in ("RNN", "GRU", "LSTM") else layer(x)

    return f, dict(layer.named_parameters())


def build(case, engine, form):
    if engine == "torch":
        import torch

        nn, functions, tensor = torch.nn, torch.nn.functional, torch.tensor
    else:
        import minigrad as mg

        nn, functions, tensor = mg.nn, mg.nn, mg.Tensor

    rng, arguments, shape = np.random.default_rng(0), case.sizes["arguments"], case.sizes["input"]
    f, named = forward(case.kind, nn, functions, tensor, arguments, shape, rng)
    leaves = [named[name] for name in sorted(named)]
    for w in leaves:
        w.data = tensor(rng.standard_normal(w.shape, np.float32) / np.float32(w.shape[-1]))
    if case.kind == "Embedding":
        x = tensor(rng.integers(arguments[0], size=shape))
    else:
        x = tensor(rng.standard_normal(shape, np.float32), requires_grad=True)
        leaves = [x, *leaves]
    direction = tensor(rng.random(tuple(f(x).shape), np.float32))

    def step(x):
        for leaf in leaves:
            leaf.grad = None
        (f(x) * direction).sum().backward()
        return leaves[0].grad

    return partial(mg.jit(step) if engine == "minigrad" else step, x)


def cases():
    for name, uses in LAYERS.items():
        for size, (arguments, shape) in zip(["small", "large"], uses):
            sizes = {"arguments": arguments, "input": shape}
            # Each library draws its own dropout masks, so those results cannot be compared.
            tolerance = None if name == "Dropout" else 1e-3
            yield harness.Case(f"{name} {size}", name.split()[0], sizes, tolerance=tolerance)


if __name__ == "__main__":
    parser = harness.parser(__doc__, ["minigrad", "minigrad-eager", "torch"], budget=0.25)
    harness.run(__spec__.name, list(cases()), parser.parse_args())

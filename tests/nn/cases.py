"""One table of layers and one of losses. The same arguments build ours and PyTorch's."""

from typing import NamedTuple

import numpy as np

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.normal(size=shape)


class Case(NamedTuple):
    """`name(*args, **options)(*inputs, **keywords)`."""

    name: str
    args: tuple
    options: dict
    inputs: tuple = ()
    keywords: dict | None = None

    def on(self, *inputs, **keywords):
        return self._replace(inputs=inputs, keywords=keywords)

    def build(self, nn, convert=lambda x: x):
        options = {key: mapped(convert, value) for key, value in self.options.items()}
        return getattr(nn, self.name)(*self.args, **options)

    def run(self, layer, inputs, convert=lambda x: x):
        """The outputs, as a flat list."""
        keywords = {key: mapped(convert, value) for key, value in self.keywords.items()}
        return leaves(layer(*inputs, **keywords))

    def __str__(self):
        words = [self.name, *self.options, *self.keywords]
        return "-".join(words)


def case(name, *args, **options):
    return Case(name, args, options)


def mapped(f, x):
    """`f` of each array in nested tuples."""
    if type(x) is tuple:
        return tuple(mapped(f, item) for item in x)
    return f(x) if isinstance(x, np.ndarray) else x


def leaves(x):
    if isinstance(x, tuple):
        return [leaf for item in x for leaf in leaves(item)]
    return [] if x is None else [x]


def probe(outputs, convert=lambda x: x):
    """A number that depends on every entry of the outputs, each in its own way."""
    total = 0
    for y in outputs:
        weights = np.cos(np.arange(np.prod(y.shape, dtype=int)) + 1.0).reshape(tuple(y.shape))
        total = total + ((y + y * y / 4) * convert(weights)).sum()
    return total


rows, signals, images = normal(4, 3), normal(2, 4, 9), normal(2, 4, 7, 6)
steps, memory = normal(3, 2, 4), normal(5, 2, 4)
padded = np.array([[0, 0, 0, 1, 1], [0, 1, 0, 0, 0]], bool)
future = ~np.tri(3, dtype=bool)

LAYERS = [
    case("Linear", 3, 2).on(rows),
    case("Linear", 3, 2).on(rows[0]),
    case("Linear", 4, 2, bias=False).on(steps),
    case("Flatten").on(steps),
    case("Flatten", 0, 1).on(steps),
    case("Unflatten", 2, (2, 2)).on(steps),
    case("Identity").on(rows),
    case("Embedding", 5, 3).on(np.array([[1, 4, 1], [0, 1, 2]])),
    case("Embedding", 5, 3, padding_idx=-4).on(np.array([1, 4, 1, 0])),
    case("Embedding", 5, 3).on(np.array(2)),
    *(case(name).on(3 * rows) for name in ["Sigmoid", "Tanh", "ReLU", "SiLU", "GELU", "Softplus"]),
    case("GELU", approximate="tanh").on(3 * rows),
    case("LeakyReLU").on(rows),
    case("LeakyReLU", negative_slope=1.5).on(rows),
    case("ELU", alpha=0.7).on(rows),
    case("Softplus", beta=2.0).on(rows),
    case("Softmax", dim=1).on(steps),
    case("LogSoftmax", dim=-1).on(steps),
    case("Conv1d", 4, 2, 3).on(signals),
    case("Conv1d", 4, 2, 2, stride=2, padding=3, dilation=2, groups=2).on(signals),
    case("Conv1d", 4, 2, 3, padding="valid").on(signals[0]),
    case("Conv2d", 4, 3, 3).on(images),
    case("Conv2d", 4, 3, 1, bias=False).on(images[0]),
    case("Conv2d", 4, 2, (3, 2), stride=(2, 3), padding=(1, 2), dilation=(2, 1)).on(images),
    case("Conv2d", 4, 8, 2, groups=4).on(images),
    case("Conv2d", 4, 4, (2, 3), stride=(3, 2), padding=1, dilation=(2, 1), groups=4).on(images),
    case("Conv1d", 4, 4, 1, groups=4).on(signals),
    case("Conv2d", 4, 2, (2, 3), padding="same", dilation=(3, 1)).on(images),
    *(
        case("Conv2d", 4, 1, 3, padding=(2, 5), padding_mode=mode).on(images)
        for mode in ["reflect", "replicate", "circular"]
    ),
    case("MaxPool1d", 2).on(signals),
    case("MaxPool1d", 3, stride=2, padding=1, dilation=2).on(signals[0]),
    case("MaxPool2d", 2).on(images),
    case("MaxPool2d", 3, stride=(1, 2), padding=1).on(images - 9),
    case("MaxPool2d", (2, 4), ceil_mode=True).on(images),
    case("MaxPool2d", 2, padding=1, ceil_mode=True).on(images),
    case("AvgPool1d", 3, stride=2, padding=1).on(signals),
    case("AvgPool2d", 2).on(images),
    case("AvgPool2d", 3, stride=2, padding=1, ceil_mode=True).on(images),
    case("AvgPool2d", 3, padding=1, ceil_mode=True, count_include_pad=False).on(images),
    case("LayerNorm", 4).on(steps),
    case("LayerNorm", (2, 4), eps=0.1, bias=False).on(steps),
    case("LayerNorm", (2, 4), elementwise_affine=False).on(steps),
    case("BatchNorm1d", 3).on(rows),
    case("BatchNorm1d", 4, momentum=None, affine=False).on(signals),
    case("BatchNorm1d", 3, track_running_stats=False).on(rows),
    case("BatchNorm2d", 4, eps=0.01, momentum=0.3).on(images + 2),
    case("RNN", 4, 3).on(steps),
    case("RNN", 4, 3, 2, nonlinearity="relu", bias=False).on(steps[:, 0], normal(2, 3)),
    case("GRU", 4, 3).on(steps, normal(1, 2, 3)),
    case("GRU", 4, 2, bidirectional=True, batch_first=True).on(steps),
    case("LSTM", 4, 3, batch_first=True).on(steps),
    case("LSTM", 4, 2, 2, bidirectional=True).on(steps[:2], (normal(4, 2, 2), normal(4, 2, 2))),
    case("RNNCell", 3, 2).on(rows),
    case("GRUCell", 3, 2).on(rows[0], normal(2)),
    case("LSTMCell", 3, 2).on(rows, (normal(4, 2), normal(4, 2))),
    case("MultiheadAttention", 4, 2).on(steps, memory, normal(5, 2, 4)),
    case("MultiheadAttention", 4, 2).on(steps, memory, memory, key_padding_mask=padded),
    case("MultiheadAttention", 4, 2).on(steps, memory, memory, attn_mask=normal(4, 3, 5)),
    case("MultiheadAttention", 4, 1, bias=False).on(
        steps, steps, steps, attn_mask=future, is_causal=True, need_weights=False
    ),
    case("MultiheadAttention", 4, 2, kdim=3, vdim=2, batch_first=True).on(
        steps, normal(3, 5, 3), normal(3, 5, 2), average_attn_weights=False
    ),
    case("MultiheadAttention", 4, 4).on(
        steps[:, 0], memory[:, 0], memory[:, 1], key_padding_mask=padded[0]
    ),
]

labels, ignored, weight = np.array([2, 0, 1, 2]), np.array([2, -100, 0, 2]), np.array([1, 0.2, 3])
probabilities, chances = rng.dirichlet([3, 3, 3], 4), rng.uniform(0.1, 0.9, (4, 3))

LOSSES = [
    case(name, reduction=reduction, **options).on(*inputs)
    for reduction in ["mean", "sum", "none"]
    for name, options, *inputs in [
        ("MSELoss", {}, rows, chances),
        ("L1Loss", {}, rows, chances),
        ("HuberLoss", {"delta": 0.7}, rows, chances),
        ("SmoothL1Loss", {"beta": 0.7}, rows, chances),
        ("BCEWithLogitsLoss", {}, 5 * rows, chances),
        ("BCEWithLogitsLoss", {"weight": chances[:, :1], "pos_weight": weight}, rows, chances),
        ("NLLLoss", {"weight": weight}, rows, ignored),
        ("CrossEntropyLoss", {}, rows, labels),
        ("CrossEntropyLoss", {}, rows[0], np.array(1)),
        ("CrossEntropyLoss", {}, rows, probabilities),
        ("CrossEntropyLoss", {"ignore_index": 2}, rows, labels),
        ("CrossEntropyLoss", {"weight": weight, "label_smoothing": 0.2}, rows, ignored),
        ("CrossEntropyLoss", {"weight": weight, "label_smoothing": 0.2}, rows, probabilities),
        ("CrossEntropyLoss", {"weight": weight}, normal(2, 3, 2), ignored.reshape(2, 2)),
    ]
]

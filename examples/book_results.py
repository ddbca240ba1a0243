"""Reproduce the MNIST results in Michael Nielsen's *Neural Networks and Deep Learning* (2015).

python examples/book_results.py                      # every row, then the vanishing gradients
python examples/book_results.py --rows 1 2 --data FOLDER
python examples/book_results.py --rows               # only the vanishing gradients
"""

import argparse
import time
from itertools import pairwise
from typing import NamedTuple

import numpy as np

import minigrad as mg
from minigrad import data, nn, optim

BATCH = 10


class Row(NamedTuple):
    chapter: int
    filters: list[int]
    hidden: int
    epochs: int
    eta: float
    lam: float
    figure: float  # the book's accuracy, in percent
    measured_on: str = "test"
    unit: type = nn.Sigmoid


ROWS = [
    Row(1, [], 30, 30, 3.0, 0, 95.42),
    Row(1, [], 100, 30, 3.0, 0, 96.59),
    Row(3, [], 30, 30, 0.5, 0, 95.49),
    Row(3, [], 100, 30, 0.5, 0, 96.82),
    Row(3, [], 30, 30, 0.5, 5, 96.49),
    Row(3, [], 100, 60, 0.1, 5, 98.04, "validation"),
    Row(6, [], 100, 60, 0.1, 0, 97.80),
    Row(6, [20], 100, 60, 0.1, 0, 98.78),
    Row(6, [20, 40], 100, 60, 0.1, 0, 99.06),
    Row(6, [20, 40], 100, 60, 0.03, 0.1, 99.23, unit=nn.ReLU),
]
GRADIENT_NORMS = [0.003, 0.017, 0.070, 0.285]  # chapter 5's, from the first hidden layer on


def sigmoid_cross_entropy(z, y):
    """The cross-entropy of the outputs σ(z), summed over outputs and averaged over samples."""
    return nn.binary_cross_entropy_with_logits(z, y, reduction="sum") / len(y)


COSTS = {
    1: ("quadratic", nn.quadratic_cost),
    3: ("cross-entropy", sigmoid_cross_entropy),
    6: ("log-likelihood", nn.cross_entropy),
}


def gaussian(layer, weight_std, bias_std=1.0):
    """The layer, with its weights and biases drawn anew from normal distributions."""
    for parameter, std in (layer.weight, weight_std), (layer.bias, bias_std):
        parameter.data = mg.random.normal(0, std, parameter.shape)
    return layer


def sigmoid_layers(widths, scaled=False):
    """Weights from N(0, 1), or if scaled, with a standard deviation of 1/√fan-in."""
    layers = []
    for before, after in pairwise(widths):
        layers += [gaussian(nn.Linear(before, after), before**-0.5 if scaled else 1), nn.Sigmoid()]
    return layers


def chapter_6_layers(row):
    """Weights with a standard deviation of 1/√fan-out, and a softmax layer that starts at zero."""
    layers, channels, side = [nn.Unflatten(1, (1, 28, 28))], 1, 28
    for filters in row.filters:
        convolution = gaussian(nn.Conv2d(channels, filters, 5), (filters * 25 / 4) ** -0.5)
        layers += [convolution, nn.MaxPool2d(2), row.unit()]
        channels, side = filters, (side - 4) // 2
    dense = gaussian(nn.Linear(channels * side**2, row.hidden), row.hidden**-0.5)
    return [*layers, nn.Flatten(), dense, row.unit(), gaussian(nn.Linear(row.hidden, 10), 0, 0)]


def network(row):
    if row.chapter == 6:
        return nn.Sequential(*chapter_6_layers(row))
    layers = sigmoid_layers([784, row.hidden, 10])
    return nn.Sequential(
        *layers if row.chapter == 1 else layers[:-1]
    )  # the cost applies the last σ


def optimizer(row, net, n):
    """λ shrinks only the weights. Chapter 3 divides it by n, chapter 6 by the number of batches."""
    weights = [p for p in net.parameters() if p.ndim > 1]
    biases = [p for p in net.parameters() if p.ndim == 1]
    decay = row.lam / (n / BATCH if row.chapter == 6 else n)
    groups = [{"params": weights, "weight_decay": decay}, {"params": biases}]
    return optim.SGD(groups, lr=row.eta, batch_size=BATCH)


def accuracy(predict, images, labels):
    with mg.no_grad():
        outputs = [predict(images[i : i + 500]).numpy() for i in range(0, len(images), 500)]
    return 100 * np.mean(np.concatenate(outputs).argmax(axis=1) == labels)


def train(row, parts, seed):
    """For each epoch of a run: the accuracy that picks the best epoch, and the one to report."""
    mg.seed(seed)
    net, (x, labels), epochs = network(row), parts["training"], []
    predict = mg.jit(lambda images: net(images))

    def measure(_):
        reported = accuracy(predict, *parts[row.measured_on])
        picks = accuracy(predict, *parts["validation"]) if row.chapter == 6 else reported
        epochs.append((picks, reported))

    y = labels if row.chapter == 6 else data.one_hot(labels, 10)
    cost, sgd = COSTS[row.chapter][1], optimizer(row, net, len(x))
    mg.fit(net, cost, sgd, x, y, epochs=row.epochs, callback=measure)
    return epochs


def best(epochs):
    """The pair of the best epoch: the last one, among equals."""
    return max(reversed(epochs), key=lambda epoch: epoch[0])


def describe(row):
    if row.chapter != 6:
        return f"784-{row.hidden}-10"
    filters = f"{' and '.join(map(str, row.filters))} filters, " if row.filters else ""
    return f"{filters}dense {row.hidden}, softmax" + ", ReLU" * (row.unit is nn.ReLU)


def line(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names):
    line(*names)
    line(*["---"] * len(names))


def accuracy_table(rows, parts, options):
    method = "network", "cost", "η", "λ", "epochs", "on"
    header("row", "chapter", *method, "book, %", "ours, %", "each run", "time a run")
    for number in rows:
        row, start = ROWS[number - 1], time.perf_counter()
        row = row._replace(epochs=options.epochs or row.epochs)
        seeds = range(options.seed, options.seed + (options.runs or (3 if row.chapter == 1 else 1)))
        runs = [best(train(row, parts, seed)) for seed in seeds]
        seconds = (time.perf_counter() - start) / len(runs)
        method = describe(row), COSTS[row.chapter][0], row.eta, row.lam, row.epochs, row.measured_on
        figures = (
            f"{row.figure:.2f}",
            f"{best(runs)[1]:.2f}",
            ", ".join(f"{a:.2f}" for _, a in runs),
        )
        line(number, row.chapter, *method, *figures, f"{seconds:.1f} s")


def gradient_norms(images, labels, seed):
    """‖∂C/∂b‖ of each of four hidden layers, before any training."""
    mg.seed(seed)
    layers = sigmoid_layers([784, 30, 30, 30, 30, 10], scaled=True)[:-1]
    sigmoid_cross_entropy(nn.Sequential(*layers)(images), data.one_hot(labels, 10)).backward()
    return [np.linalg.norm(layer.bias.grad) for layer in layers[:-1:2]]


def gradient_table(images, labels, seeds):
    """The book shows one unseeded start, so set it beside the spread over many."""
    ours = np.array([gradient_norms(images, labels, seed) for seed in seeds])

    def spread(values, style):
        low, median, high = np.percentile(values, [5, 50, 95])
        return f"{median:{style}} ({low:{style}} to {high:{style}})"

    header("hidden layer", "book's norm", "ours", "book's ratio to the layer before", "ours")
    for k, norm in enumerate(GRADIENT_NORMS):
        ratios = f"{norm / GRADIENT_NORMS[k - 1]:.1f}", spread(ours[:, k] / ours[:, k - 1], ".1f")
        line(k + 1, f"{norm:.3f}", spread(ours[:, k], ".3f"), *ratios if k else ["", ""])


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, numbers = parser.add_argument, range(1, len(ROWS) + 1)
    add("--data", default="mnist", help="a folder with MNIST's files, in place of a download")
    add("--rows", type=int, nargs="*", choices=numbers, default=list(numbers), help="default: all")
    add("--runs", type=int, help="the best of how many (default: 3 in chapter 1, else 1)")
    add("--epochs", type=int, help="in place of each row's own number")
    add("--seed", type=int, default=0, help="of the first run; the others count up from it")
    options = parser.parse_args(arguments)
    try:
        x, y, *test = data.load(options.data)
    except data.DataError as error:
        raise SystemExit(error) from None

    n = len(x) * 5 // 6  # 50,000 of MNIST's 60,000
    parts = {"training": (x[:n], y[:n]), "validation": (x[n:], y[n:]), "test": test}
    if options.rows:
        accuracy_table(options.rows, parts, options)
        print()
    gradient_table(x[:1000], y[:1000], range(options.seed, options.seed + 100))


if __name__ == "__main__":
    main()

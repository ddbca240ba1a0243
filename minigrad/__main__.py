"""Train a sigmoid network on the quadratic cost, with GD and with SGD from the same start."""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from minigrad import data, nn, optim, random, viz
from minigrad.tensor import Tensor
from minigrad.training import History, fit

ROWS = 10  # how many epochs the table shows, besides the first


def at_least(least: int) -> Callable[[str], int]:
    """A parser of whole numbers from `least` up."""

    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}, but is {text}")
        return int(text)

    return integer


def rate(text: str) -> float:
    """A learning rate."""
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be positive and finite, but is {text}")
    return float(text)


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """The options."""
    parser = argparse.ArgumentParser(
        "python -m minigrad",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add, count = parser.add_argument, at_least(1)
    add("--data", default="digits", help="digits, mnist, fashion-mnist, or a folder of IDX files")
    add("--layers", type=count, nargs="+", default=[30], metavar="N", help="hidden layers' widths")
    add("--lr", "--learning-rate", type=rate, default=3.0, help="the learning rate of both")
    add("--batch-size", type=count, default=10, metavar="N", help="samples in a step of SGD")
    add("--epochs", type=count, default=30, metavar="N", help="passes over the training data")
    add("--samples", type=count, default=50_000, metavar="N", help="the most images to train on")
    add("--seed", type=at_least(0), default=0, metavar="N", help="fixes the start and the shuffles")
    add("--out", type=Path, default="minigrad-output", metavar="FOLDER", help="for the pictures")
    return parser.parse_args(arguments)


def network(widths: Sequence[int], seed: int) -> nn.Sequential:
    """Layers a = σ(wx + b). One seed gives one set of starting weights."""
    random.seed(seed)
    layers = [(nn.Linear(before, after), nn.Sigmoid()) for before, after in pairwise(widths)]
    return nn.Sequential(*(module for layer in layers for module in layer))


def table(runs: Sequence[History]) -> str:
    """The runs' costs and test accuracies side by side, at evenly spaced epochs."""
    epochs = len(runs[0].loss)
    rows = [["epoch"]]
    for run in runs:
        rows[0] += [f"{run.label} cost", f"{run.label} accuracy"]
    for epoch in sorted({1, *(math.ceil(epochs * k / ROWS) for k in range(1, ROWS + 1))}):
        rows.append([str(epoch)])
        for run in runs:
            rows[-1] += [f"{run.loss[epoch - 1]:.4f}", f"{run.metrics['accuracy'][epoch - 1]:.2%}"]
    rows.append(["time", *(cell for run in runs for cell in (f"{sum(run.seconds):.2f} s", ""))])
    return "\n".join("   ".join(map(str.rjust, row, map(len, rows[0]))).rstrip() for row in rows)


def save_graph(net: nn.Module, x: np.ndarray, y: np.ndarray, folder: Path) -> str:
    """Draw the cost of a batch, with its gradients, and say where."""
    for path, parameter in net.named_parameters():
        index, kind = path.split(".")
        parameter.name = f"{kind[0]}{int(index) // 2 + 1}"  # 2.weight is w2
    net.zero_grad()
    cost = nn.quadratic_cost(net(Tensor(x, name="x")), Tensor(y, name="y"))
    cost.name = "C"
    graph = viz.draw(cost)
    try:
        return f"Graph: {viz.save(graph, folder / 'graph.svg')}"
    except ImportError:
        return f"Graph: {viz.save(graph, folder / 'graph.dot')}"


def save_curves(runs: Sequence[History], folder: Path) -> str:
    """Plot the cost and the accuracy of the runs, and say where."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        return 'For pictures, install the viz extra: pip install ".[viz]" in the minigrad folder'
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    viz.plot_history(*runs, ax=left)
    viz.plot_history(*runs, ax=right, metric="accuracy")
    figure.savefig(folder / "curves.png", dpi=150)
    return f"Learning curves: {folder / 'curves.png'}"


def compare(options: argparse.Namespace) -> None:
    """Train twice, print the table and write the pictures."""
    dataset, folder = data.load(options.data), options.out.expanduser()
    if folder.is_file():
        raise NotADirectoryError(f"--out takes a folder, but {folder} is a file")
    folder.mkdir(parents=True, exist_ok=True)  # now, so that a bad path costs no training
    x = dataset.train_images[: options.samples]
    y = data.one_hot(dataset.train_labels[: options.samples], dataset.classes)
    test = dataset.test_images, data.one_hot(dataset.test_labels, dataset.classes)
    widths, ends = options.layers, [x.shape[1], dataset.classes]
    if len(widths) < 2 or [widths[0], widths[-1]] != ends:  # 784 30 10 is a whole network already
        widths = [ends[0], *widths, ends[1]]
    print(f"{options.data}: {len(x):,} training and {len(test[0]):,} test images")
    print(
        f"network {'-'.join(map(str, widths))}, learning rate {options.lr:g}, "
        f"SGD in batches of {options.batch_size}\n",
        flush=True,
    )

    train = partial(fit, validation=test, metrics=["accuracy"], progress=sys.stderr.isatty())
    runs = []
    for method in (optim.GD, partial(optim.SGD, batch_size=options.batch_size)):
        net = network(widths, options.seed)
        optimizer = method(net.parameters(), lr=options.lr)
        runs.append(train(net, nn.quadratic_cost, optimizer, x, y, options.epochs))
    print(table(runs), end="\n\n")
    print(save_graph(net, x[: options.batch_size], y[: options.batch_size], folder))
    print(save_curves(runs, folder))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    try:
        compare(parse(arguments))
    except (data.DataError, FloatingPointError, MemoryError, OSError) as error:
        print(f"minigrad: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())

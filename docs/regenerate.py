"""Make every picture in docs/pictures anew: `python docs/regenerate.py`.

It needs the `dev` extra, and Chromium for the one screenshot.
"""

import contextlib
import itertools
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image, ImageSequence

import minigrad as mg
from minigrad import data, nn, optim, viz

ROOT = Path(__file__).resolve().parents[1]
PICTURES = ROOT / "docs" / "pictures"

# The names under which the manual shows each tutorial's figures, in the order that it draws them.
FIGURES = {
    "02_ball_in_a_valley": ["valley"],
    "03_learning_rate": ["learning-rates"],
    "05_gd_against_sgd": ["gd-against-sgd", "batch-error"],
    "06_escaping_a_minimum": ["escape"],
}


def compress(path):
    """A plot has few colours, and with a palette it takes a third of the space."""
    picture = Image.open(path).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(path, optimize=True)


def keep(figure, name):
    figure.savefig(PICTURES / f"{name}.png", dpi=110)
    compress(PICTURES / f"{name}.png")


def named(tensor, name):
    tensor.name = name
    return tensor


def sigmoid_network(*sizes):
    mg.seed(0)
    pairs = ((nn.Linear(m, n), nn.Sigmoid()) for m, n in itertools.pairwise(sizes))
    return nn.Sequential(*itertools.chain(*pairs))


def graphs():
    w, b = mg.Tensor(-1.5, True, name="w"), mg.Tensor(2.5, True, name="b")
    z = named(w * mg.Tensor(2.0, name="x") + b, "z")
    a = named(mg.sigmoid(z), "a")
    viz.save(mg.draw(named((a - 1) ** 2, "C")), PICTURES / "graph.svg")

    images, labels, *_ = data.digits()
    x, y = mg.Tensor(images[:10], name="x"), mg.Tensor(data.one_hot(labels[:10], 10), name="y")
    for name, sizes in {"network": (64, 30, 10), "deep": (64, *[30] * 19, 10)}.items():
        cost = named(nn.quadratic_cost(sigmoid_network(*sizes)(x), y), "C")
        viz.save(mg.draw(cost), PICTURES / f"{name}.svg")


def walkthrough():
    x = mg.Tensor(3.0, True, name="x")
    u = named(x**2, "u")
    page = viz.explain(named(u * named(u + x, "s"), "C"))
    page.html += "<script>show(3)</script>"
    flags = [f"--disable-{x}" for x in ("gpu", "background-networking", "component-update")]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    flags += ["--user-data-dir=profile", "--window-size=900,600", "--screenshot=shot.png"]
    address = page.save("page.html").resolve().as_uri()
    subprocess.run(["chromium", "--headless", *flags, address], check=True, capture_output=True)
    compress(shutil.copy("shot.png", PICTURES / "explain.png"))


def descents():
    def valley(x, y):
        return x**2 / 8 + 2 * (y - np.sin(x) / 2) ** 2

    start, region = (-3.6, 1.5), {"xlim": (-4.6, 1.6), "ylim": (-1.7, 1.9)}
    paths = {
        "GD": viz.descend(valley, start, optim.GD, 40, lr=0.1),
        "momentum": viz.descend(valley, start, optim.SGD, 40, lr=0.05, momentum=0.85),
        "Adam": viz.descend(valley, start, optim.Adam, 40, lr=0.2),
    }
    figure = plt.figure(figsize=(10, 4), layout="constrained")
    viz.plot_valley(valley, paths, figure.add_subplot(121, projection="3d"), **region)
    figure.axes[0].get_legend().remove()
    viz.plot_contours(valley, paths, figure.add_subplot(122), **region)
    keep(figure, "descent")
    film = viz.animate_descent(valley, paths, **region)
    film.save("film.gif", writer="pillow", dpi=80)
    # With one palette for all frames, each stores only what has moved.
    frames = [frame.convert("RGB") for frame in ImageSequence.Iterator(Image.open("film.gif"))]
    palette = frames[-1].quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=1)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(PICTURES / "descent.gif", save_all=True, append_images=rest, duration=100, loop=0)


def gradient_norms():
    images, labels, *_ = data.digits()
    net, targets = sigmoid_network(64, 30, 30, 30, 30, 10), data.one_hot(labels, 10)
    sgd, options = optim.SGD(net.parameters(), lr=3.0, batch_size=10), {"progress": False}
    run = mg.fit(net, nn.quadratic_cost, sgd, images, targets, 80, gradient_norms=True, **options)
    keep(viz.plot_gradient_norms(run).figure, "gradient-norms")


def tutorials():
    for tutorial, names in FIGURES.items():
        plt.close("all")
        runpy.run_path(str(ROOT / "examples" / f"{tutorial}.py"))
        for number, name in zip(plt.get_fignums(), names):
            keep(plt.figure(number), name)


if __name__ == "__main__":
    plt.switch_backend("agg")
    plt.show = lambda: None
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for make in graphs, descents, gradient_norms, tutorials, walkthrough:
            make()
            print(f"made the {make.__name__.replace('_', ' ')}", file=sys.stderr)

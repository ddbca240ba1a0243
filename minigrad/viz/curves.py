"""Learning curves, from the histories that `fit` returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.viz.axes import Axes, axes_or_new, hue, label_lines, matplotlib


def plot_history(*histories: Any, ax: Axes = None, metric: str = "loss", x: str = "epoch") -> Axes:
    """The learning curves of one or more runs. Validation is dashed. Returns the axes.

    Args:
        histories: results of `fit`. Each is labelled with its `label`.
        ax: the axes to draw on; by default, those of a new figure.
        metric: "loss", or the name of a metric.
        x: "epoch", or "seconds" for the time spent training.
    """
    if not histories or not all(hasattr(history, "loss") for history in histories):
        raise ValueError("plot_history needs at least one history, as returned by mg.fit")
    if x not in ("epoch", "seconds"):
        raise ValueError(f'x is "epoch" or "seconds", but got {x!r}')
    runs = [_series(history, metric) for history in histories]
    ax, lines = axes_or_new(ax), []
    for k, (history, series) in enumerate(zip(histories, runs)):
        name = history.label or f"run {k + 1}"
        for suffix, values in series.items():
            epochs = np.arange(1, len(values) + 1)
            when = epochs if x == "epoch" else np.cumsum(history.seconds)[: len(values)]
            style = {"linestyle": "--" if suffix else "-", "marker": "o" * (len(values) == 1)}
            lines += ax.plot(when, values, color=hue(k), label=name + suffix, **style)
    _finish(ax, x, "cost" if metric == "loss" else metric)
    drawn = np.concatenate([values for series in runs for values in series.values()])
    if metric == "loss" and 0 < 20 * drawn.min() < drawn.max():
        ax.set_yscale("log")
    label_lines(ax, lines, frameon=False)
    return ax


def _series(history: Any, metric: str) -> dict[str, Sequence[float]]:
    records = {"loss": history.loss, "val_loss": history.val_loss, **history.metrics}
    records = {name: values for name, values in records.items() if values}
    names = {"": metric, ", validation": f"val_{metric}"}
    series = {suffix: records[name] for suffix, name in names.items() if name in records}
    if not series:
        raise ValueError(f"this history has no {metric!r} to plot; it has {sorted(records)}")
    return series


def plot_gradient_norms(history: Any, ax: Axes = None) -> Axes:
    """The norm of each layer's gradient over training, the first layer darkest. Returns the axes.

    Args:
        history: the result of `fit(..., gradient_norms=True)`.
        ax: the axes to draw on; by default, those of a new figure.
    """
    if not history.gradient_norms:
        raise ValueError("this history has no gradient norms; pass gradient_norms=True to mg.fit")
    layers: dict[str, list[Sequence[float]]] = {}
    for path, norms in history.gradient_norms.items():
        layers.setdefault(path.rpartition(".")[0] or path, []).append(norms)

    ax, lines = axes_or_new(ax), []
    shades = matplotlib("cm").viridis(np.linspace(0, 0.88, len(layers)))
    for (layer, parts), shade in zip(layers.items(), shades):
        norms = np.hypot.reduce(parts, axis=0)
        label, marker = f"layer {layer}" if layer.isdigit() else layer, "o" * (len(norms) == 1)
        lines += ax.plot(np.arange(1, len(norms) + 1), norms, c=shade, label=label, marker=marker)
    _finish(ax, "epoch", "gradient norm")
    ax.set_yscale("log")
    # The shades are in order, so a deep network needs only some of them named.
    named = np.unique(np.linspace(0, len(lines) - 1, 10).round().astype(int))[::-1]
    place = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
    label_lines(ax, [lines[k] for k in named], frameon=False, **place)
    return ax


def _finish(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(x)
    ax.set_ylabel(y, parse_math=False)
    ax.grid(color="#e5e7eb")
    ax.spines[["top", "right"]].set_visible(False)
    if x == "epoch":
        ax.xaxis.get_major_locator().set_params(integer=True)

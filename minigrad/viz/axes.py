"""What the plots share. matplotlib is optional, so it is imported when a plot is asked for."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeAlias

from minigrad.viz.rendering import INSTALL

Axes: TypeAlias = Any
"""A matplotlib `Axes`."""

PALETTE = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222")
"""Okabe and Ito's colours, which stay distinct under colour blindness."""


def matplotlib(module: str) -> Any:
    """One of matplotlib's modules."""
    if not find_spec("matplotlib"):
        raise ImportError(f"plots need matplotlib; {INSTALL}")
    return import_module(f"matplotlib.{module}")


def axes_or_new(ax: Axes, projection: str | None = None) -> Axes:
    """The caller's axes, or those of a new figure."""
    if ax is not None:
        return ax
    figure = matplotlib("pyplot").figure(figsize=(6.4, 4.4), layout="constrained")
    return figure.add_subplot(projection=projection)


def hue(k: int) -> str:
    """The colour of the k-th run."""
    return PALETTE[k % len(PALETTE)]


def label_lines(ax: Axes, lines: list[Any], **options: Any) -> None:
    """A legend that shows labels as typed. matplotlib would hide "_a" and typeset "$a$"."""
    legend = ax.legend(lines, [" "] * len(lines), **options)
    for entry, line in zip(legend.get_texts(), lines):
        entry.set(text=line.get_label(), parse_math=False)

"""Histograms. Counts are piecewise constant; weights, densities and edges have derivatives."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from minigrad.core import Array, asarray
from minigrad.ops.activations import floating
from minigrad.ops.checks import require
from minigrad.ops.routines.common import added, along, numbers, routine


@routine()
def bincount(x: Array, weights: Array = None, minlength: int = 0) -> Array:
    counts = np.bincount(x := numbers(x), minlength=minlength)
    if weights is None:
        return counts
    if (weights := asarray(weights)).shape != np.shape(x):
        raise ValueError(f"weights of shape {weights.shape} do not suit {len(x)} entries")
    return added(np.zeros(len(counts)), x, weights)


@routine()
def histogram_bin_edges(
    a: Array, bins: Any = 10, range: Any = None, weights: Array = None
) -> Array:
    a = floating(a)
    if isinstance(bins, str):
        bins = len(np.histogram_bin_edges(numbers(a), bins, numbers(range), numbers(weights))) - 1
    if asarray(bins).ndim:
        edges = np.copy(asarray(bins))
    else:
        low, high = range if range is not None else (a.min(), a.max()) if a.size else (0, 1)
        margin = np.where(low == high, 0.5, 0)
        edges = np.linspace(low - margin, high + margin, bins + 1, dtype=a.dtype)
    rising = edges[1:] >= edges[:-1]
    require(np.any(rising) & rising, lambda: ValueError("a histogram needs edges that rise"))
    return edges


def _tally(columns: list[Array], edges: list[Array], density: bool, weights: Array) -> Array:
    """Count in a grid with one more bin on each side for the outliers, and then drop those."""
    shape, cell = [len(e) + 1 for e in edges], 0
    for x, e, n in zip(columns, edges, shape):
        cell = cell * n + np.searchsorted(e, x, side="right") - (x == e[-1])
    weights = asarray(1) if weights is None else asarray(weights).ravel()
    counts = added(np.zeros(math.prod(shape), weights.dtype), cell, weights).reshape(shape)
    counts = counts[(slice(1, -1),) * len(shape)]
    if not density:
        return counts
    volume = math.prod(along(np.diff(e).astype(float), k, len(edges)) for k, e in enumerate(edges))
    return counts / counts.sum() / volume


@routine()
def histogram(
    a: Array, bins: Any = 10, range: Any = None, density: bool = False, weights: Array = None
) -> tuple[Array, Array]:
    edges = histogram_bin_edges(a, bins, range, weights)
    return _tally([asarray(a).ravel()], [edges], density, weights), edges


@routine()
def histogramdd(
    sample: Array, bins: Any = 10, range: Any = None, density: bool = False, weights: Array = None
) -> tuple[Array, list[Array]]:
    columns = list(np.atleast_2d(sample.T if hasattr(sample, "shape") else asarray(sample)))
    bins = bins if np.iterable(bins) else [bins] * len(columns)
    ranges = [None] * len(columns) if range is None else range
    edges = [histogram_bin_edges(*axis) for axis in zip(columns, bins, ranges, strict=True)]
    return _tally(columns, edges, density, weights).astype(float), edges


@routine()
def histogram2d(
    x: Array,
    y: Array,
    bins: Any = 10,
    range: Any = None,
    density: bool = False,
    weights: Array = None,
) -> tuple[Array, ...]:
    bins = [bins, bins] if hasattr(bins, "__len__") and len(bins) != 2 else bins
    counts, edges = histogramdd([x, y], bins, range, density, weights)
    return counts, *edges

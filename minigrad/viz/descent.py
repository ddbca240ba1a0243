"""Optimizers on a function of two variables: their paths as a map, a valley or a film."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from minigrad.core import Array, no_grad
from minigrad.tensor import Tensor
from minigrad.viz.axes import Axes, axes_or_new, hue, label_lines, matplotlib

Surface: TypeAlias = Callable[[Any, Any], Any]
Paths: TypeAlias = Mapping[str, Array] | Array
Limits: TypeAlias = tuple[float, float] | None

RESOLUTION = 120
GROUND = ("#7fa6c9", "#c9dcec", "#f3f6f4", "#fffaf0")


def descend(
    f: Surface,
    start: Sequence[float],
    optimizer: Callable[..., Any],
    steps: int = 50,
    **kwargs: Any,
) -> Array:
    """The points that an optimizer visits on `f(x, y)`, as an array of shape (steps + 1, 2).

    `optimizer` is a class such as `optim.Adam`, and is called as `optimizer([v], **kwargs)`. A run
    that diverges ends early, at its last finite point.
    """
    v = Tensor(start, requires_grad=True, dtype=np.float64)
    if v.shape != (2,):
        raise ValueError(f"start is one point (x, y), but has shape {v.shape}")
    if not callable(optimizer):
        raise TypeError("descend makes the optimizer itself: descend(f, start, optim.GD, lr=0.1)")
    rule, path = optimizer([v], **kwargs), [v.data.copy()]
    with np.errstate(all="ignore"):
        for _ in range(steps):
            rule.zero_grad()
            f(v[0], v[1]).backward()
            rule.step()
            if not np.isfinite(v.data).all():
                break
            path.append(v.data.copy())
    return np.array(path)


def plot_contours(
    f: Surface, paths: Paths, ax: Axes = None, *, xlim: Limits = None, ylim: Limits = None
) -> Axes:
    """Paths over the contour lines of `f(x, y)`. Returns the axes.

    Args:
        f: the function that was descended.
        paths: a result of `descend`, or a dict of them by name.
        ax: the axes to draw on; by default, those of a new figure.
        xlim, ylim: the region shown; by default, one around the paths.
    """
    ax = axes_or_new(ax)
    _map(f, _named(paths), ax, xlim, ylim)
    return ax


def plot_valley(
    f: Surface, paths: Paths, ax: Axes = None, *, xlim: Limits = None, ylim: Limits = None
) -> Axes:
    """Paths on the surface of `f(x, y)`, as `plot_contours` but on 3-D axes, which it returns."""
    ax, named = axes_or_new(ax, "3d"), _named(paths)
    if ax.name != "3d":
        raise ValueError('plot_valley needs 3-D axes: figure.add_subplot(projection="3d")')
    x, y, z = _terrain(f, named, xlim, ylim)
    ax.computed_zorder = False  # or the surface would hide the paths that lie on it
    mesh = {"rcount": 30, "ccount": 30, "linewidth": 0.25, "edgecolor": "#5b7a9980"}
    ax.plot_surface(x, y, z, cmap=_ground(), alpha=0.85, **mesh)
    tracks = {}
    for name, path in named.items():
        inside = (path >= (x.min(), y.min())) & (path <= (x.max(), y.max()))
        track = np.column_stack([path, _heights(f, *path.T)])
        tracks[name] = np.where(inside.all(axis=1, keepdims=True), track, np.nan)
    _trace(ax, tracks)
    ax.set(xlabel="x", ylabel="y", zlabel="cost")
    ax.margins(0)
    # Look back up the slope, from a little to one side, so that no hill is in front of the paths.
    run = sum((path[-1] - path[0] for path in named.values()), np.zeros(2)) / np.ptp([x, y], (1, 2))
    ax.view_init(elev=42, azim=np.degrees(np.arctan2(run[1], run[0])) + 15)
    ax.set_box_aspect((1, 1, 0.6), zoom=0.92)
    for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
        axis.set_pane_color("white")
        axis.get_major_locator().set_params(nbins=4)
    ax.grid(False)
    return ax


def animate_descent(
    f: Surface, paths: Paths, ax: Axes = None, *, xlim: Limits = None, ylim: Limits = None
) -> Any:
    """`plot_contours` as a matplotlib animation: `.save("descent.gif")`, or show it in Jupyter."""
    ax, named = axes_or_new(ax), _named(paths)
    lines = _map(f, named, ax, xlim, ylim)
    last = max(map(len, named.values())) - 1
    counter = ax.text(0.98, 0.03, "", transform=ax.transAxes, ha="right")

    def show(step: int) -> None:
        for (trail, ball), path in zip(lines, named.values()):
            trail.set_data(*path[: step + 1].T)
            ball.set_data(*path[: step + 1][-1:].T)
        counter.set_text(f"step {step}")

    ax.figure.draw_without_rendering()
    ax.figure.set_layout_engine("none")  # or each frame would be laid out anew, and jitter
    steps = np.unique(np.linspace(0, last, 60).round().astype(int))
    film = matplotlib("animation").FuncAnimation(ax.figure, show, steps, interval=100)
    film._repr_html_ = film.to_jshtml
    return film


def _named(paths: Paths) -> dict[str, Array]:
    named = paths if isinstance(paths, Mapping) else {"": paths}
    named = {str(name): np.asarray(path, float) for name, path in named.items()}
    for path in named.values():
        if path.ndim != 2 or path.shape[1] != 2 or not len(path):
            raise ValueError(f"a path has shape (points, 2), but got {path.shape}")
    return named


def _heights(f: Surface, x: Array, y: Array) -> Array:
    """`f` point by point, as the optimizers saw it: it may branch, or sum over a data set."""
    with no_grad(), np.errstate(all="ignore"):
        z = [float(f(a, b)) for a, b in zip(Tensor(x.ravel()), Tensor(y.ravel()))]
    return np.where(np.isfinite(z), z, np.nan).reshape(x.shape)


def _terrain(f: Surface, paths: dict[str, Array], xlim: Limits, ylim: Limits) -> list[Array]:
    if xlim is None or ylim is None:
        if not paths:
            raise ValueError("with no paths to frame, give both xlim and ylim")
        points = np.concatenate([_before_escape(f, path) for path in paths.values()])
        low, high = points.min(axis=0), points.max(axis=0)
        margin = 0.2 * np.maximum(high - low, (high - low).max() / 2 or 5)
        around = list(zip(low - margin, high + margin))
        xlim, ylim = (near if lim is None else lim for lim, near in zip((xlim, ylim), around))
    x, y = np.meshgrid(np.linspace(*xlim, RESOLUTION), np.linspace(*ylim, RESOLUTION))
    return [x, y, _heights(f, x, y)]


def _before_escape(f: Surface, path: Array) -> Array:
    """The part of a path worth framing. One that diverges would shrink all others to a dot."""
    z = _heights(f, *path.T)
    return path if z[-1] <= z[0] else path[:4]


def _ground() -> Any:
    return matplotlib("colors").LinearSegmentedColormap.from_list("ground", GROUND)


def _map(f: Surface, paths: dict[str, Array], ax: Axes, xlim: Limits, ylim: Limits) -> list[Any]:
    x, y, z = _terrain(f, paths, xlim, ylim)
    # Levels by share of the area, so that a flat valley floor gets as many as its steep walls.
    levels = np.unique(np.nanquantile(z, np.linspace(0, 1, 17) ** 2))
    if len(levels) > 1:
        ax.contourf(x, y, z, levels, colors=_ground()(np.linspace(0, 1, len(levels))))
        ax.contour(x, y, z, levels[1:-1], colors="#5b7a99", linewidths=0.4, linestyles="solid")
    ax.set(xlim=(x[0, 0], x[0, -1]), ylim=(y[0, 0], y[-1, 0]), xlabel="x", ylabel="y")
    return _trace(ax, paths)


def _trace(ax: Axes, paths: dict[str, Array]) -> list[Any]:
    """Draw each path as a trail from a hollow start to a ball. Returns the trails and balls."""
    lines = []
    for k, (name, path) in enumerate(paths.items()):
        dots = 3 if len(path) <= 101 else 0
        (trail,) = ax.plot(*path.T, "o-", color=hue(k), ms=dots, lw=1.4, label=name, zorder=3)
        ax.plot(*path[:1].T, "o", color="white", mec="#222222", ms=7, zorder=4)
        (ball,) = ax.plot(*path[-1:].T, "o", color=hue(k), mec="white", ms=9, zorder=5)
        lines.append((trail, ball))
    if any(paths):
        label_lines(ax, [trail for trail, _ in lines], framealpha=0.9, edgecolor="none")
    return lines

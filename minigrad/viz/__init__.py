"""Pictures of graphs, of the backward pass and of gradient descent, and a search for NaNs."""

from minigrad.viz.anomaly import detect_anomaly
from minigrad.viz.curves import plot_gradient_norms, plot_history
from minigrad.viz.descent import animate_descent, descend, plot_contours, plot_valley
from minigrad.viz.drawing import draw
from minigrad.viz.rendering import save
from minigrad.viz.walkthrough import explain

__all__ = [
    "animate_descent",
    "descend",
    "detect_anomaly",
    "draw",
    "explain",
    "plot_contours",
    "plot_gradient_norms",
    "plot_history",
    "plot_valley",
    "save",
]

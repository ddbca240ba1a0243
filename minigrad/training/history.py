"""What a run of `fit` leaves behind, epoch by epoch."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(repr=False)
class History:
    """Each list has one float for each epoch, or none if that was not measured."""

    label: str = ""
    """What plots call the run: at first, the name of its optimizer."""
    loss: list[float] = field(default_factory=list)
    """The mean cost of the training samples, each taken when its batch came up."""
    val_loss: list[float] = field(default_factory=list)
    """The mean cost of the validation samples at the end of the epoch."""
    metrics: dict[str, list[float]] = field(default_factory=dict)
    """Each metric at the end of the epoch: on the validation data, or else the training data."""
    seconds: list[float] = field(default_factory=list)
    """The time spent on training, which leaves out validation and saving."""
    lr: list[float] = field(default_factory=list)
    """The learning rate at the start of the epoch."""
    gradient_norms: dict[str, list[float]] = field(default_factory=dict)
    """For each parameter, the norm of the mean of the epoch's gradients."""

    def latest(self) -> dict[str, float]:
        """The costs and metrics of the last epoch."""
        series = {"loss": self.loss, "val_loss": self.val_loss, **self.metrics}
        return {name: values[-1] for name, values in series.items() if values}

    def plot(self, *others: History, ax: Any = None) -> Any:
        """Draw the learning curves, beside those of other runs."""
        from minigrad import viz  # matplotlib is optional, and slow to load

        return viz.plot_history(self, *others, ax=ax)

    def __repr__(self) -> str:
        figures = "".join(f", {name}={value:.4g}" for name, value in self.latest().items())
        return f"History({self.label!r}, epochs={len(self.loss)}{figures})"

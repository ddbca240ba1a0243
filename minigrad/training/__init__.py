"""`fit`, the training loop, and checkpoints."""

from minigrad.training.history import History
from minigrad.training.loop import fit

__all__ = ["History", "fit"]

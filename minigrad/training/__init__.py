"""`fit` and checkpoints. Start with loop.py; steps.py has the step that it compiles."""

from minigrad.training.archive import CheckpointError
from minigrad.training.checkpoints import load, save
from minigrad.training.evaluation import accuracy
from minigrad.training.history import History
from minigrad.training.loop import fit

__all__ = ["CheckpointError", "History", "accuracy", "fit", "load", "save"]

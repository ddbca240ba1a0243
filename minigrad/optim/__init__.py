"""Optimizers, schedules and clipping. The update rules are in rules.py, their base in base.py."""

from minigrad.optim import lr_scheduler
from minigrad.optim.base import Optimizer
from minigrad.optim.clipping import clip_grad_norm_, clip_grad_value_
from minigrad.optim.rules import GD, SGD, Adagrad, Adam, AdamW, RMSprop

__all__ = [
    "GD",
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "Optimizer",
    "RMSprop",
    "clip_grad_norm_",
    "clip_grad_value_",
    "lr_scheduler",
]

"""Labelled images to train on: the shipped digits, MNIST, Fashion-MNIST, or any IDX files."""

from minigrad.data.dataset import DataError, Dataset, one_hot
from minigrad.data.sources import digits, load

__all__ = ["DataError", "Dataset", "digits", "load", "one_hot"]

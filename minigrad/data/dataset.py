"""What every source of data returns."""

from __future__ import annotations

import operator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from minigrad.core import Array, asarray, innermost
from minigrad.ops.checks import require


class DataError(ValueError):
    """Data is missing, damaged or of the wrong kind. The one-line message names the file."""


class Dataset(NamedTuple):
    """Images, each a row of float32 pixels in [0, 1], and their labels, integers from 0."""

    train_images: NDArray[np.float32]
    train_labels: NDArray[np.int64]
    test_images: NDArray[np.float32]
    test_labels: NDArray[np.int64]

    @property
    def classes(self) -> int:
        """One more than the largest label."""
        return int(max(self.train_labels.max(), self.test_labels.max())) + 1


def one_hot(labels: Array, classes: int) -> Array:
    """The outputs y(x) that a network should give: 1 at each sample's label, and 0 elsewhere."""
    labels = asarray(labels)
    if labels.dtype.kind not in "iu":
        raise TypeError(f"labels are integers, but these have dtype {labels.dtype}")

    def error() -> ValueError:
        given = np.ravel(innermost(labels))
        outside = given[(given < 0) | (given >= classes)]
        return ValueError(f"the label {outside[0]} is not one of 0 to {classes - 1}")

    require((labels >= 0) & (labels < classes), error)
    return (labels[..., None] == np.arange(operator.index(classes))).astype(np.float32)

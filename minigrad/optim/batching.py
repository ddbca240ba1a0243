"""Cutting a data set into mini-batches.

A step of a small network takes microseconds, as long as NumPy takes to index an array. So rows are
gathered for many steps at once, in a block that fits the cache, and each batch is a view of that.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minigrad import random
from minigrad.optim.team import Team

Rows: TypeAlias = np.ndarray[Any, Any]
"""An array with one sample in each row."""

BLOCK_BYTES = 1 << 19
BLOCK_STEPS = 128


class Block(NamedTuple):
    """Some batches of one size. Each array has the axes (step, row, ...)."""

    arrays: list[Rows]
    share: float  # this member's part of each batch; 0 where its one row is only borrowed

    def batches(self) -> Iterable[Any]:
        """The rows of each step: a tuple, unless there is only one array."""
        return zip(*self.arrays) if len(self.arrays) > 1 else self.arrays[0]


def as_rows(data: Any, role: str) -> Rows:
    """An array, list, frame or memory map as an array of numbers, if possible with no copy."""
    if isinstance(data, np.ma.MaskedArray):
        raise TypeError(f"the {role} would lose their mask; drop those rows, or use .filled(...)")
    try:
        rows = np.asarray(data)
        if rows.dtype.hasobject and hasattr(data, "to_numpy"):  # columns of several types
            rows = data.to_numpy(np.float64, na_value=np.nan)
        elif rows.dtype.hasobject:
            rows = np.array(rows.tolist())
    except (TypeError, ValueError) as error:
        raise ValueError(f"the {role} are not a table of numbers: {error}") from error
    if rows.ndim == 0:
        raise TypeError(f"the {role} must have a row for each sample, got {type(data).__name__}")
    if rows.dtype.kind not in "biufc":
        raise TypeError(
            f"the {role} must be numbers, but have dtype {rows.dtype}; fill in what is missing, "
            "and number any names with np.unique(names, return_inverse=True)"
        )
    return rows


def count_rows(arrays: dict[str, Rows]) -> int:
    """The number of samples, on which all arrays must agree."""
    lengths = {len(rows) for rows in arrays.values()}
    if len(lengths) > 1:
        found = " and ".join(f"the {role} have {len(rows)}" for role, rows in arrays.items())
        raise ValueError(f"each sample needs one row in every array, but {found} rows")
    if not any(lengths):
        raise ValueError(f"there is no data: the {next(iter(arrays), 'arrays')} have no rows")
    return lengths.pop()


def row_bytes(arrays: Sequence[Rows]) -> int:
    """The size of one sample, at no less than float32 an entry, which it is likely to become."""
    return max(1, sum(math.prod(a.shape[1:]) * max(a.itemsize, 4) for a in arrays))


def spread(n: int, most: int) -> Rows:
    """The positions of up to so many of n rows, evenly from the first to the last."""
    return np.linspace(0, n - 1, min(most, n)).astype(np.intp)


def whole(arrays: Sequence[Rows], team: Team) -> Block:
    """All rows as one batch, in their order and with no copy."""
    rows, share = _share(len(arrays[0]), team)
    return Block([a[np.newaxis, rows] for a in arrays], share)


def shuffled(arrays: Sequence[Rows], batch_size: int, team: Team) -> Iterator[Block]:
    """One epoch: every row once, in a new order. The last batch may be short."""
    n = len(arrays[0])
    seed = team.broadcast(int(random.generator().integers(2**63)))
    order = np.random.default_rng(seed).permutation(n)
    full = n - n % batch_size
    for batches in (order[:full].reshape(-1, batch_size), order[np.newaxis, full:]):
        if batches.size:
            rows, share = _share(batches.shape[1], team)
            # Every member must cut the same blocks, so their size comes from the whole batch.
            steps = BLOCK_BYTES * team.size // (batches.shape[1] * row_bytes(arrays))
            steps = min(max(steps, 1), BLOCK_STEPS)
            for start in range(0, len(batches), steps):
                index = batches[start : start + steps, rows]
                yield Block([_gather(a, index) for a in arrays], share)


def _share(n: int, team: Team) -> tuple[slice, float]:
    """A member with no rows borrows one, since models and losses need not work on none."""
    rows = team.share(n)
    return slice(rows.start, rows.stop) if rows else slice(0, 1), len(rows) / n


def _gather(a: Rows, index: Rows) -> Rows:
    # `take` is the quicker, but first copies all of an array that has another layout.
    return a.take(index, axis=0) if a.flags.c_contiguous and a.flags.aligned else a[index]

"""The two forms of data that `fit` takes, checked and in the model's dtype."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, TypeAlias

import numpy as np

from minigrad.optim import Optimizer
from minigrad.optim.batching import (
    BLOCK_BYTES,
    Block,
    Rows,
    as_rows,
    count_rows,
    row_bytes,
    spread,
    whole,
)
from minigrad.optim.team import ALONE, Team

Pair: TypeAlias = Sequence[Rows]
"""Inputs and targets."""


class Table:
    """Inputs and targets with a row for each sample. They are never copied or converted whole."""

    def __init__(self, inputs: Any, targets: Any, dtype: Any, role: str = "{}") -> None:
        roles = role.format("inputs"), role.format("targets")
        self.named = {role: as_rows(x, role) for role, x in zip(roles, (inputs, targets))}
        self.arrays, self.rows, self.dtype = [*self.named.values()], count_rows(self.named), dtype
        self.columns = [list(getattr(x, "columns", ())) for x in (inputs, targets)]

    def check(self, team: Team = ALONE) -> None:
        """Raise at the first NaN or infinity in this member's share of the rows."""
        rows = team.share(self.rows)
        for role, a in self.named.items():
            if a.dtype.kind not in "fc":
                continue
            size = max(1, BLOCK_BYTES // row_bytes([a]))
            for start in rows[::size]:
                piece = a[start : min(start + size, rows.stop)]
                with np.errstate(over="ignore"):
                    finite = np.isfinite(cast([piece], self.dtype)[0])
                if not finite.all():
                    where = tuple(np.argwhere(~finite)[0])
                    raise ValueError(_complaint(role, piece[where], start + where[0], self.dtype))

    def sample(self, rows: int) -> Pair:
        """Up to so many rows, from all over the data."""
        index = spread(self.rows, rows)
        return cast([a[index] for a in self.arrays], self.dtype)

    def pieces(self, rows: int | None) -> Iterator[Pair]:
        """All samples in their order, so many at a time."""
        return (cast(piece, self.dtype) for piece in cut(self.arrays, rows))

    def blocks(self, optimizer: Optimizer) -> Iterable[Block]:
        """An epoch, not yet cast."""
        return optimizer.blocks(self.arrays)

    def steps(self, batch_size: int) -> int | None:
        """The batches in an epoch, if that is known."""
        return -(-self.rows // batch_size)

    def describe(self) -> str:
        """Enough to tell one data set from another, without reading all of it."""
        mark = zlib.crc32(b"".join(a.tobytes() for a in self.sample(64)))
        return f"{' and '.join(str(a.shape) for a in self.arrays)} with checksum {mark:08x}"


class Stream:
    """Something that yields pairs of inputs and targets anew each time it is iterated."""

    def __init__(self, batches: Any, dtype: Any, role: str = "{}") -> None:
        if isinstance(batches, Iterator):
            raise TypeError(
                "an iterator or generator can be read only once, but each epoch needs the data; "
                "pass arrays, a list of batches, or an object whose __iter__ starts anew"
            )
        if hasattr(batches, "shape") or not hasattr(batches, "__iter__"):
            raise TypeError(
                f"the {role.format('targets')} are missing: give inputs and targets, or an "
                f"iterable of (inputs, targets) batches, not one {type(batches).__name__}"
            )
        self.batches, self.dtype, self.role = batches, dtype, role
        self.begun: Iterator[Table] | None = None

    def _tables(self) -> Iterator[Table]:
        number = 0
        for number, batch in enumerate(self.batches, 1):
            if not isinstance(batch, tuple | list) or len(batch) != 2:
                raise TypeError(
                    f"with no targets given, each batch must be a pair (inputs, targets), but "
                    f"batch {number} is not: {batch!r:.60}"
                )
            table = Table(batch[0], batch[1], self.dtype, f"{self.role} of batch {number}")
            table.check()
            yield table
        if not number:
            raise ValueError("there is no data: no batches came, or none after the first pass")

    def _pass(self) -> Iterator[Table]:
        tables, self.begun = self.begun or self._tables(), None
        return tables

    def check(self, team: Team = ALONE) -> None:
        """Batches that are at hand are checked now, and any others when they come."""
        for _ in self._tables() if isinstance(self.batches, list | tuple) else ():
            pass

    def sample(self, rows: int) -> Pair:
        """The first batch. The pass that this begins is kept for the first epoch."""
        tables = self._pass()
        first = next(tables)
        self.begun = itertools.chain([first], tables)
        return cast(first.arrays, self.dtype)

    def rewind(self) -> None:
        """Drop the pass that `sample` began."""
        self.begun = None

    def pieces(self, rows: int | None) -> Iterator[Pair]:
        """The batches as they come."""
        return (cast(table.arrays, self.dtype) for table in self._pass())

    def blocks(self, optimizer: Optimizer) -> Iterable[Block]:
        """An epoch, not yet cast."""
        for k, table in enumerate(self._pass()):
            if not k:
                optimizer.team.check_alike(table.arrays)
            yield whole(table.arrays, optimizer.team)

    def steps(self, batch_size: int) -> int | None:
        """The batches in an epoch, if that is known."""
        return len(self.batches) if isinstance(self.batches, Sized) else None

    def describe(self) -> str:
        """Batches may differ from pass to pass, so there is nothing to recognise them by."""
        return "batches"


Feed: TypeAlias = Table | Stream


def validation_feed(data: Any, training: Feed) -> Feed:
    """A pair (inputs, targets), or else batches."""
    pair = isinstance(data, tuple | list) and len(data) == 2
    if not pair or all(_is_batch(item) for item in data):
        return Stream(data, training.dtype, "validation {}")
    table = Table(data[0], data[1], training.dtype, "validation {}")
    for due, given in zip(training.columns if isinstance(training, Table) else (), table.columns):
        named = all(any(type(name) is str for name in names) for names in (due, given))
        if due != given and (set(due) == set(given) or (named and len(due) > 1)):
            raise ValueError(
                f"the validation frame has its columns in the order {given}, but the training "
                f"frame in the order {due}; select them as frame[training_frame.columns]"
            )
    return table


def _is_batch(item: Any) -> bool:
    pair = isinstance(item, tuple | list) and len(item) == 2
    return pair and all(getattr(x, "ndim", 0) for x in item)


def cast(arrays: Pair, dtype: Any) -> Pair:
    """Floats take the model's dtype. Integers may be labels or tokens, and stay as they are."""
    return [np.ascontiguousarray(a, dtype if a.dtype.kind == "f" else a.dtype.type) for a in arrays]


def cut(arrays: Pair, rows: int | None) -> Iterator[Pair]:
    """Views of so many rows at a time; given None, of all."""
    n = len(arrays[0])
    return ([a[start : start + (rows or n)] for a in arrays] for start in range(0, n, rows or n))


def _complaint(role: str, value: Any, row: int, dtype: Any) -> str:
    if np.isfinite(value):
        return f"the {role} hold {value} in row {row}, too large for {dtype}; scale them down"
    found = "NaN" if np.isnan(value) else "an infinity"
    return f"the {role} hold {found} in row {row}; drop such rows, or fill in a value"
